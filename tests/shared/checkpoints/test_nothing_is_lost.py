"""Whatever turns, the user and the machine do, undo takes nothing that the user made out of the folder.

REPOMASTER_TEST_UNDO_EXAMPLES makes it run longer; with `-s` it prints what it tried.
"""

import collections
import contextlib
import gzip
import itertools
import os
import re
import shutil
import tempfile
import time

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from repomaster.shared.checkpoints import review, states
from repomaster.shared.errors import RepoMasterError
from support.checkpoints import (
    ADDRESS,
    Project,
    die,
    forked,
    from_write_number,
    limit_files,
    listing,
    no_room,
)

EXAMPLES = int(os.environ.get("REPOMASTER_TEST_UNDO_EXAMPLES", 10))
HUGE = 20_000
PATHS = st.sampled_from(["a", "b", "d", "d/a", "d/b", "out", "out/a", "a.log", ".env"])
WRITE = st.tuples(st.just("write"), PATHS, st.sampled_from([0, 0, 40, 6_000, HUGE]))
OPERATION = st.one_of(
    WRITE,
    st.tuples(st.sampled_from(["mv", "mv", "cp", "gzip"]), PATHS, PATHS),
    st.tuples(st.just("rm"), PATHS, st.none()),
)
OPERATIONS = st.lists(OPERATION, min_size=1, max_size=3)
USER_OPERATIONS = st.lists(st.one_of(WRITE, OPERATION), min_size=1, max_size=2)
FAULTS = st.one_of(
    st.none(),
    st.tuples(st.sampled_from([die, no_room]), st.integers(0, 12)),
    st.tuples(st.just(limit_files), st.sampled_from([0, 5_000])),
)
UNDOS = st.lists(st.tuples(FAULTS, st.sampled_from([False, False, True])), max_size=2)
TRIED = collections.Counter()


def marks(path):
    """Each text that the user wrote has a mark of its own, which is found in compressed files too."""
    if path.is_dir():
        return set().union(*map(marks, path.iterdir()))
    data = path.read_bytes()
    while data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    return set(re.findall(rb"<user \d+>", data))


class Work(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = os.path.realpath(tempfile.mkdtemp())
        self.project = Project(self.root)
        self.work = self.project.work
        self.numbers = itertools.count()
        self.given_up = set()  # by the user, who overwrote or deleted a file that held it
        self.deleted_by_turns = set()

    def teardown(self):
        TRIED["examples"] += 1
        shutil.rmtree(self.root)

    def do(self, operations, who):
        for verb, name, other in operations:
            path = self.work / name
            target = path if verb in ("write", "rm") else self.work / other
            if verb != "write" and not path.exists():
                continue
            if target.exists():
                (self.given_up if who == "user" else self.deleted_by_turns).update(marks(target))
            with contextlib.suppress(OSError):  # such as a file in a folder's place
                target.parent.mkdir(exist_ok=True)
                if verb == "write":
                    path.write_bytes(f"<{who} {next(self.numbers)}>".encode() + b"." * other)
                elif verb == "rm":
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                elif verb == "mv":
                    path.rename(target)
                elif verb == "cp":
                    target.write_bytes(path.read_bytes())
                elif path != target:
                    target.write_bytes(gzip.compress(path.read_bytes()))
                    path.unlink()

    def command(self, recorder, operations, named):
        words = [f"{verb} {name} {other}" for verb, name, other in operations]
        recorder.before_command([str(self.work)], "; ".join(words) if named else "./script")
        self.do(operations, "turn")

    @initialize(files=st.lists(WRITE, max_size=4))
    def start(self, files):
        (self.work / ".gitignore").write_text("out/\n*.log\n")
        sizes = {"a": HUGE, "d/a": 40, "out/a": 40, "a.log": 40, ".env": 0}
        self.do([*(("write", name, size) for name, size in sizes.items()), *files], "user")

    @rule(operations=USER_OPERATIONS)
    def user_works(self, operations):
        self.do(operations, "user")

    @rule(
        first=OPERATIONS,
        user=st.one_of(st.just([]), USER_OPERATIONS),
        second=OPERATIONS,
        named=st.booleans(),
        server=st.booleans(),
        undos=UNDOS,
    )
    def turn_acts_while_the_user_works(self, first, user, second, named, server, undos):
        TRIED["turns"] += 1
        with contextlib.closing(self.project.recorder()) as recorder:
            self.command(recorder, first, named)
            recorder.after()
            if server:
                recorder.before_command([str(self.work)], background=True)
                recorder.after(still_running=True)
            self.do(user, "user")
            self.command(recorder, second, named)
            recorder.after(still_running=server)
        self.undo_several(undos)

    @rule(operations=OPERATIONS, moved_in=PATHS, undos=UNDOS)
    def turn_is_killed_and_the_user_moves_a_folder_in(self, operations, moved_in, undos):
        TRIED["killed turns"] += 1
        (outside := self.work.with_name(f"outside-{next(self.numbers)}")).mkdir()
        (outside / "a").write_text(f"<user {next(self.numbers)}>")
        recorder = self.project.recorder(turn := f"killed-{next(self.numbers)}")
        self.deleted_by_turns |= marks(self.work)  # the child cannot report which

        def act():
            self.command(recorder, operations, named=True)
            os.utime(self.project.store.turn(ADDRESS, turn).pending_file)  # a last heartbeat
            die()

        assert forked(act)
        time.sleep(0.06)
        with contextlib.suppress(OSError):
            outside.rename(self.work / moved_in)
        self.undo_several(undos)

    @rule(first=OPERATIONS, second=OPERATIONS, number=st.integers(0, 20), undos=UNDOS)
    def disk_fills_during_a_turn(self, first, second, number, undos):
        TRIED["turns on a filling disk"] += 1
        recorder = self.project.recorder()
        self.deleted_by_turns |= marks(self.work)

        def act():
            from_write_number(number, no_room)
            with contextlib.closing(recorder), contextlib.suppress(RepoMasterError):
                for operations in (first, second):
                    self.command(recorder, operations, named=True)
                    recorder.after()

        assert not forked(act)
        time.sleep(0.06)
        self.undo_several(undos)

    @rule(undos=UNDOS)
    def undo_several(self, undos):
        for fault, then_redo in undos:
            self.undo(fault, then_redo)

    def undo(self, fault, then_redo):
        if not (turn := self.project.last()):
            return
        before, mine = listing(self.work), marks(self.work) - self.given_up
        if fault:
            TRIED[f"undos with {fault[0].__name__}"] += 1
            forked(lambda: self.undo_with(*fault))
            if fault[0] is limit_files:
                assert mine <= marks(self.work)
        if (last := self.project.last()) and last.record.turn == turn.record.turn:
            result = self.project.undo()
            assert not result.failures
            TRIED["files spared as last forms"] += len(result.plan.last_forms)
        TRIED["undos"] += 1
        TRIED["undos that changed the folder"] += listing(self.work) != before
        assert mine <= marks(self.work)
        assert not list(self.work.rglob(".undo-*"))
        if then_redo:
            self.redo()

    def undo_with(self, fault, number):
        fault(number) if fault is limit_files else from_write_number(number, fault)
        with contextlib.suppress(OSError):
            self.project.undo()

    @rule()
    def redo(self):
        if review.to_redo(self.project.turns()):
            TRIED["redos"] += 1
            mine = marks(self.work) - self.given_up - self.deleted_by_turns
            assert not self.project.redo().failures
            assert mine <= marks(self.work)


def test_undo_takes_nothing_of_the_users_away(monkeypatch):
    monkeypatch.setattr(states, "MAX_FILE_BYTES", HUGE)
    run_state_machine_as_test(
        Work, settings=settings(max_examples=EXAMPLES, stateful_step_count=12, phases=[Phase.generate])
    )
    print(dict(TRIED))
    assert TRIED["undos that changed the folder"] and TRIED["files spared as last forms"]
