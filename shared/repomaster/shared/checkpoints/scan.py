"""A bounded walk through a folder, which reads no file."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Container
from typing import NamedTuple

from repomaster.shared.checkpoints.states import FOLDER, GIT, PACKAGES, State, state_of
from repomaster.shared.hidden import HiddenPaths

MAX_ENTRIES = 50_000
MAX_IGNORED_ENTRIES = 20_000
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
PACKAGE_FOLDERS = frozenset({"node_modules", ".tox"})
_VIRTUAL_ENVIRONMENT = frozenset(
    {
        "pyvenv.cfg",
        "bin",
        "etc",
        "include",
        "lib",
        "lib64",
        "man",
        "share",
        "CACHEDIR.TAG",
        ".gitignore",
        ".lock",
    }
)


def is_generated(folder: str) -> bool:
    """Whether a folder is a tool's cache or an installed environment, which nobody wants listed."""
    name = os.path.basename(folder)
    return name in CACHES or name in PACKAGE_FOLDERS or os.path.exists(f"{folder}/pyvenv.cfg")


class Scan(NamedTuple):
    states: dict[str, State]
    unvisited: set[str]  # folders whose entries are unknown, or known only in part
    complete: bool  # the limit left out nothing but ignored folders


def scan(
    folder: str,
    hidden: HiddenPaths,
    is_wanted: Callable[[str], bool] = lambda _: True,
    enter_repository: Callable[[str], None] = lambda _: None,
    tracked: Container[str] = (),
) -> Scan:
    """Level by level, so that the limit cuts off what lies deepest. Unwanted folders come last.

    A folder in which git tracks a file is entered, however much it looks like a tool's.
    """
    states: dict[str, State] = {}
    unvisited: set[str] = set()
    places = set(hidden.places())
    wanted, unwanted = deque([folder]), deque[str]()

    def visit(parent: str, room: int) -> int:
        try:
            with os.scandir(parent) as listing:
                entries = {entry.name: entry for entry in itertools.islice(listing, room + 1)}
        except OSError:
            unvisited.add(parent)
            return 0
        kind = _kind(entries)
        if kind == GIT or (kind and parent != folder and parent not in tracked):
            if parent in states:
                states[parent] = states[parent]._replace(content=kind)
            unvisited.add(parent)
            return 0
        if len(entries) > room:
            unvisited.add(parent)
        if ".git" in entries and parent != folder and is_wanted(parent):
            enter_repository(parent)
        for name, entry in entries.items():
            if (name not in CACHES or entry.path in tracked) and entry.path not in places:
                add(name, entry)
        return len(entries)

    def add(name: str, entry: os.DirEntry[str]) -> None:
        path = entry.path
        try:
            info = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            return
        except OSError:
            unvisited.add(os.path.dirname(path))
            return
        if name == ".git":
            states[path] = state_of(info, GIT)
        elif not entry.is_dir(follow_symlinks=False):
            states[path] = state_of(info)
        elif (name in PACKAGE_FOLDERS or name == "site-packages") and path not in tracked:
            states[path] = state_of(info, PACKAGES)
        elif not hidden.is_home_setting(path):
            states[path] = state_of(info, FOLDER)
            (wanted if is_wanted(path) else unwanted).append(path)

    limit = MAX_ENTRIES
    while wanted and limit >= 0:
        limit -= visit(wanted.popleft(), limit)
    room = MAX_IGNORED_ENTRIES
    while unwanted and room >= 0:
        room -= visit(unwanted.popleft(), room)
    return Scan(states, {*unvisited, *wanted, *unwanted}, complete=limit >= 0)


def _kind(entries: dict[str, os.DirEntry[str]]) -> str:
    """What a folder is, if it is one that is recorded as a whole."""
    if "HEAD" in entries and "objects" in entries and "refs" in entries:
        return GIT
    return PACKAGES if "pyvenv.cfg" in entries and _VIRTUAL_ENVIRONMENT.issuperset(entries) else ""
