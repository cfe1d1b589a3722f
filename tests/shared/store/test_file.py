import contextlib
import os
import pickle
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from repomaster import ConversationManager
from repomaster.shared.store import set_aside_files
from repomaster.shared.store.opcodes import encode_append


def manager(folder):
    return ConversationManager("u", "unified", True, data_dir=folder)


def contents(messages):
    return [message["content"] for message in messages]


def filled(folder, *texts):
    conversation = manager(folder)
    for text in texts:
        conversation.add_message("user", text)
    return conversation


@pytest.fixture
def file(tmp_path):
    return tmp_path / "u_unified_conversation.pkl"


@contextlib.contextmanager
def disk_full_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_append_changes_one_byte_of_what_was_there(tmp_path, file):
    joblib.dump([{"role": "user", "content": f"m{n}"} for n in range(3000)], file)
    before, inode = file.read_bytes(), file.stat().st_ino
    filled(tmp_path, "new")
    assert file.read_bytes().startswith(before[:-1]) and file.stat().st_ino == inode
    assert joblib.load(file) == pickle.loads(file.read_bytes())
    assert contents(joblib.load(file))[-2:] == ["m2999", "new"]


def test_a_crash_at_any_byte_of_an_append_loses_nothing(tmp_path, file, capsys):
    filled(tmp_path, "one", "two")
    before = file.read_bytes()
    record = encode_append([{"role": "user", "content": "torn é" * 50}])
    tails = [record[:length] for length in range(len(record) + 1)] + [bytes(len(record))]
    for tail in tails:
        file.write_bytes(before + tail)
        assert contents(joblib.load(file)) == ["one", "two"]
        filled(tmp_path, "three")
        assert contents(joblib.load(file)) == ["one", "two", "three"]
        assert b"torn" not in file.read_bytes()
    assert not set_aside_files(file) and not capsys.readouterr().err


def test_a_file_cut_at_any_byte_keeps_every_whole_message(tmp_path, file, capsys):
    joblib.dump([{"role": "user", "content": "<one>"}, {"role": "assistant", "content": "<two>"}], file)
    filled(tmp_path, "<three>", "<four>")
    whole = file.read_bytes()
    for length in range(1, len(whole)):
        file.write_bytes(whole[:length])
        os.utime(file, (0, 0))  # a file that was written just now is given time to be finished
        readable = [
            text for text in ("<one>", "<two>", "<three>", "<four>") if text.encode() in whole[:length][:-2]
        ]
        filled(tmp_path, "new")
        (aside,) = set_aside_files(file)
        assert set(contents(joblib.load(file))) >= {*readable, "new"}
        assert aside.read_bytes() == whole[:length]
        assert aside.name in capsys.readouterr().err
        aside.unlink()


@pytest.mark.parametrize("at", [0, 20, 5000])
def test_messages_beyond_a_damaged_spot_are_salvaged_with_their_roles(tmp_path, file, at):
    history = [{"role": ("user", "assistant")[n % 2], "content": f"message number {n}"} for n in range(1000)]
    joblib.dump(history, file)
    data = file.read_bytes()
    file.write_bytes(data[:at] + b"\xff" * 6 + data[at + 6 :])
    recovered = manager(tmp_path).messages
    assert len([message for message in history if message in recovered]) >= 998


def test_a_stray_stop_hides_no_history(tmp_path, file):
    filled(tmp_path, "one", "two", "three")
    file.write_bytes(file.read_bytes().replace(b"a(}", b"a.}", 1))
    assert contents(filled(tmp_path, "four").messages) == ["one", "two", "three", "four"]


def test_damage_under_a_running_manager_loses_nothing_that_it_knew(tmp_path, file):
    conversation = filled(tmp_path, "one", "two")
    file.write_bytes(b"garbage")
    conversation.add_message("user", "three")
    assert contents(joblib.load(file)) == ["one", "two", "three"]


def test_an_empty_file_is_an_empty_history(tmp_path, file):
    file.touch()
    filled(tmp_path, "one")
    assert contents(joblib.load(file)) == ["one"]


def test_a_file_that_cannot_be_opened_is_not_overwritten(tmp_path, file, capsys):
    file.symlink_to(file.name)
    assert contents(filled(tmp_path, "one").messages) == ["one"]
    assert file.is_symlink()
    assert "Failed to load" in (warnings := capsys.readouterr().err) and "Failed to save" in warnings


def test_a_full_disk_warns_and_the_next_save_catches_up(tmp_path, file, capsys):
    conversation = filled(tmp_path, "one")
    with disk_full_at(file.stat().st_size + 10):
        conversation.add_message("user", "two")
        conversation._save_conversation()
    assert capsys.readouterr().err.count("Failed to save") == 2
    assert contents(joblib.load(file)) == ["one"] and list(tmp_path.iterdir()) == [file]

    filled(tmp_path, "from another process")
    conversation.add_message("user", "three")
    assert contents(joblib.load(file)) == ["one", "from another process", "two", "three"]


@pytest.mark.parametrize("room", [0, 1, 4])
def test_a_clear_needs_no_room_on_the_disk(tmp_path, file, capsys, room):
    conversation = filled(tmp_path, "one", "two")
    with disk_full_at(room):
        conversation.clear_conversation()
    assert b"one" not in file.read_bytes() and manager(tmp_path).messages == []
    conversation.add_message("user", "three")
    assert contents(joblib.load(file)) == ["three"] and not capsys.readouterr().err


def test_saving_an_edited_list_keeps_what_others_did(tmp_path, file):
    mine, theirs = filled(tmp_path, "a", "b", "c"), manager(tmp_path)
    del theirs.messages[0]
    theirs.add_message("user", "d")
    mine.messages.pop()
    mine._save_conversation()
    assert contents(joblib.load(file)) == ["b", "d"]


def test_surrogates_nul_and_string_subclasses_survive(tmp_path, file):
    class Special(str):
        pass

    odd = "a\0b \ud83d\ude00 \udcff"
    filled(tmp_path, odd, odd).add_message(Special("user"), Special("x"))
    manager(tmp_path)._save_conversation()
    assert contents(manager(tmp_path).messages) == contents(joblib.load(file)) == [odd, odd, "x"]


def test_processes_write_at_once_while_joblib_reads(tmp_path, file):
    program = (
        "import sys; from repomaster import ConversationManager as M\n"
        "m = M('u', 'unified', True, data_dir=sys.argv[1])\n"
        "for n in range(100):\n"
        "    m.add_message('user', f'{sys.argv[2]} {n}')\n"
        "    if n % 25 == 0: m._save_conversation()\n"
    )
    filled(tmp_path, "first")
    writers = [subprocess.Popen([sys.executable, "-c", program, tmp_path, name]) for name in "abcd"]
    while any(writer.poll() is None for writer in writers):
        assert joblib.load(file)[0]["content"] == "first"
    stored = contents(joblib.load(file))
    for name in "abcd":
        assert [text for text in stored if text.startswith(name)] == [f"{name} {n}" for n in range(100)]


class TwoManagersAgainstAList(RuleBasedStateMachine):
    who = st.integers(0, 1)
    text = st.text("ab\0\ud800é", min_size=1, max_size=3) | st.just("x" * 300)

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.file = self.folder / "u_unified_conversation.pkl"
        self.managers = [filled(self.folder, "first"), manager(self.folder)]
        self.expected = ["first"]

    @rule(who=who, text=text)
    def add(self, who, text):
        self.managers[who].add_message("user", text)
        self.expected.append(text)
        assert contents(self.managers[who].messages) == self.expected

    @rule(who=who)
    def clear(self, who):
        self.managers[who].clear_conversation()
        self.expected = []

    @rule(who=who)
    def save_whole(self, who):
        self.managers[who]._save_conversation()

    @rule(who=who)
    def reopen(self, who):
        self.managers[who] = manager(self.folder)
        assert contents(self.managers[who].messages) == self.expected

    @rule(who=who, text=text, length=st.integers(0, 400))
    def crash_in_an_append(self, who, text, length):
        self.managers[who]._save_conversation()
        with self.file.open("ab") as file:
            file.write(encode_append([{"role": "user", "content": text}])[:length])
        self.reopen(who)

    @invariant()
    def joblib_reads_the_list(self):
        assert contents(joblib.load(self.file)) == self.expected
        assert not set_aside_files(self.file)

    def teardown(self):
        shutil.rmtree(self.folder)


TestTwoManagersAgainstAList = TwoManagersAgainstAList.TestCase
TestTwoManagersAgainstAList.settings = settings(max_examples=40, stateful_step_count=25)


def test_files_of_the_original_and_of_the_first_release_open_whole(tmp_path, file):
    """These bytes never change: users have files like them."""
    original = (
        b"\x80\x04\x95K\x00\x00\x00\x00\x00\x00\x00]\x94(}\x94(\x8c\x04role\x94\x8c\x04user\x94\x8c\x07content\x94"
        b"\x8c\x05caf\xc3\xa9\x94u}\x94(h\x02\x8c\tassistant\x94h\x04\x8c\x0bGood choice\x94ue."
    )
    appended = b"(}(\x8c\x04role\x8c\x04user\x8c\x07content\x8c\x02hi\x8c\x04time\x8c\n2026-12-25ue."
    for data in (original, original[:-1] + appended):
        file.write_bytes(data)
        assert manager(tmp_path).messages == pickle.loads(data)
        assert file.read_bytes() == data
