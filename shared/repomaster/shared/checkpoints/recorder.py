"""Follows one turn's actions. What changes between two of them is the user's doing, and is not recorded."""

import contextlib
import errno
import fcntl
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from repomaster.shared.checkpoints import erasing
from repomaster.shared.checkpoints import snapshot as snapshots
from repomaster.shared.checkpoints.attribution import Action, Others, after_a_kill, attributed, other_turns
from repomaster.shared.checkpoints.records import (
    UNDONE,
    Pending,
    Store,
    TurnFolder,
    extended,
    flocked,
    new_record,
)
from repomaster.shared.checkpoints.snapshot import FolderSnapshot, changes_between
from repomaster.shared.checkpoints.states import GIT, LATER, State
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.hidden import HiddenPaths, within
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private

_NO_ROOM = "There is no room for the checkpoint, so nothing was started; free some, or ask with --no-history."
_HEARTBEAT_SECONDS = 0.02
# Up to here, reading the files that differ from the baseline costs less than writing a new one.
MAX_REREAD_FILES, MAX_REREAD_BYTES = 50, 500_000


class Recorder:
    """Without an `address` it stores nothing, and only names the files.

    Once the disk is full, it lets no action begin. Its other failures go to `notice`.
    """

    def __init__(
        self, paths: Paths, address: Address | None, turn: str, notice: Callable[[str], None]
    ) -> None:
        self._paths = paths
        self._address = address
        self._notice = notice
        self._store = Store(paths)
        self._folder = self._store.turn(address, turn) if address else None
        self._record = (self._folder and self._folder.read_record()) or new_record(turn)
        self._watched: dict[tuple[str, str], FolderSnapshot] = {}
        self._uncopied: set[tuple[str, str]] = set()
        self._action = Action()
        self._in_background = self._lacks_room = False
        self._stopped = threading.Event()  # ends the heartbeat
        self._held: contextlib.ExitStack | None = None

    def before_command(
        self, folders: Sequence[str], command: str = "", background: bool = False, may_move_head: bool = True
    ) -> frozenset[str]:
        """Returns git's own folders in them, and the `.git` files that point to such.

        `command` is the one in the foreground, and `background` says whether any runs behind it.
        """
        real = {os.path.realpath(folder) for folder in folders if folder}
        outermost = [each for each in sorted(real) if not any(within(each, other) for other in real - {each})]
        action = Action(command=command, may_move_head=may_move_head)
        self._begin(action, [(folder, "") for folder in outermost], background)
        return frozenset(
            path
            for snapshot in self._watched.values()
            for path, state in snapshot.states.items()
            if state.content == GIT
        )

    def before_write(self, folder: str, path: str) -> None:
        self._begin(Action(file=path), [(folder, path)])

    def after(self, still_running: bool = False) -> None:
        """Record what changed. With `still_running`, a background command may go on to change more."""
        if not self._watched:
            return
        with self._storing():
            self._reload()
            for scope, before in list(self._watched.items()):
                self._record_changes(before, after := self._take(*scope))
                del self._watched[scope]
                if still_running and not after.file:
                    self._watched[scope] = after
            self._action, self._in_background = Action(), still_running
            self._save(record=True)

    def changed(self) -> tuple[list[str], list[str]]:
        """The files that the turn made or changed, and those that it deleted."""
        made: list[str] = []
        deleted: list[str] = []
        for path, chain in sorted(self._record.changes.items()) if self._record.phase != UNDONE else ():
            before, after = chain[0].before, chain[-1].after
            if chain[0].doubt == LATER:
                continue
            if _is_listed(after):
                made.append(path)
            elif _is_listed(before):
                deleted.append(path)
        return made, deleted

    def close(self) -> None:
        try:
            self.after()
        finally:
            if self._held:
                self._held.close()
                self._held = None
        if dropped := erasing.note_growth(self._store):
            cap = f"{erasing.MAX_TURN_BYTES / 1e6:g} MB"
            turns = "turn" if dropped == 1 else f"{dropped} turns"
            self._notice(f"Checkpoints are kept up to {cap}, so the oldest {turns} can no longer be undone.")

    def _begin(self, action: Action, scopes: Sequence[tuple[str, str]], background: bool = False) -> None:
        self.after(self._in_background)  # what has changed since the last action is not this one's
        self._action, self._in_background = action, self._in_background or background
        whole = [folder for folder, file in self._watched if not file]
        new = [
            (folder, file)
            for folder, file in scopes
            if not any(within(file or folder, each) for each in whole)
        ]
        if new:
            with self._storing():
                self._watched |= {scope: self._take(*scope) for scope in new}
                self._save(record=False)
        if self._lacks_room:
            self._notice(_NO_ROOM)
            raise RepoMasterError(_NO_ROOM)

    def _record_changes(self, before: FolderSnapshot, after: FolderSnapshot) -> None:
        changes = list(changes_between(before, after))
        head = after.head if self._action.may_move_head and after.head != before.head else ""
        others = Others({}, set(), are_acting=False)
        if self._folder and (changes or head) and not before.file:
            others = other_turns(self._store, self._folder, before)
        changes = attributed(changes, before.folder, self._action, self._in_background, others)
        self._record = extended(self._record, before, head, changes, self._action.named(before.folder))

    def _take(self, folder: str, file: str) -> FolderSnapshot:
        hidden = HiddenPaths(self._paths, [folder])
        if self._folder and (folder, file) not in self._uncopied:
            try:
                return checkpoint(self._store, folder, file, hidden)
            except (RepoMasterError, OSError) as error:
                what = f"the change to {file}" if file else f"what commands change in {folder}"
                self._failed(what, error)
                self._uncopied.add((folder, file))
        return snapshots.list_only(folder, file, hidden)

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._folder:
                with self._or_give_up():
                    stack.enter_context(self._store.in_use())
                    self._held = self._held or self._hold(self._folder)
            yield

    def _hold(self, folder: TurnFolder) -> contextlib.ExitStack:
        """Show other commands that this turn is running, and until when it ran if it is killed."""
        assert self._address
        make_private(conversation := self._store.conversation(self._address))
        with flocked(conversation, fcntl.LOCK_SH), contextlib.ExitStack() as stack:  # after an undo that runs
            settle_killed_turns(self._store, self._address)
            self._reload()
            make_private(folder.path)
            stack.callback(_remove_if_empty, folder.path)
            stack.enter_context(flocked(folder.path, fcntl.LOCK_SH))
            threading.Thread(target=_beat, args=(folder.pending_file, self._stopped), daemon=True).start()
            stack.callback(self._stopped.set)
            return stack.pop_all()

    def _reload(self) -> None:
        """`forget` or `undo` may have changed the record."""
        if self._folder:
            self._record = self._folder.read_record() or new_record(self._record.turn)

    def _save(self, record: bool) -> None:
        if self._folder:
            with self._or_give_up():
                if record:
                    self._folder.write_record(self._record)
                self._folder.write_pending(
                    Pending(self._record.turn, list(self._watched.values()), self._in_background)
                )

    @contextlib.contextmanager
    def _or_give_up(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._folder = None
            self._stopped.set()  # the action on record as pending is then settled as if killed now
            self._failed("the rest of this turn", error)

    def _failed(self, what: str, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            self._lacks_room = True
        elif not self._uncopied or not self._folder:
            self._notice(f"`repomaster undo` cannot take back {what}: {error}.")


def checkpoint(store: Store, folder: str, file: str, hidden: HiddenPaths) -> FolderSnapshot:
    """Hold the store's lock until a turn's files name the blobs."""
    if hidden.skips(folder):
        raise RepoMasterError("the folder may hold secrets")
    if file:
        return snapshots.take(folder, file, hidden, store.objects, lambda: None)[0]
    with ThreadPoolExecutor(1) as pool:  # the baseline is parsed while git lists the folder
        baseline = pool.submit(store.read_baseline, store.baseline_file(folder))
        snapshot, read = snapshots.take(folder, file, hidden, store.objects, baseline.result)
    if len(read) > MAX_REREAD_FILES or sum(state.size for state in read) > MAX_REREAD_BYTES:
        store.write_baseline(snapshot)
    return snapshot


def settle_killed_turns(store: Store, address: Address) -> None:
    """Finish the record of each action whose client was killed. Hold the store's lock."""
    for folder in store.turns(address):
        if os.path.exists(folder.pending_file):
            with contextlib.suppress(BlockingIOError), flocked(folder.path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                _settle(store, folder)


def _settle(store: Store, folder: TurnFolder) -> None:
    pending = folder.read_pending()
    if not pending.snapshots:
        return
    died = os.stat(folder.pending_file).st_mtime_ns + int(2 * _HEARTBEAT_SECONDS * 1e9)
    record = folder.read_record() or new_record(pending.turn)
    for before in pending.snapshots:
        if not os.path.isdir(before.folder):
            continue
        hidden = HiddenPaths(store.paths, [before.folder])
        try:
            after = checkpoint(store, before.folder, before.file, hidden)
        except RepoMasterError:
            after = snapshots.list_only(before.folder, before.file, hidden)
        others = other_turns(store, folder, before)._replace(are_acting=False)
        changes = list(changes_between(before, after))
        changes = attributed(changes, before.folder, Action(before.file), pending.in_background, others)
        # No time says who moved HEAD.
        record = extended(record, before, "", after_a_kill(changes, before, after, died))
    folder.write_record(record._replace(time=min(record.time, died / 1e9)))
    folder.write_pending(Pending())


def _beat(file: str, stopped: threading.Event) -> None:
    while not stopped.wait(_HEARTBEAT_SECONDS):
        with contextlib.suppress(OSError):  # there is no such file between actions
            os.utime(file)


def _is_listed(state: State | None) -> bool:
    return state is not None and (not state.is_folder or state.content == GIT)


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
