"""The files of a tree that may be read, and a stamp for each that changes with its content."""

import os
import re
import time
from collections.abc import Iterator
from itertools import filterfalse, islice
from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.hidden import HiddenPaths
from repomaster.shared.paths import Paths
from repomaster.shared.tree.ignore import IgnoreRules, inherited
from repomaster.shared.tree.text import MAX_FILE_BYTES, size_limit

MAX_FILES = 50_000
MAX_ENTRIES = 200_000
MAX_TREE_BYTES = 400_000_000

_SKIPPED_NAMES = frozenset(
    {
        *(".git", ".hg", ".svn", ".cache", ".gradle", ".mypy_cache", ".tox", "__pycache__", "node_modules"),
        *(".ipynb_checkpoints", "package-lock.json", "pnpm-lock.yaml", "go.sum"),
    }
)
# A folder with one of these in it is an environment or a cache, whatever it is called.
_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_SKIPPED_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".gif", ".ico", ".webp", ".svg", ".pdf", ".eps", ".mp3", ".mp4", ".wav"),
    *(".woff", ".woff2", ".ttf", ".zip", ".gz", ".bz2", ".xz", ".jar", ".whl"),
    *(".o", ".a", ".so", ".class", ".pyc", ".mo", ".lock", ".min.js", ".min.css", ".js.map", ".css.map"),
)
# A control character, or a byte that is not UTF-8, could be neither shown nor cited.
_UNCITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class FileStamp(NamedTuple):
    size: int
    modified: int
    changed: int
    reliable: bool  # False just after a write: another in the same clock tick would give the same stamp


class _Listing(NamedTuple):
    """A folder's names, and the absolute paths among them that may be indexed. Links are in neither list."""

    stamp: FileStamp
    names: frozenset[str]
    files: list[str]
    folders: list[str]


class Walker:
    """The walk precedes every question, so a folder is listed again only if its own stamp has changed."""

    def __init__(self, root: str, paths: Paths) -> None:
        """`root` is absolute and has no links in it."""
        self._root = os.path.join(root, "")
        self._paths = paths
        self._hidden_places: list[str] = []
        self._rules = IgnoreRules()
        self._listings: dict[str, _Listing] = {}

    def walk(self) -> dict[str, FileStamp]:
        """Stamps by relative path. A tree past the limits is refused before any of it is parsed."""
        now = time.time_ns()
        stamps: dict[str, FileStamp] = {}
        total = 0
        for path in self._files(now):
            try:
                stamp = _stamp(path, now)
            except OSError:
                continue
            if stamp.size <= MAX_FILE_BYTES or stamp.size <= size_limit(path):
                stamps[path.removeprefix(self._root)] = stamp
                total += min(stamp.size, MAX_FILE_BYTES)
            if len(stamps) > MAX_FILES:
                raise self._too_large(f"{MAX_FILES:,} files")
            if total > MAX_TREE_BYTES:
                raise self._too_large(f"{MAX_TREE_BYTES // 10**6} MB of text")
        return stamps

    def _files(self, now: int) -> Iterator[str]:
        hidden = HiddenPaths(self._paths, [self._root])
        if hidden.is_hidden(os.path.dirname(self._root)):
            raise RepoMasterError(f"{self._root} is on the list of hidden paths, so it is not read.")
        # A new link in the home folder can hide a file here, while this folder's stamp stays the same.
        places = hidden.places()
        known = self._listings if places == self._hidden_places else {}
        self._listings, self._hidden_places = {}, places
        pending = [(self._root, inherited(self._rules, self._root))]
        seen = 0
        while pending:
            folder, rules = pending.pop()
            try:
                stamp = _stamp(folder, now)
                listing = known.get(folder)
                if listing is None or listing.stamp != stamp or not stamp.reliable:
                    listing = _list(folder, stamp, hidden)
            except OSError as error:
                if folder == self._root:
                    raise RepoMasterError(f"Cannot read {folder}: {error.strerror}.") from error
                continue
            self._listings[folder] = listing
            if folder != self._root and not _MARKERS.isdisjoint(listing.names):
                continue
            if (seen := seen + len(listing.names)) > MAX_ENTRIES:
                raise self._too_large(f"{MAX_ENTRIES:,} files and folders")
            if ".git" in listing.names:  # a repository within another has only its own rules
                rules = self._rules.below(folder, ".git/info/exclude")
            if ".gitignore" in listing.names:
                rules = rules.below(folder)
            yield from filterfalse(rules.ignores, listing.files)
            pending += [(inner, rules) for inner in listing.folders if not rules.ignores(inner)]

    def _too_large(self, limit: str) -> RepoMasterError:
        return RepoMasterError(
            f"{self._root} holds more than {limit}, too much to index; name a smaller folder with --repo."
        )


def _list(folder: str, stamp: FileStamp, hidden: HiddenPaths) -> _Listing:
    with os.scandir(folder) as scan:
        entries = list(islice(scan, MAX_ENTRIES + 1))
    files, folders = [], []
    for entry in entries:
        if entry.name in _SKIPPED_NAMES or _UNCITABLE.search(entry.name) or hidden.skips(entry.path):
            continue
        if entry.is_dir(follow_symlinks=False):
            folders.append(f"{entry.path}/")
        elif entry.is_file(follow_symlinks=False) and not entry.name.lower().endswith(_SKIPPED_SUFFIXES):
            files.append(entry.path)
    return _Listing(stamp, frozenset(entry.name for entry in entries), files, folders)


def _stamp(path: str, now: int) -> FileStamp:
    info = os.lstat(path)
    tick = 20_000_000 if info.st_ctime_ns % 10**9 else 2 * 10**9  # some file systems keep whole seconds
    return FileStamp(info.st_size, info.st_mtime_ns, info.st_ctime_ns, abs(now - info.st_ctime_ns) > tick)


def list_files(root: str, paths: Paths) -> list[str]:
    """The sorted relative paths of the files that are neither ignored, hidden, installed nor huge."""
    return sorted(Walker(os.path.realpath(root), paths).walk())
