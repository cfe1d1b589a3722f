"""Finding the turn to undo or redo, and showing what turns changed."""

import os
from collections.abc import Container, Sequence
from typing import NamedTuple

from repomaster.shared.checkpoints.objects import Objects
from repomaster.shared.checkpoints.recorder import settle_killed_turns
from repomaster.shared.checkpoints.records import APPLIED, UNDONE, Record, Store, TurnFolder, is_expired
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.states import FOLDER, LATER, State, same
from repomaster.shared.hidden import within
from repomaster.shared.naming import Address

ERASED = "its copy was erased"
BETWEEN_TURNS = "also changed outside the session"


class RecordedTurn(NamedTuple):
    folder: TurnFolder
    record: Record
    left_later: Sequence[Change] = ()  # what undo could not take back of the turns after it


class Patch(NamedTuple):
    folder: str  # that its paths are relative to
    text: bytes


class Review(NamedTuple):
    patches: list[Patch]
    unshown: dict[str, str]  # by path, why there is no patch
    doubts: dict[str, str]  # by path, why its patch may hold someone else's work


def turns_of(
    store: Store, address: Address, cwd: str, only: Container[str] | None = None
) -> list[RecordedTurn]:
    """Those that changed something, in the order in which they last touched the files. Hold the store's lock."""
    store.objects.unpack()
    settle_killed_turns(store, address)
    turns = [
        RecordedTurn(folder, _after_moves(record, cwd))
        for folder in store.turns(address)
        if (record := folder.read_record())
        and not is_expired(record.last_used)
        and (only is None or record.turn in only)
    ]
    return sorted(turns, key=lambda turn: turn.record.last_used)


def to_undo(turns: Sequence[RecordedTurn]) -> RecordedTurn | None:
    if not (last := next((turn for turn in reversed(turns) if turn.record.phase != UNDONE), None)):
        return None
    left: list[Change] = []
    for _, record, _ in turns:
        if record.phase == UNDONE and record.time > last.record.time:
            reverted = set(record.reverted)
            left += (chain[-1] for path, chain in record.changes.items() if path not in reverted)
    return last._replace(left_later=left)


def to_redo(turns: Sequence[RecordedTurn]) -> RecordedTurn | None:
    return next((turn for turn in reversed(turns) if turn.record.phase != APPLIED), None)


def combined(turns: Sequence[RecordedTurn]) -> Record | None:
    """The turns that are not undone as one, with a single change for each path."""
    records = [turn.record for turn in turns if turn.record.phase != UNDONE]
    if not records:
        return None
    net: dict[str, Change] = {}
    folders: dict[str, int] = {}
    heads: dict[str, list[str]] = {}
    for record in records:
        folders |= record.folders
        heads |= {folder: [heads.get(folder, move)[0], move[1]] for folder, move in record.heads.items()}
        for change in (each for chain in record.changes.values() for each in chain if each.doubt != LATER):
            if first := net.get(change.path):
                gap = "" if same(first.after, change.before) else BETWEEN_TURNS
                change = first._replace(after=change.after, doubt=first.doubt or change.doubt or gap)
            net[change.path] = change
    return records[-1]._replace(
        folders={path: inode for path, inode in folders.items() if folders.keys().isdisjoint(parents(path))},
        changes={path: [change] for path, change in net.items() if not same(change.before, change.after)},
        heads=heads,
    )


def why_unavailable(state: State | None, objects: Objects) -> str:
    """Empty when the state can be made again."""
    if state is None or state.content == FOLDER:
        return ""
    if state.is_copied:
        return "" if objects.size(state.content) else ERASED
    return state.content


def review(objects: Objects, record: Record, binary: bool = True) -> Review:
    """A file that the user changed between two of the turn's actions gets one patch for each."""
    found = Review([], {}, {})
    groups: dict[tuple[str, int], list[Change]] = {}
    for path, chain in sorted(record.changes.items()):
        for at, change in enumerate(chain):
            reason = why_unavailable(change.before, objects) or why_unavailable(change.after, objects)
            if reason or change.doubt == LATER:
                found.unshown[path] = reason or LATER
                continue
            groups.setdefault((record.folder_of(path), at), []).append(change)
            if change.doubt:
                found.doubts[path] = change.doubt
    for (folder, _), changes in sorted(groups.items()):
        before = {
            os.path.relpath(c.path, folder): c.before for c in changes if c.before and c.before.is_copied
        }
        after = {os.path.relpath(c.path, folder): c.after for c in changes if c.after and c.after.is_copied}
        if (before or after) and (text := objects.diff(before, after, binary)):
            found.patches.append(Patch(folder, text))
    return found


def _after_moves(record: Record, cwd: str) -> Record:
    """A folder that is gone may be the one that the user is in, under another name."""
    if all(map(os.path.isdir, record.folders)):
        return record
    here = {os.stat(folder).st_ino: folder for folder in (cwd, *parents(cwd))}
    moves = {
        old: here[inode] for old, inode in record.folders.items() if inode in here and not os.path.isdir(old)
    }

    def moved(path: str) -> str:
        return next((new + path[len(old) :] for old, new in moves.items() if within(path, old)), path)

    return record._replace(
        folders={moved(folder): inode for folder, inode in record.folders.items()},
        heads={moved(folder): heads for folder, heads in record.heads.items()},
        inputs={moved(path): state for path, state in record.inputs.items()},
        reverted=list(map(moved, record.reverted)),
        changes={
            moved(path): [change._replace(path=moved(path)) for change in chain]
            for path, chain in record.changes.items()
        },
    )
