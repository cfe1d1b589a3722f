"""Which of the changes seen during an action may be someone else's.

A file does not say who wrote it. What changes while a command runs alone counts as the command's. Once there
is a sign of others at work, only what the action names does.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from repomaster.shared.checkpoints.records import APPLIED, Store, TurnFolder
from repomaster.shared.checkpoints.snapshot import Change, FolderSnapshot, parents
from repomaster.shared.checkpoints.states import LATER, identity, same
from repomaster.shared.hidden import within

IN_BACKGROUND = "changed while a background command ran, so it may be yours"
OTHER_TURN = "another conversation's turn may have changed it"

_WORD = re.compile(r"""[^\s'"<>|&;()=]+""")
_CLOCK_TICK = 2 * 10**9  # of the coarsest file system


class Action(NamedTuple):
    file: str = ""  # that an edit writes
    command: str = ""  # that runs in the foreground
    may_move_head: bool = False

    def named(self, folder: str) -> set[str]:
        """The paths that the command's words stand for, if they are paths."""
        return {os.path.normpath(os.path.join(folder, word)) for word in _WORD.findall(self.command)}


class Others(NamedTuple):
    """What other turns did during an action."""

    changes: dict[str, Change]  # the last of each path
    undone: set[str]  # the paths of turns that were undone or redone
    are_acting: bool  # in this folder, so that they have changes still to record


def other_turns(store: Store, own: TurnFolder, before: FolderSnapshot) -> Others:
    changes: dict[str, Change] = {}
    undone: set[str] = set()
    are_acting = False
    for folder in set(store.turns()) - {own}:
        # In this order, since a turn writes its record before it removes the pending file.
        if (beat := _modified(folder.pending_file)) and (beat > before.taken or folder.is_running()):
            for each in folder.read_pending().snapshots:
                scope = each.file or each.folder
                are_acting |= within(scope, before.folder) or within(before.folder, scope)
        if _modified(folder.record_file) < before.taken - _CLOCK_TICK or not (record := folder.read_record()):
            continue
        if record.last_used * 1e9 > before.taken:
            if record.phase != APPLIED or record.time < record.restored_at:
                undone |= record.changes.keys()
            else:
                changes |= {path: chain[-1] for path, chain in record.changes.items()}
    return Others(changes, undone, are_acting)


def attributed(
    changes: Sequence[Change], folder: str, action: Action, in_background: bool, others: Others
) -> list[Change]:
    edited = {action.file, *parents(action.file)}
    named = action.named(folder)
    named_folders = named & {change.path for change in changes}  # that were made or removed as a whole
    named |= {parent for path in named for parent in parents(path)}

    def doubt(change: Change) -> str:
        theirs = others.changes.get(change.path)
        if theirs and same(theirs.after, change.before):
            theirs = None  # they had finished with it
        if change.path in others.undone or (theirs and not theirs.doubt):
            return OTHER_TURN
        if change.path in named or not named_folders.isdisjoint(parents(change.path)):
            return ""
        return IN_BACKGROUND if in_background else OTHER_TURN if theirs or others.are_acting else ""

    return [
        change._replace(by_edit=True) if change.path in edited else change._replace(doubt=doubt(change))
        for change in changes
    ]


def after_a_kill(
    changes: Sequence[Change], before: FolderSnapshot, after: FolderSnapshot, died: int
) -> list[Change]:
    """Commands die with the client, so what changed after that is someone else's work.

    A deletion leaves no time behind. It counts as the turn's, since bringing a file back loses nothing.
    """
    # The files in a folder that is moved keep their old times.
    arrived = {
        path
        for path, state in after.states.items()
        if state.is_folder
        and state.ctime > died
        and not ((old := before.states.get(path)) and identity(old) == identity(state))
    }
    late = {
        change.path: change.after
        for change in changes
        if change.after and (change.after.ctime > died or not arrived.isdisjoint(parents(change.path)))
    }
    moved = set(map(identity, late.values()))
    return [
        change._replace(doubt=LATER)
        if change.path in late or (change.before and not change.after and identity(change.before) in moved)
        else change
        for change in changes
    ]


def _modified(file: str) -> int:
    try:
        return os.stat(file).st_mtime_ns
    except FileNotFoundError:
        return 0
