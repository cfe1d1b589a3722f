"""The contents of files, as blobs in a git directory of our own. Bytes go in and out unconverted.

Each blob is a loose object, because taking one out of a pack would need free space.
"""

import contextlib
import glob
import hashlib
import os
import shutil
import stat
import tempfile
import zlib
from collections.abc import Collection, Mapping

from repomaster.shared.checkpoints import git
from repomaster.shared.checkpoints.states import State
from repomaster.shared.disk import locked, remove
from repomaster.shared.paths import make_private


def blob_id(data: bytes) -> str:
    return hashlib.sha1(_framed(data), usedforsecurity=False).hexdigest()


class Objects:
    def __init__(self, git_dir: str) -> None:
        self.git_dir = git_dir
        self.written_bytes = 0
        self._root = f"{git_dir}/objects"

    def create(self) -> None:
        if not os.path.exists(f"{self._root}/pack"):
            make_private(self.git_dir)
            with locked(self.git_dir):
                git.run(self.git_dir, "init", "--quiet", "--bare", "--template=")

    def write(self, data: bytes) -> str:
        if not self.size(blob := blob_id(data)):
            make_private(folder := os.path.dirname(self._file(blob)))
            descriptor, draft = tempfile.mkstemp(dir=folder, prefix="tmp_obj_")
            try:
                with open(descriptor, "wb") as file:
                    self.written_bytes += file.write(zlib.compress(_framed(data), 1))
                os.replace(draft, self._file(blob))
            except BaseException:
                remove(draft)
                raise
        return blob

    def read(self, blob: str) -> bytes | None:
        """None if it is missing or damaged."""
        with contextlib.suppress(FileNotFoundError, zlib.error), open(self._file(blob), "rb") as file:
            return zlib.decompress(file.read()).partition(b"\0")[2]
        return None

    def size(self, blob: str) -> int:
        """On disk. Zero if it is missing, or if a power cut left it empty."""
        try:
            return os.stat(self._file(blob)).st_size
        except FileNotFoundError:
            return 0

    def keep_only(self, blobs: Collection[str]) -> None:
        """Nothing else may use the store meanwhile."""
        for file in glob.glob(f"{glob.escape(self._root)}/??/*"):
            if file.removeprefix(self._root).replace("/", "") not in blobs:
                os.unlink(file)
        if not blobs and os.path.exists(self.git_dir):
            shutil.rmtree(self.git_dir)

    def unpack(self) -> None:
        """Earlier releases wrote packs."""
        if not self._packs():
            return
        listing = ("cat-file", "--batch-all-objects", "--batch")
        with git.started(self.git_dir, listing) as reader:
            assert reader.stdout
            while header := reader.stdout.readline().split():
                data = reader.stdout.read(int(header[2]) + 1)[:-1] if len(header) == 3 else b""
                if header[1] == b"blob":
                    self.write(data)
        self.remove_packs()

    def remove_packs(self) -> None:
        for file in self._packs():
            remove(file)

    def diff(self, before: Mapping[str, State], after: Mapping[str, State], binary: bool) -> bytes:
        """A patch between two sets of copied files, which are keyed by relative path."""
        with tempfile.TemporaryDirectory() as scratch:  # for the trees, which would keep the files' names
            make_private(f"{scratch}/info")
            with open(f"{scratch}/info/alternates", "wb") as file:
                file.write(os.fsencode(self._root))
            env = {"GIT_OBJECT_DIRECTORY": scratch, "GIT_INDEX_FILE": f"{scratch}/index"}
            trees = self._tree(before, env), self._tree(after, env)
            options = ["--patch", "--find-renames", *(["--binary"] if binary else [])]
            return git.run(self.git_dir, "diff-tree", *options, *trees, env=env)

    def _tree(self, files: Mapping[str, State], env: Mapping[str, str]) -> str:
        entries = b"".join(
            b"%o %b\t%b\0" % (_git_mode(state.mode), state.content.encode(), os.fsencode(path))
            for path, state in files.items()
        )
        remove(env["GIT_INDEX_FILE"])
        git.run(self.git_dir, "update-index", "-z", "--index-info", given=entries, env=env)
        return git.run(self.git_dir, "write-tree", env=env).decode().strip()

    def _file(self, blob: str) -> str:
        return f"{self._root}/{blob[:2]}/{blob[2:]}"

    def _packs(self) -> list[str]:
        return glob.glob(f"{glob.escape(self._root)}/pack/*")


def _framed(data: bytes) -> bytes:
    return b"blob %d\0%b" % (len(data), data)


def _git_mode(mode: int) -> int:
    return stat.S_IFLNK if stat.S_ISLNK(mode) else stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)
