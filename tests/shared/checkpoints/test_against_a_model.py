"""Turns, the user's edits, erasing and undo in any order, against a dict that stands for the folder."""

import os
import shutil
import stat
import tempfile

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from repomaster.shared.checkpoints import erasing
from support.checkpoints import ADDRESS, Project, listing

FOLDER = (stat.S_IFDIR | 0o755, None)
PATHS = st.sampled_from(["a", "b", "a/a", "a/b", "a/a/a", "b/a"])
FILES = st.tuples(
    st.sampled_from([stat.S_IFREG | mode for mode in (0o644, 0o600, 0o755)]),
    st.sampled_from([b"", b"1\n", b"2\n", b"1\r\n", b"\0\xff"]),
)
LINKS = st.tuples(st.just(stat.S_IFLNK | 0o777), st.sampled_from(["a", "b", "."]))
EDITS = st.lists(
    st.tuples(PATHS, st.one_of(FILES, LINKS, st.just(FOLDER), st.none())), min_size=1, max_size=3
)


class Folder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = os.path.realpath(tempfile.mkdtemp())
        self.project = Project(self.root)
        self.files = {}
        self.turns = {}  # by id, oldest first: by path, each run of changes as (before, after)
        self.last_id = 0
        self.patch = pytest.MonkeyPatch()

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.root)

    def put(self, name, value):
        """In the model and on disk."""
        if value == FOLDER == self.files.get(name):
            return
        if value and "/" in name:
            self.put(os.path.dirname(name), FOLDER)
        path, old = self.project.work / name, self.files.get(name)
        if old == FOLDER:
            shutil.rmtree(path)
        elif old and not (value and stat.S_ISREG(old[0]) and stat.S_ISREG(value[0])):
            path.unlink()
        self.files = {
            each: held for each, held in self.files.items() if not f"{each}/".startswith(f"{name}/")
        }
        if value is None:
            return
        self.files[name] = mode, content = value
        if stat.S_ISLNK(mode):
            path.symlink_to(content)
        else:
            path.mkdir() if value == FOLDER else path.write_bytes(content)
            path.chmod(stat.S_IMODE(mode))

    @initialize(edits=EDITS, reread=st.sampled_from([0, 1, 50]))
    def start(self, edits, reread):
        """The baseline is always fresh, lags behind, or is never written."""
        self.patch.setattr("repomaster.shared.checkpoints.recorder.MAX_REREAD_FILES", reread)
        self.user_edits(edits)

    @rule(edits=EDITS)
    def user_edits(self, edits):
        for name, value in edits:
            self.put(name, value)

    @rule(edits=EDITS, resumed=st.booleans(), by_command=st.booleans())
    def turn_acts(self, edits, resumed, by_command):
        self.last_id += not resumed
        recorder, before = self.project.recorder(str(self.last_id)), dict(self.files)
        name, value = edits[0]
        in_the_way = any(name.startswith(f"{each}/") and held != FOLDER for each, held in before.items())
        if by_command or in_the_way or before.get(name) == FOLDER:  # the edit tools refuse these
            recorder.before_command([str(self.project.work)])
            self.user_edits(edits)
        else:
            recorder.before_write(str(self.project.work), str(self.project.work / name))
            self.put(name, value)
        recorder.close()

        turn = self.turns.setdefault(self.last_id, {})
        for name in {*before, *self.files}:
            old, new, runs = before.get(name), self.files.get(name), turn.setdefault(name, [])
            if old != new and runs and runs[-1][1] == old:
                old = runs.pop()[0]
            if old != new:
                runs.append((old, new))
        if not any(turn.values()):
            del self.turns[self.last_id]

    @precondition(lambda self: self.turns)
    @rule()
    def undo(self):
        turn = self.turns.popitem()[1]
        changes = {name: runs[-1] for name, runs in turn.items() if runs}
        found = dict(self.files)
        untouched = sorted(name for name, (_, after) in changes.items() if found.get(name) == after)
        for name in reversed(untouched):
            if not any(each.startswith(f"{name}/") for each in self.files):
                self.files.pop(name, None)
        for name in untouched:
            has_folder = "/" not in name or self.files.get(os.path.dirname(name)) == FOLDER
            if changes[name][0] and name not in self.files and has_folder:
                self.files[name] = changes[name][0]

        result = self.project.undo()
        assert (result.failures, result.plan.unrestorable) == ({}, {}), result
        conflicts = self.project.relative(list(result.plan.conflicts))
        for name, (before, _) in changes.items():
            if self.files.get(name) != before:
                assert any(f"{each}/".startswith(f"{name}/") for each in conflicts)
        overwritten = {
            name: held for name, held in found.items() if held not in (FOLDER, self.files.get(name))
        }
        kept = listing(result.kept_in) if result.kept_in else {}
        assert overwritten.items() <= kept.items()
        for name, held in listing(result.originals_in).items() if result.originals_in else ():
            assert held[1] is None or (name in conflicts and held == turn[name][0][0])

    @precondition(lambda self: len(self.turns) > 1)
    @rule()
    def the_oldest_turn_is_erased(self):
        del self.turns[min(self.turns)]
        erasing.erase(self.project.store, ADDRESS, list(map(str, self.turns)))

    @invariant()
    def the_folder_is_as_the_model_says(self):
        assert listing(self.project.work) == self.files
        last = self.project.last()
        assert (last and int(last.record.turn)) == max(self.turns, default=None)
        assert not self.project.notices


TestFolder = Folder.TestCase
# Shrinking would take minutes, and 14 steps can be read as they are.
TestFolder.settings = settings(max_examples=20, stateful_step_count=14, phases=[Phase.generate])
