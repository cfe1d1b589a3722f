"""What each turn changed, as values and as files under `checkpoints/` in the data folder.

git/                          the contents of files
baselines/FOLDER.json         a recent snapshot of a folder; a cache that spares reading it again
turns/CONVERSATION/TURN/
    record.json               what the turn changed
    pending.json              the snapshots before an action that has not ended
    kept-N/                   the files that `undo` or `redo` overwrote
grown                         how much has been written since the store was last measured
"""

import contextlib
import fcntl
import functools
import glob
import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from repomaster.shared.checkpoints.objects import Objects
from repomaster.shared.checkpoints.snapshot import Change, FolderSnapshot
from repomaster.shared.checkpoints.states import LATER, State, same
from repomaster.shared.disk import locked, remove, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.hidden import within
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private

EXPIRY_DAYS = 14
APPLIED, UNDOING, UNDONE, REDOING = "applied", "undoing", "undone", "redoing"


class Record(NamedTuple):
    turn: str
    time: float
    folders: dict[str, int]  # with their inodes, by which a folder is known after `mv`
    changes: dict[str, list[Change]]  # by path; several if someone else changed it in between
    heads: dict[str, list[str]]  # by folder, HEAD before and after, where it moved
    phase: str = APPLIED
    inputs: Mapping[str, State] = {}  # what its commands named and left unchanged
    reverted: Sequence[str] = ()  # the paths that undo took back, or set out to
    restored_at: float = 0.0  # the time of the last undo or redo

    @property
    def last_used(self) -> float:
        return max(self.time, self.restored_at)

    def folder_of(self, path: str) -> str:
        return max((folder for folder in self.folders if within(path, folder)), key=len)


class Pending(NamedTuple):
    """An action that has not ended."""

    turn: str = ""
    snapshots: Sequence[FolderSnapshot] = ()
    in_background: bool = False  # a background command runs


def new_record(turn: str) -> Record:
    return Record(turn, time.time(), {}, {}, {})


def appended(chain: Sequence[Change], change: Change) -> list[Change]:
    """Two changes of a path are one if nothing came between them, and both are as surely the turn's."""
    if not (chain and same(chain[-1].after, change.before) and chain[-1].doubt == change.doubt):
        return [*chain, change]
    joined = chain[-1]._replace(after=change.after, by_edit=chain[-1].by_edit and change.by_edit)
    return [*chain[:-1]] if same(joined.before, joined.after) else [*chain[:-1], joined]


def extended(
    record: Record, before: FolderSnapshot, head: str, changes: Sequence[Change], named: Iterable[str] = ()
) -> Record:
    """The record with one more action's changes. `head` is where the action left HEAD, if it may have moved it."""
    moved_head = head not in ("", before.head)
    if not (changes or moved_head):
        return record
    if record.phase == UNDONE:  # and then resumed
        record = new_record(record.turn)
    merged, heads = dict(record.changes), dict(record.heads)
    for change in changes:
        if chain := appended(merged.pop(change.path, []), change):
            merged[change.path] = chain
    if moved_head:
        first, last = heads.pop(before.folder, [before.head] * 2)
        first = first if last == before.head else before.head  # the way back must not pass the user's commit
        heads |= {before.folder: [first, head]} if first != head else {}
    inode = os.stat(before.folder).st_ino if os.path.isdir(before.folder) else 0
    folders = {**record.folders, before.folder: inode}
    unchanged = (before.states.keys() & named) - merged.keys()
    inputs = {path: before.states[path] for path in unchanged} | dict(record.inputs)
    return record._replace(time=time.time(), folders=folders, inputs=inputs, changes=merged, heads=heads)


def is_expired(moment: float) -> bool:
    return moment < time.time() - EXPIRY_DAYS * 86_400


class TurnFolder(NamedTuple):
    """One turn's files. One client writes them at a time, with the store's shared lock."""

    path: str

    @property
    def pending_file(self) -> str:
        return f"{self.path}/pending.json"

    @property
    def record_file(self) -> str:
        return f"{self.path}/record.json"

    def is_running(self) -> bool:
        try:
            with flocked(self.path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True

    def read_record(self) -> Record | None:
        with _tolerating_damage():
            record = Record(*_load(self.record_file))
            changes = {path: [_change(*each) for each in chain] for path, chain in record.changes.items()}
            # Format 2 has a flag in the phase's place, which is set after a failed undo.
            former: dict[object, str] = {False: APPLIED, True: UNDOING}
            phase = former.get(record.phase, record.phase)
            inputs = {path: State._make(state) for path, state in record.inputs.items()}
            return record._replace(
                changes=changes, phase=phase, inputs=inputs, reverted=list(record.reverted)
            )
        return None

    def write_record(self, record: Record | None) -> None:
        _save(self.record_file, record if record and (record.changes or record.heads) else None)

    def read_pending(self) -> Pending:
        with _tolerating_damage():
            turn, snapshots, *rest = _load(self.pending_file)
            return Pending(turn, list(map(_snapshot, snapshots)), *rest)
        return Pending()

    def write_pending(self, pending: Pending) -> None:
        _save(self.pending_file, pending if pending.snapshots else None)

    def blobs(self) -> set[str]:
        record = self.read_record()
        chains = record.changes.values() if record else ()
        changed = (side for chain in chains for change in chain for side in (change.before, change.after))
        pending = (state for snapshot in self.read_pending().snapshots for state in snapshot.states.values())
        return blobs_of([*changed, *pending])

    def kept_folders(self) -> list[str]:
        return glob.glob(f"{glob.escape(self.path)}/kept-*")


class Store:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.root = f"{paths.data}/checkpoints"
        self.baselines = f"{self.root}/baselines"
        self.growth_file = f"{self.root}/grown"
        self.objects = Objects(f"{self.root}/git")

    def exists(self) -> bool:
        return os.path.isdir(self.root)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """A shared lock. Erasing takes the exclusive one, since it removes blobs that no file names yet."""
        make_private(self.root)
        with flocked(self.root, fcntl.LOCK_SH):
            yield

    @contextlib.contextmanager
    def restoring(self, address: Address) -> Iterator[None]:
        """For undo and redo: one runs at a time, and no turn of the conversation acts meanwhile."""
        with self.in_use(), contextlib.ExitStack() as stack:
            make_private(conversation := self.conversation(address))
            try:
                stack.enter_context(flocked(conversation, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                raise RepoMasterError("Another undo or redo of this conversation is running.") from None
            stack.enter_context(locked(os.path.dirname(conversation)))
            if any(turn.is_running() for turn in self.turns(address)):
                raise RepoMasterError(
                    "A turn of this conversation is still running; stop it or wait for its end."
                )
            yield

    def conversation(self, address: Address) -> str:
        return f"{self.root}/turns/{_key(json.dumps(address))}"

    def turn(self, address: Address, turn: str) -> TurnFolder:
        return TurnFolder(f"{self.conversation(address)}/{_key(turn)}")

    def turns(self, address: Address | None = None) -> list[TurnFolder]:
        """Those of one conversation, or of all."""
        parent = glob.escape(self.conversation(address)) if address else f"{glob.escape(self.root)}/turns/*"
        return [TurnFolder(path) for path in glob.glob(f"{parent}/*")]

    def baseline_file(self, folder: str) -> str:
        return f"{self.baselines}/{_key(folder)}.json"

    def read_baseline(self, file: str) -> FolderSnapshot | None:
        with _tolerating_damage(), open(file, "rb") as opened:
            return _parse_baseline(opened.read())
        return None

    def write_baseline(self, snapshot: FolderSnapshot) -> None:
        make_private(self.baselines)
        with locked(self.baselines):
            _save(self.baseline_file(snapshot.folder), snapshot)


@contextlib.contextmanager
def flocked(folder: str, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def blobs_of(states: Iterable[State | None]) -> set[str]:
    return {state.content for state in states if state and state.is_copied}


def _key(text: str) -> str:
    """A file name that gives no user's words away."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


@functools.lru_cache(1)  # a turn reads it before and after each command
def _parse_baseline(data: bytes) -> FolderSnapshot:
    return _snapshot(json.loads(data))


def _change(path: str, before: Any, after: Any, *rest: Any) -> Change:
    old, new = (State(*side) if side else None for side in (before, after))
    if new and new.content == LATER:  # as format 2 says it
        return Change(path, old, new, LATER)
    return Change(path, old, new, *rest)


def _snapshot(fields: list[Any]) -> FolderSnapshot:
    snapshot = FolderSnapshot(*fields)
    return snapshot._replace(states={path: State._make(state) for path, state in snapshot.states.items()})


def _tolerating_damage() -> contextlib.suppress:
    """A file that is missing or that we did not write counts as no checkpoint."""
    return contextlib.suppress(FileNotFoundError, ValueError, TypeError, AttributeError)


def _load(file: str) -> Any:
    with open(file, "rb") as opened:
        return json.load(opened)


def _save(file: str, value: object) -> None:
    if value is None:
        remove(file)
        return
    make_private(os.path.dirname(file))
    with replacing(file) as opened:
        opened.write(json.dumps(value, separators=(",", ":"), check_circular=False).encode())
