"""Finding a conversation's last acting turn, and showing what it changed."""

import fcntl
import itertools
import os
from typing import NamedTuple

from repomaster.shared.checkpoints.recorder import settle_killed_turns
from repomaster.shared.checkpoints.records import Record, Store, TurnFolder, blobs_of, flocked, is_expired
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.states import FOLDER, State
from repomaster.shared.hidden import within
from repomaster.shared.naming import Address

ERASED = "its copy was erased"


class Turn(NamedTuple):
    folder: TurnFolder
    record: Record


class Patch(NamedTuple):
    folder: str  # that its paths are relative to
    text: bytes


class Review(NamedTuple):
    patches: list[Patch]
    unshown: dict[str, str]  # by path, why there is no patch


def last_turn(store: Store, address: Address, cwd: str) -> Turn | None:
    """The latest that changed something and has not been undone. Hold the store's lock."""
    settle_killed_turns(store, address)
    turns = [Turn(folder, record) for folder in store.turns(address) if (record := folder.read_record())]
    last = max(turns, key=lambda turn: turn.record.time, default=None)
    if last is None or is_expired(last.record.time):
        return None
    return last._replace(record=_after_moves(last.record, cwd))


def is_running(folder: TurnFolder) -> bool:
    try:
        with flocked(folder.path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


def stored_blobs(store: Store, record: Record) -> set[str]:
    changes = itertools.chain.from_iterable(record.changes.values())
    return store.objects.present(blobs_of(side for each in changes for side in (each.before, each.after)))


def why_unavailable(state: State | None, stored: set[str]) -> str:
    """Empty when the state can be made again."""
    if state is None or state.content == FOLDER or state.content in stored:
        return ""
    return ERASED if state.is_copied else state.content


def review(store: Store, record: Record) -> Review:
    """A file that the user changed between two of the turn's actions gets one patch for each."""
    stored = stored_blobs(store, record)
    unshown: dict[str, str] = {}
    groups: dict[tuple[str, int], list[Change]] = {}
    for path, chain in sorted(record.changes.items()):
        for at, change in enumerate(chain):
            if reason := why_unavailable(change.before, stored) or why_unavailable(change.after, stored):
                unshown[path] = reason
            else:
                groups.setdefault((record.folder_of(path), at), []).append(change)
    patches = []
    for (folder, _), changes in sorted(groups.items()):
        before = {
            os.path.relpath(c.path, folder): c.before for c in changes if c.before and c.before.is_copied
        }
        after = {os.path.relpath(c.path, folder): c.after for c in changes if c.after and c.after.is_copied}
        if (before or after) and (text := store.objects.diff(before, after)):
            patches.append(Patch(folder, text))
    return Review(patches, unshown)


def _after_moves(record: Record, cwd: str) -> Record:
    """A folder that is gone may be the one that the user is in, under another name."""
    here = {os.stat(folder).st_ino: folder for folder in (cwd, *parents(cwd))}
    moves = {
        old: here[inode] for old, inode in record.folders.items() if inode in here and not os.path.isdir(old)
    }
    if not moves:
        return record

    def moved(path: str) -> str:
        return next((new + path[len(old) :] for old, new in moves.items() if within(path, old)), path)

    return record._replace(
        folders={moved(folder): inode for folder, inode in record.folders.items()},
        heads={moved(folder): heads for folder, heads in record.heads.items()},
        changes={
            moved(path): [change._replace(path=moved(path)) for change in chain]
            for path, chain in record.changes.items()
        },
    )
