"""Which files a turn made, changed or deleted."""

import os
from collections import deque
from typing import NamedTuple

from repomaster.cmd.workspace.boundary import Boundary

MAX_ENTRIES = 50_000
_GENERATED = frozenset(
    {"__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox"}
)

Signature = tuple[int, int, int, int]


def is_generated(folder: str) -> bool:
    """Whether a folder is a tool's cache or an installed environment, which nobody wants listed."""
    return os.path.basename(folder) in _GENERATED or os.path.exists(f"{folder}/pyvenv.cfg")


class Survey(NamedTuple):
    files: dict[str, Signature]
    repositories: frozenset[str]  # git's own folders, and the .git files that point to them
    unvisited: frozenset[str]  # folders beyond the limit


def survey(boundary: Boundary, limit: int = MAX_ENTRIES) -> Survey:
    """Look at the writable folders level by level, so that the limit cuts off only what lies deepest."""
    files: dict[str, Signature] = {}
    repositories: set[str] = set()
    unvisited: set[str] = set()
    skipped = {*boundary.hidden.places(), *boundary.writable_roots}
    waiting = deque(boundary.writable_roots)
    while waiting and limit > 0:
        folder = waiting.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry, _ in zip(listing, range(limit + 1), strict=False)]
        except OSError:
            entries = []
            unvisited.add(folder)
        limit -= len(entries)
        if limit < 0:
            unvisited.add(folder)
        if {"HEAD", "objects", "refs"} <= {entry.name for entry in entries}:
            repositories.add(folder)
            continue
        for entry in entries:
            if entry.name == ".git":
                repositories.add(entry.path)
            elif entry.path in skipped:
                continue
            elif not entry.is_dir(follow_symlinks=False):
                if found := _signature(entry.path):
                    files[entry.path] = found
            elif not is_generated(entry.path) and not boundary.is_home_setting(entry.path):
                waiting.append(entry.path)
    return Survey(files, frozenset(repositories), frozenset({*unvisited, *waiting}))


class Changes:
    """One work folder during one turn. Only a command makes it worth a walk through the folder."""

    def __init__(self, boundary: Boundary, limit: int = MAX_ENTRIES) -> None:
        self._boundary = boundary
        self._limit = limit
        self._written: dict[str, Signature | None] = {}
        self._before: Survey | None = None
        self._by_commands: set[str] = set()
        self._stale = False  # a command has run since the last look

    def before_write(self, path: str) -> None:
        surveyed = self._before and self._before.unvisited.isdisjoint(self._boundary.parents(path))
        old = self._before.files.get(path) if self._before and surveyed else _signature(path)
        self._written.setdefault(path, old)

    def before_command(self) -> Survey:
        self._before = self._before or survey(self._boundary, self._limit)
        self._stale = True
        return self._before

    def paths(self, commands_running: bool = False) -> set[str]:
        """What differs from the turn's start. A command that still runs calls for a new look next time."""
        if self._before and self._stale:
            self._by_commands = self._differences(self._before)
        self._stale = commands_running
        written = {path for path, old in self._written.items() if _signature(path) != old}
        return written | self._by_commands.difference(self._written)

    def _differences(self, before: Survey) -> set[str]:
        after = survey(self._boundary, self._limit)
        new = (after.files.keys() - before.files.keys()) | (after.repositories - before.repositories)
        found = {path for path in new if before.unvisited.isdisjoint(self._boundary.parents(path))}
        return found | {path for path, old in before.files.items() if _now(path, after) != old}


def _now(path: str, after: Survey) -> Signature | None:
    return after.files.get(path) or _signature(path)


def _signature(path: str) -> Signature | None:
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return info.st_mtime_ns, info.st_size, info.st_mode, info.st_ino
