"""The contents of files, as blobs in a git directory of our own. Bytes go in and out unconverted."""

import contextlib
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from repomaster.shared.checkpoints import git
from repomaster.shared.checkpoints.states import State
from repomaster.shared.disk import locked
from repomaster.shared.paths import make_private


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


class Objects:
    def __init__(self, git_dir: str) -> None:
        self.git_dir = git_dir

    def create(self) -> None:
        if not os.path.exists(f"{self.git_dir}/objects/pack"):
            make_private(self.git_dir)
            with locked(self.git_dir):
                git.run(self.git_dir, "init", "--quiet", "--bare", "--template=")

    @contextlib.contextmanager
    def writing(self) -> Iterator[Callable[[bytes], None]]:
        """Gives a function that stores one blob. Git starts only if it is called."""
        with contextlib.ExitStack() as stack:
            importer = None

            def write(data: bytes) -> None:
                nonlocal importer
                arguments = ("fast-import", "--quiet", "--depth=0")
                importer = importer or stack.enter_context(git.started(self.git_dir, arguments))
                assert importer.stdin
                importer.stdin.writelines([b"blob\ndata %d\n" % len(data), data, b"\n"])

            yield write

    def read(self, blobs: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """One at a time, without those that are missing."""
        if not blobs or not os.path.isdir(self.git_dir):
            return
        with git.started(self.git_dir, ("cat-file", "--batch")) as reader:
            assert reader.stdin and reader.stdout
            for blob in blobs:
                reader.stdin.write(f"{blob}\n".encode())
                reader.stdin.flush()
                header = reader.stdout.readline().split()
                if header[1:2] == [b"blob"]:
                    yield blob, reader.stdout.read(int(header[2]) + 1)[:-1]

    def present(self, blobs: Collection[str]) -> set[str]:
        if not blobs or not os.path.isdir(self.git_dir):
            return set()
        lines = git.run(self.git_dir, "cat-file", "--batch-check", given=_lines(blobs)).decode().splitlines()
        return {line.split()[0] for line in lines if not line.endswith("missing")}

    def keep_only(self, blobs: Collection[str]) -> None:
        """Rewrite the store with these alone. Nothing else may use it meanwhile."""
        if not (wanted := self.present(blobs)):
            self.remove()
            return
        pack = f"{self.git_dir}/objects/pack/pack"
        name = git.run(self.git_dir, "pack-objects", "--quiet", "--window=0", pack, given=_lines(wanted))
        for folder, _, files in os.walk(f"{self.git_dir}/objects"):
            for file in files:
                if name.decode().strip() not in file:
                    os.unlink(f"{folder}/{file}")

    def remove(self) -> None:
        if os.path.exists(self.git_dir):
            shutil.rmtree(self.git_dir)

    def diff(self, before: Mapping[str, State], after: Mapping[str, State]) -> bytes:
        """A patch between two sets of copied files, which are keyed by relative path."""
        trees = self._tree(before), self._tree(after)
        return git.run(self.git_dir, "diff-tree", "--patch", "--find-renames", *trees)

    def _tree(self, files: Mapping[str, State]) -> str:
        entries = b"".join(
            b"%o %b\t%b\0" % (_git_mode(state.mode), state.content.encode(), os.fsencode(path))
            for path, state in files.items()
        )
        with tempfile.TemporaryDirectory(dir=f"{self.git_dir}/objects") as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git.run(self.git_dir, "update-index", "-z", "--index-info", given=entries, env=env)
            return git.run(self.git_dir, "write-tree", env=env).decode().strip()


def _git_mode(mode: int) -> int:
    return stat.S_IFLNK if stat.S_ISLNK(mode) else stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)


def _lines(blobs: Iterable[str]) -> bytes:
    return "".join(f"{blob}\n" for blob in blobs).encode()
