"""What undo or redo would do to each path, given what is there now. Nothing is written."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from repomaster.shared.checkpoints import states
from repomaster.shared.checkpoints.last_forms import last_forms
from repomaster.shared.checkpoints.objects import Objects, blob_id
from repomaster.shared.checkpoints.records import REDOING, UNDOING, Record
from repomaster.shared.checkpoints.review import why_unavailable
from repomaster.shared.checkpoints.scan import CACHES
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.states import State, look_at, same

CHANGED_SINCE = "changed since"
CHANGED_MEANWHILE = "you edited it during the turn, so it goes back only to your version"
NOT_EMPTY = "holds other files"
NO_FOLDER = "its folder is gone"
DRAFT_PREFIX = ".undo-"


class Plan(NamedTuple):
    steps: dict[str, Change]  # by path, parents first; `after` is what is there now
    conflicts: dict[str, str]  # by path, with the reason
    unrestorable: dict[str, str]  # likewise
    last_forms: dict[str, str]  # by path, the path whose old content it may hold


def make_plan(
    objects: Objects, record: Record, left_later: Sequence[Change] = (), failed: Collection[str] = ()
) -> Plan:
    """To take the record's changes back, without the `failed` paths."""
    plan, done, binaries = Plan({}, {}, {}, {}), set(), set()
    for path, chain in sorted(record.changes.items()):
        change = chain[-1]
        try:
            now, data = _current(change)
        except OSError as error:
            plan.conflicts[path] = error.strerror or states.UNREADABLE
            continue
        if same(now, change.before):
            done.add(path)
        elif change.doubt == states.LATER:
            plan.conflicts[path] = change.doubt
        elif reason := why_unavailable(change.before, objects) or _why_irremovable(change):
            plan.unrestorable[path] = reason
        elif change.doubt:
            plan.conflicts[path] = change.doubt
        elif not (
            same(now, change.after) or (record.phase in (UNDOING, REDOING) and _is_midway(now, change))
        ):
            plan.conflicts[path] = CHANGED_SINCE
        elif path not in failed:
            plan.steps[path] = change._replace(after=now)
            if data is None or b"\0" in data:
                binaries.add(path)

    # Each path that stays can be the reason for another one to stay.
    count, left_later = -1, [*left_later, *_lost_inputs(record)]
    while count != (count := len(plan.steps)):
        _leave_blocked_paths(plan)
        left = [
            change
            for path, chain in record.changes.items()
            for change in (chain[:-1] if path in plan.steps or path in done else chain)
        ]
        for path, lost in last_forms(plan.steps, binaries, left, left_later).items():
            del plan.steps[path]
            plan.last_forms[path] = lost
    _drop_hollow_folders(plan)

    # A new folder that stays for the sake of a file that is named anyway is no conflict of its own.
    named = (*plan.conflicts, *plan.unrestorable, *plan.last_forms, *failed)
    for path in {parent for each in named for parent in parents(each)}:
        if plan.conflicts.get(path) == NOT_EMPTY and not record.changes[path][0].before:
            del plan.conflicts[path]
    plan.conflicts.update({path: CHANGED_MEANWHILE for path in plan.steps if len(record.changes[path]) > 1})
    return plan


def is_real_folder(path: str) -> bool:
    """Nothing is written through a link that has taken a folder's place."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def _current(change: Change) -> tuple[State | None, bytes | None]:
    """With its content, where there is a copy to compare that with."""
    now = look_at(change.path)
    compared = any(side and side.is_copied for side in (change.before, change.after))
    if now and compared and not states.obstacle(now):
        data = states.read_content(change.path, now)
        return now._replace(content=blob_id(data)), data
    return now, None


def _lost_inputs(record: Record) -> Iterator[Change]:
    """The user may have deleted `data` because the turn made `data.tar`."""
    for path, state in record.inputs.items():
        if path in record.changes and (state.is_copied or state.is_folder):
            continue  # the plan itself says whether it comes back
        with contextlib.suppress(OSError):
            now = look_at(path)
            if now is None or not (state.is_copied or state.is_folder or same(now, state)):
                lost = state._replace(content=states.UNCOPIED) if state.content == states.FOLDER else state
                yield Change(path, lost, None)


def _why_irremovable(change: Change) -> str:
    """What we never copy is left alone, unless it took the place of a file that we have."""
    after = change.after
    if after is None or after.is_copied or after.content == states.FOLDER:
        return ""
    return after.content if after.is_folder or not (change.before and change.before.is_copied) else ""


def _is_midway(now: State | None, change: Change) -> bool:
    """Whether an undo or redo that was cut short can have left it so."""
    folders = [side for side in (change.before, change.after) if side and side.is_folder]
    if now is None:
        return len(folders) == 1
    return bool(folders) and now.mode in (stat.S_IFDIR | 0o700, *(each.mode | 0o700 for each in folders))


def _leave_blocked_paths(plan: Plan) -> None:
    steps = plan.steps
    needed = {os.path.dirname(path) for path, step in steps.items() if step.before}
    for path, step in reversed(list(steps.items())):
        removes_folder = step.after and step.after.is_folder and not (step.before and step.before.is_folder)
        if removes_folder and (
            path in needed or any(f"{path}/{name}" not in steps for name in _names_in(path))
        ):
            del steps[path]
            plan.conflicts[path] = NOT_EMPTY
    for path, step in list(steps.items()):
        parent = steps.get(os.path.dirname(path))
        has_folder = (
            (parent.before and parent.before.is_folder) if parent else is_real_folder(os.path.dirname(path))
        )
        if step.before and not has_folder:
            del steps[path]
            plan.conflicts[path] = NO_FOLDER


def _names_in(folder: str) -> list[str]:
    with contextlib.suppress(OSError):  # it is opened up before it is removed
        return [
            name for name in os.listdir(folder) if name not in CACHES and not name.startswith(DRAFT_PREFIX)
        ]
    return []


def _drop_hollow_folders(plan: Plan) -> None:
    """An empty `out` in place of a lost one would swallow the user's `mv results out`."""
    hollow = {parent for path in plan.unrestorable for parent in parents(path)}
    filled: set[str] = set()
    for path, step in reversed(list(plan.steps.items())):
        if path in hollow and path not in filled and step.after is None:
            del plan.steps[path]
        else:
            filled.add(os.path.dirname(path))
