"""Which files of a tree are indexed, and a stamp for each that changes with its content."""

import os
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from repomaster.daemon.repository.ignore import Rules, inherited
from repomaster.daemon.repository.source import MAX_FILE_BYTES
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.secrets import is_secret

MAX_FILES = 50_000
MAX_ENTRIES = 200_000
MAX_TREE_BYTES = 400_000_000

_SKIPPED_NAMES = frozenset(
    {
        *(".git", ".hg", ".svn", ".cache", ".gradle", ".mypy_cache", ".tox", "__pycache__", "node_modules"),
        *("package-lock.json", "pnpm-lock.yaml", "go.sum"),
    }
)
# A folder with one of these in it is an environment or a cache, whatever it is called.
_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_SKIPPED_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".gif", ".ico", ".webp", ".svg", ".pdf", ".eps", ".mp3", ".mp4", ".wav"),
    *(".woff", ".woff2", ".ttf", ".zip", ".gz", ".bz2", ".xz", ".jar", ".whl"),
    *(".o", ".a", ".so", ".class", ".pyc", ".mo", ".lock", ".min.js", ".min.css", ".js.map", ".css.map"),
)


class Stamp(NamedTuple):
    size: int
    modified: int
    changed: int
    settled: bool  # if not, another write within the same tick of the clock would leave the stamp alone


class Walker:
    def __init__(self, root: str, private: Collection[str]) -> None:
        """`private` holds our own folders and files, which may lie inside the tree."""
        self._root = os.path.join(root, "")
        self._private = private
        self._rules = Rules()

    def walk(self) -> dict[str, Stamp]:
        """Stamps by relative path. A tree past the limits is refused before any of it is parsed."""
        now = time.time_ns()
        stamps: dict[str, Stamp] = {}
        total = 0
        for entry in self._files():
            path = entry.path.removeprefix(self._root)
            # A control character, or a byte that is not UTF-8, could be neither shown nor cited.
            if path.endswith(_SKIPPED_SUFFIXES) or not _is_citable(path) or is_secret(path):
                continue
            try:
                info = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if info.st_size > MAX_FILE_BYTES:
                continue
            tick = 20_000_000 if info.st_ctime_ns % 10**9 else 2 * 10**9  # some file systems keep seconds
            settled = abs(now - info.st_ctime_ns) > tick
            stamps[path] = Stamp(info.st_size, info.st_mtime_ns, info.st_ctime_ns, settled)
            total += info.st_size
            if len(stamps) > MAX_FILES:
                raise self._too_large(f"{MAX_FILES:,} files")
            if total > MAX_TREE_BYTES:
                raise self._too_large(f"{MAX_TREE_BYTES // 10**6} MB of text")
        return stamps

    def _files(self) -> Iterator[os.DirEntry[str]]:
        pending = [(self._root, inherited(self._rules, self._root))]
        seen = 0
        while pending:
            folder, rules = pending.pop()
            entries = self._list(folder)
            if folder != self._root and not _MARKERS.isdisjoint(entries):
                continue
            if (seen := seen + len(entries)) > MAX_ENTRIES:
                raise self._too_large(f"{MAX_ENTRIES:,} files and folders")
            if ".git" in entries:  # a repository within another has only its own rules
                rules = self._rules.below(folder, ".git/info/exclude")
            if ".gitignore" in entries:
                rules = rules.below(folder)
            for name, entry in entries.items():
                if name in _SKIPPED_NAMES or entry.path in self._private:
                    continue
                if entry.is_file(follow_symlinks=False):
                    if not rules.ignores(entry.path):
                        yield entry
                elif entry.is_dir(follow_symlinks=False) and not rules.ignores(f"{entry.path}/"):
                    pending.append((f"{entry.path}/", rules))

    def _list(self, folder: str) -> dict[str, os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return {entry.name: entry for entry in entries}
        except OSError as error:
            if folder == self._root:
                raise RepoMasterError(f"Cannot read {folder}: {error.strerror}.") from error
            return {}

    def _too_large(self, limit: str) -> RepoMasterError:
        return RepoMasterError(
            f"{self._root} holds more than {limit}, too much to index; name a smaller folder with --repo."
        )


def _is_citable(path: str) -> bool:
    return path.isprintable() or not any(char < " " or "\ud800" <= char <= "\udfff" for char in path)
