"""A folder, or one file in it, at one moment; and the changes between two such moments."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from repomaster.shared.checkpoints import scan as scanning
from repomaster.shared.checkpoints import states
from repomaster.shared.checkpoints.objects import Objects
from repomaster.shared.checkpoints.states import State, look_at, same
from repomaster.shared.checkpoints.worktree import Unignored, read_head
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.hidden import HiddenPaths, within

MAX_FOLDER_BYTES = 1_000_000_000


class TooBig(RepoMasterError):
    def __init__(self) -> None:
        limits = f"over {scanning.MAX_ENTRIES:,} entries or {MAX_FOLDER_BYTES / 1e9:g} GB"
        super().__init__(f"it is too big ({limits}, or too slow to list)")


class FolderSnapshot(NamedTuple):
    folder: str
    file: str  # empty for the whole folder
    taken: int  # in nanoseconds, before the first look at any file
    head: str
    states: dict[str, State]
    unvisited: list[str]


class Change(NamedTuple):
    path: str
    before: State | None
    after: State | None
    doubt: str = ""  # why it may be someone else's
    by_edit: bool = False  # the model wrote it, and no command


def list_only(folder: str, file: str, hidden: HiddenPaths) -> FolderSnapshot:
    """Enough to name what changes, but not to restore it."""
    taken = time.time_ns()
    found = _look_along(folder, file) if file else scanning.scan(folder, hidden)
    return FolderSnapshot(folder, file, taken, "", found.states, sorted(found.unvisited))


def take(
    folder: str,
    file: str,
    hidden: HiddenPaths,
    objects: Objects,
    baseline: Callable[[], FolderSnapshot | None],
) -> tuple[FolderSnapshot, list[State]]:
    """Copies what differs from the baseline. Also gives the files that it read."""
    taken = time.time_ns()
    objects.create()
    unignored = Unignored(objects.git_dir, folder, hidden.home)
    # Git's listing has no limit, and takes minutes in a real home folder.
    if not file and within(hidden.home, folder) and not scanning.scan(folder, hidden).complete:
        raise TooBig
    try:
        unignored.add(file or folder)
        if file:
            found = _look_along(folder, file)
        else:
            found = scanning.scan(
                folder, hidden, unignored.paths.__contains__, unignored.add, unignored.tracked
            )
    except subprocess.TimeoutExpired:
        raise TooBig from None
    if not found.complete:
        raise TooBig
    read = _copy(found.states, unignored.paths, hidden, objects, baseline())
    head = "" if file else read_head(folder)
    return FolderSnapshot(folder, file, taken, head, found.states, sorted(found.unvisited)), read


def changes_between(before: FolderSnapshot, after: FolderSnapshot) -> Iterator[Change]:
    unseen_before, unseen_after = set(before.unvisited), set(after.unvisited)
    for path, old in before.states.items():
        new = after.states.get(path)
        if new is None and not unseen_after.isdisjoint(parents(path)):
            new = old
            with contextlib.suppress(OSError):
                new = look_at(path)
        if path in unseen_before and old.content == states.FOLDER and not (new and new.is_folder):
            yield Change(path, old._replace(content=states.UNCOPIED), new)
        elif new != old and not same(old, new):
            yield Change(path, old, new)
    for path in after.states.keys() - before.states.keys():
        if unseen_before.isdisjoint(parents(path)):
            yield Change(path, None, after.states[path])


def parents(path: str) -> Iterator[str]:
    while path != (parent := os.path.dirname(path)):
        yield (path := parent)


def _look_along(folder: str, file: str) -> scanning.Scan:
    """The file, and the folders that writing it may make."""
    chain = [path for path in (file, *parents(file)) if within(path, folder) and path != folder]
    return scanning.Scan({path: state for path in chain if (state := look_at(path))}, set(), complete=True)


def _copy(
    found: dict[str, State],
    unignored: set[str],
    hidden: HiddenPaths,
    objects: Objects,
    previous: FolderSnapshot | None,
) -> list[State]:
    """Give each file the id of its stored content, or the reason why it has none."""
    known: Mapping[str, State] = previous.states if previous else {}
    to_read, total = [], 0
    for path, state in found.items():
        if state.content != states.UNCOPIED:
            continue
        old = known.get(path)
        if path not in unignored:
            found[path] = state._replace(content=states.obstacle(state) or states.IGNORED)
            continue
        is_known = previous and old and old[2:] == state[2:] and not _is_racy(old, previous.taken)
        if old and is_known and old.is_copied and objects.size(old.content):
            found[path] = old
        elif reason := states.SECRET if hidden.skips(path) else states.obstacle(state):
            found[path] = state._replace(content=reason)
            continue
        else:
            to_read.append(path)
        total += state.size
    if total > MAX_FOLDER_BYTES:
        raise TooBig
    for path in to_read:
        try:
            data = states.read_content(path, found[path])
        except OSError:
            found[path] = found[path]._replace(content=states.UNREADABLE)
        else:
            found[path] = found[path]._replace(content=objects.write(data))
    return [found[path] for path in to_read]


def _is_racy(state: State, taken: int) -> bool:
    """Whether the file could have changed again within the same tick of its file system's clock."""
    tick = 2 * 10**9 if state.ctime % 10**7 == 0 else 50 * 10**6
    return state.ctime > taken - tick
