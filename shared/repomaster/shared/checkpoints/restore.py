"""Taking one turn's changes back, without losing anything that was done since."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from repomaster.shared.checkpoints import states
from repomaster.shared.checkpoints.objects import blob_id
from repomaster.shared.checkpoints.records import Record, Store
from repomaster.shared.checkpoints.review import Turn, stored_blobs, why_unavailable
from repomaster.shared.checkpoints.scan import CACHES
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.states import State, look_at, same
from repomaster.shared.disk import remove
from repomaster.shared.paths import make_private

CHANGED_SINCE = "changed since"
CHANGED_MEANWHILE = "you edited it during the turn, so it goes back only to your version"
NOT_EMPTY = "holds other files"
NO_FOLDER = "its folder is gone"


class Plan(NamedTuple):
    steps: list[Change]  # parents first
    conflicts: dict[str, str]  # each of these is by path, with the reason
    unrestorable: dict[str, str]


class Undoing(NamedTuple):
    plan: Plan  # as it was carried out
    failures: dict[str, str]
    kept_in: str  # empty when nothing was overwritten
    originals_in: str  # the files in conflict, as they were before the turn; empty when there are none


def plan_undo(store: Store, record: Record) -> Plan:
    stored = stored_blobs(store, record)
    plan = Plan([], {}, {})
    for path, chain in sorted(record.changes.items()):
        _, before, after = change = chain[-1]
        try:
            now = _current(change)
        except OSError as error:
            plan.conflicts[path] = error.strerror or states.UNREADABLE
            continue
        if same(now, before):
            continue
        if after and after.content == states.LATER:
            plan.conflicts[path] = states.LATER
        elif reason := why_unavailable(before, stored) or _why_irremovable(change):
            plan.unrestorable[path] = reason
        elif not same(now, after):
            plan.conflicts[path] = CHANGED_SINCE
        else:
            plan.steps.append(change)
            if len(chain) > 1:
                plan.conflicts[path] = CHANGED_MEANWHILE
    return plan


def undo(store: Store, turn: Turn) -> Undoing:
    """Hold the store's lock. After a failure the turn stays for one more try, which skips what is done."""
    plan = plan_undo(store, turn.record)
    kept_in = f"{turn.folder.path}/kept-{len(turn.folder.kept_folders()) + 1}"
    restorer = _Restorer(store, turn.record, plan, kept_in)
    restorer.run()
    restorer.save_originals(originals_in := f"{kept_in}-before")
    retry = restorer.failures and not turn.record.undo_failed
    turn.folder.write_record(turn.record._replace(undo_failed=True) if retry else None)

    # A new folder that stays for the sake of a file that is named anyway is no conflict of its own.
    named = (*plan.conflicts, *plan.unrestorable, *restorer.failures)
    explained = {parent for path in named for parent in parents(path)}
    conflicts = {
        path: reason
        for path, reason in plan.conflicts.items()
        if reason != NOT_EMPTY or path not in explained or turn.record.changes[path][0].before
    }
    done = Plan(restorer.remaining(), conflicts, plan.unrestorable)
    kept_in, originals_in = (each if os.path.isdir(each) else "" for each in (kept_in, originals_in))
    return Undoing(done, restorer.failures, kept_in, originals_in)


def _current(change: Change) -> State | None:
    now = look_at(change.path)
    compared = any(side and side.is_copied for side in (change.before, change.after))
    if now and compared and not states.obstacle(now):
        return now._replace(content=blob_id(states.read_content(change.path, now)))
    return now


def _why_irremovable(change: Change) -> str:
    """What we never copy is left alone, unless it took the place of a file that we have."""
    after = change.after
    if after is None or after.is_copied or after.content == states.FOLDER:
        return ""
    return after.content if after.is_folder or not (change.before and change.before.is_copied) else ""


class _Restorer:
    def __init__(self, store: Store, record: Record, plan: Plan, kept_in: str) -> None:
        self._store = store
        self._record = record
        self._plan = plan
        self._kept_in = kept_in
        self._skipped: set[str] = set()
        self.failures: dict[str, str] = {}

    def remaining(self) -> list[Change]:
        return [step for step in self._plan.steps if step.path not in self._skipped]

    def run(self) -> None:
        for path, _, after in self.remaining():
            if after and after.is_folder and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                with self._attempt(path):
                    os.chmod(path, stat.S_IMODE(after.mode) | stat.S_IRWXU)
        for step in reversed(self.remaining()):
            with self._attempt(step.path):
                self._clear(step)
        for path, before, after in self.remaining():
            if before and before.is_folder and not (after and after.is_folder) and self._has_folder(path):
                with self._attempt(path):
                    os.mkdir(path, 0o700)
        self._write_files()
        for path, before, _ in reversed(self.remaining()):
            if before and before.is_folder:
                with self._attempt(path):
                    os.chmod(path, stat.S_IMODE(before.mode))

    def save_originals(self, folder: str) -> None:
        """The record goes with the undo, and may hold the only copy of what a file in conflict once was."""
        befores = {path: self._record.changes[path][0].before for path in self._plan.conflicts}
        files = {path: each for path, each in befores.items() if each and stat.S_ISREG(each.mode)}
        for path, state, data in self._contents(files):
            # A resumed turn can have seen a file where it later saw a folder.
            with contextlib.suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                _write(self._place_in(folder, path), state.mode, data)

    def _clear(self, step: Change) -> None:
        """A file that another will replace stays until then, so that the path is never empty."""
        path, before, after = step
        if after is None or (after.is_folder and before and before.is_folder):
            return
        if after.is_folder:
            names = os.listdir(path)
            if CACHES.issuperset(names):
                for name in names:
                    shutil.rmtree(f"{path}/{name}")
            os.rmdir(path)
            return
        if after.content != states.SPECIAL:
            shutil.copy2(path, self._place_in(self._kept_in, path), follow_symlinks=False)
        if before is None or before.is_folder:
            os.unlink(path)

    def _place_in(self, copies: str, path: str) -> str:
        folder = self._record.folder_of(path)
        inside = os.path.relpath(path, folder) if len(self._record.folders) == 1 else path.lstrip("/")
        make_private(os.path.dirname(target := f"{copies}/{inside}"))
        return target

    def _write_files(self) -> None:
        files = {
            path: before
            for path, before, _ in self.remaining()
            if before and before.is_copied and self._has_folder(path)
        }
        unread = set(files)
        for path, state, data in self._contents(files):
            unread.remove(path)
            with self._attempt(path):
                _write(path, state.mode, data)
        self._skipped |= unread
        self.failures |= dict.fromkeys(unread, "its copy is damaged")

    def _contents(self, files: Mapping[str, State]) -> Iterator[tuple[str, State, bytes]]:
        """Of those that have a copy."""
        paths: dict[str, list[str]] = {}
        for path, state in files.items():
            if state.is_copied:
                paths.setdefault(state.content, []).append(path)
        for blob, data in self._store.objects.read(paths):
            yield from ((path, files[path], data) for path in paths[blob])

    def _has_folder(self, path: str) -> bool:
        """Nothing is written through a link that has taken a folder's place."""
        parent = os.path.dirname(path)
        if os.path.isdir(parent) and os.path.realpath(parent) == parent:
            return True
        self._skipped.add(path)
        self._plan.conflicts[path] = NO_FOLDER
        return False

    @contextlib.contextmanager
    def _attempt(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._skipped.add(path)
            if error.errno == errno.ENOTEMPTY:
                self._plan.conflicts[path] = NOT_EMPTY
            else:
                self.failures[path] = error.strerror or str(error)


def _write(path: str, mode: int, data: bytes) -> None:
    """The file gets the present time, so that build tools see that it changed."""
    folder = os.path.dirname(path)
    draft = f"{folder}/.undo-{os.urandom(6).hex()}"
    owner = os.lstat(path if os.path.lexists(path) else folder)
    try:
        if stat.S_ISLNK(mode):
            os.symlink(os.fsdecode(data), draft)
        else:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
        with contextlib.suppress(OSError):  # only root can give a file to its former owner
            os.chown(draft, owner.st_uid, owner.st_gid, follow_symlinks=False)
        if not stat.S_ISLNK(mode):
            os.chmod(draft, stat.S_IMODE(mode))
        os.replace(draft, path)
    finally:
        remove(draft)
