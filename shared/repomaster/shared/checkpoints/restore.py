"""Undo and redo on disk. Either can be cut short at any point, and then be run again or reversed.

All that needs room is written first, as drafts beside the files. New files are removed last, and only when
nothing has failed, so that a file which the turn moved is never missing from both places.
"""

import contextlib
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from repomaster.shared.checkpoints import states
from repomaster.shared.checkpoints.objects import Objects
from repomaster.shared.checkpoints.plan import DRAFT_PREFIX, Plan, is_real_folder, make_plan
from repomaster.shared.checkpoints.records import APPLIED, REDOING, UNDOING, UNDONE, Record, Store, appended
from repomaster.shared.checkpoints.review import RecordedTurn
from repomaster.shared.checkpoints.scan import CACHES
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.states import State, look_at
from repomaster.shared.disk import remove
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.hidden import within
from repomaster.shared.paths import make_private, private_file


class Restoring(NamedTuple):
    """An undo or a redo of one turn."""

    turn: RecordedTurn
    redo: bool = False
    force: bool = False  # take back doubtful changes too, and finish in spite of failures

    @property
    def record(self) -> Record:
        """The changes to take back. For a redo, they are those that undo made."""
        record = self.turn.record
        if self.redo:
            undone = (record.changes[path][-1] for path in record.reverted if path in record.changes)
            changes = {each.path: [each._replace(before=each.after, after=each.before)] for each in undone}
            return record._replace(changes=changes, heads={}, inputs={})
        if self.force:
            return record._replace(changes=_without_doubts(record))
        return record

    def plan(self, objects: Objects, failed: Collection[str] = ()) -> Plan:
        record = self.record._replace(phase=UNDOING) if failed else self.record
        return make_plan(objects, record, () if self.redo else self.turn.left_later, failed)


class Restored(NamedTuple):
    plan: Plan  # as it was carried out
    failures: dict[str, str]
    kept_in: str  # empty when nothing was overwritten
    originals_in: str  # the files in conflict, as they would have been restored; empty when there are none


def restore(store: Store, job: Restoring) -> Restored:
    """Hold the store's lock. After a failure the turn stays the next one, and another try skips what is done."""
    folder, record, plan = job.turn.folder, job.record, job.plan(store.objects)
    stored = job.turn.record if job.redo else record
    earlier = {*stored.reverted}

    def save(phase: str, reverted: set[str]) -> None:
        folder.write_record(stored._replace(phase=phase, reverted=sorted(reverted), restored_at=time.time()))

    save(REDOING if job.redo else UNDOING, earlier | plan.steps.keys())
    kept_in = f"{folder.path}/kept-{time.time_ns():x}"
    writer = _Writer(store.objects, record, kept_in)
    if record.phase in (UNDOING, REDOING):
        writer.remove_drafts_of_earlier_run()
    try:
        writer.prepare(list(plan.steps.values()))
        if writer.failures:
            plan = job.plan(store.objects, writer.failures)
        done = writer.commit(list(plan.steps.values()))
    finally:
        writer.remove_drafts()
    writer.save_originals(
        originals_in := f"{kept_in}-before", [*plan.conflicts, *(writer.failures if job.force else ())]
    )

    with writer.attempt(folder.record_file):
        if job.redo and (job.force or not writer.failures):
            # What did not come back is no longer among the turn's changes.
            missing = {*plan.conflicts, *plan.unrestorable, *plan.last_forms, *writer.failures}
            chains = {
                path: chain[:-1] if path in missing else chain for path, chain in stored.changes.items()
            }
            stored = stored._replace(changes={path: chain for path, chain in chains.items() if chain})
            save(APPLIED, set())
        elif job.force or not writer.failures:
            save(UNDONE, earlier | done)
    plan = plan._replace(steps={path: step for path, step in plan.steps.items() if path in done})
    kept_in, originals_in = (each if os.path.isdir(each) else "" for each in (kept_in, originals_in))
    return Restored(plan, writer.failures, kept_in, originals_in)


def _without_doubts(record: Record) -> dict[str, list[Change]]:
    changes = {}
    for path, chain in record.changes.items():
        joined: list[Change] = []
        for change in chain:
            joined = appended(joined, change._replace(doubt=""))
        if joined:
            changes[path] = joined
    return changes


class _Writer:
    def __init__(self, objects: Objects, record: Record, kept_in: str) -> None:
        self._objects = objects
        self._record = record
        self._kept_in = kept_in
        self._drafts: dict[str, str] = {}
        self.failures: dict[str, str] = {}

    def prepare(self, steps: Sequence[Change]) -> None:
        for path, before, now, *_ in steps:
            with self.attempt(path):
                if now and now.is_folder and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(path, stat.S_IMODE(now.mode) | stat.S_IRWXU)
                if before and before.is_copied:
                    folder = next(filter(is_real_folder, parents(path)))
                    self._drafts[path] = draft = f"{folder}/{self._draft_name(path)}"
                    self._write(draft, before, os.lstat(path if now else folder))

    def commit(self, steps: Sequence[Change]) -> set[str]:
        """Returns the paths that are done."""
        failed_before = len(self.failures)
        # A file that another will replace stays until then, so that the path is never empty.
        swapped = {s.path for s in steps if s.before and s.after and s.before.is_folder != s.after.is_folder}
        in_the_way = swapped | {step.path for step in steps if not swapped.isdisjoint(parents(step.path))}
        done: set[str] = set()

        def take(action: Callable[[Change], None], chosen: Sequence[Change], finishes: bool) -> None:
            for step in chosen:
                if step.path not in self.failures:
                    with self.attempt(step.path):
                        action(step)
                        if finishes or not step.before:
                            done.add(step.path)

        take(
            self._remove, [step for step in reversed(steps) if step.after and step.path in in_the_way], False
        )
        take(self._put, [step for step in steps if step.before], True)
        if len(self.failures) == failed_before:
            take(
                self._remove, [s for s in reversed(steps) if not s.before and s.path not in in_the_way], True
            )
        take(_set_mode, [step for step in reversed(steps) if step.before and step.before.is_folder], True)
        return done - self.failures.keys()

    def remove_drafts(self) -> None:
        for draft in self._drafts.values():
            with contextlib.suppress(OSError):
                os.unlink(draft)

    def remove_drafts_of_earlier_run(self) -> None:
        for path in self._record.changes:
            top = self._record.folder_of(path)
            for folder in (each for each in parents(path) if within(each, top)):
                with contextlib.suppress(OSError):
                    os.unlink(f"{folder}/{self._draft_name(path)}")

    def save_originals(self, folder: str, paths: Sequence[str]) -> None:
        """For the user to merge."""
        for path in paths:
            state = self._record.changes[path][0].before
            if state and stat.S_ISREG(state.mode) and self._objects.size(state.content):
                # A resumed turn can have seen a file where it later saw a folder.
                with self.attempt(path), contextlib.suppress(FileExistsError, NotADirectoryError):
                    self._write(self._place_in(folder, path), state)

    @contextlib.contextmanager
    def attempt(self, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, RepoMasterError) as error:
            self.failures[path] = getattr(error, "strerror", None) or str(error)

    def _remove(self, step: Change) -> None:
        assert step.after
        if not step.after.is_folder:
            self._keep(step.path, step.after)
            os.unlink(step.path)
            return
        if CACHES.issuperset(names := os.listdir(step.path)):
            for name in names:
                shutil.rmtree(f"{step.path}/{name}")
        os.rmdir(step.path)

    def _put(self, step: Change) -> None:
        path, before, now, *_ = step
        assert before
        if not is_real_folder(os.path.dirname(path)):
            raise RepoMasterError("its folder is missing")
        if not before.is_folder:
            self._keep(path, now if now and not now.is_folder else None)
            os.replace(self._drafts.get(path, ""), path)
        elif not (now and now.is_folder):
            os.mkdir(path, 0o700)

    def _keep(self, path: str, planned: State | None) -> None:
        """Set aside the file that is about to go, if it is still the one that the plan saw."""
        if not states.same(look_at(path), planned):
            raise RepoMasterError("it changed just now")
        if planned is None or states.obstacle(planned) == states.SPECIAL:
            return
        try:
            target = self._place_in(self._kept_in, path)
            try:
                os.link(path, target, follow_symlinks=False)  # which needs no room
            except OSError:
                shutil.copy2(path, target, follow_symlinks=False)
        except OSError:
            if not self._objects.size(planned.content):  # else redo can bring it back
                raise

    def _place_in(self, copies: str, path: str) -> str:
        folder = self._record.folder_of(path)
        inside = os.path.relpath(path, folder) if len(self._record.folders) == 1 else path.lstrip("/")
        make_private(os.path.dirname(target := f"{copies}/{inside}"))
        return target

    def _draft_name(self, path: str) -> str:
        inside = os.path.relpath(path, self._record.folder_of(path))
        return DRAFT_PREFIX + hashlib.sha256(os.fsencode(f"{self._record.turn} {inside}")).hexdigest()[:12]

    def _write(self, path: str, state: State, owner: os.stat_result | None = None) -> None:
        """The file gets the present time, so that build tools see that it changed."""
        if (data := self._objects.read(state.content)) is None:
            raise RepoMasterError("its copy is damaged")
        if stat.S_ISLNK(state.mode):
            os.symlink(os.fsdecode(data), path)
        else:
            with open(path, "xb", opener=private_file) as file:
                try:
                    file.write(data)
                    file.flush()
                except OSError:
                    remove(path)  # so that smaller files still find room
                    raise
        if owner:
            with contextlib.suppress(OSError):  # only root can give a file to its former owner
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
        if not stat.S_ISLNK(state.mode):
            os.chmod(path, stat.S_IMODE(state.mode))


def _set_mode(step: Change) -> None:
    assert step.before
    os.chmod(step.path, stat.S_IMODE(step.before.mode))
