"""The file among links, copies that are under way, and forks."""

import os
import subprocess
import sys
import threading

import joblib
import pytest

from repomaster import ConversationManager
from repomaster.shared.store import read_messages

HISTORY = [{"role": "user", "content": f"message {n}"} for n in range(500)]


def manager(folder):
    return ConversationManager("u", "unified", True, data_dir=folder)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "u_unified_conversation.pkl"


@pytest.fixture
def backup(tmp_path_factory):
    joblib.dump(HISTORY, path := tmp_path_factory.mktemp("synced") / "backup.pkl")
    return path


def test_every_write_goes_through_a_symbolic_link(tmp_path, file, backup):
    file.symlink_to(os.path.relpath(backup, tmp_path))
    conversation = manager(tmp_path)
    del conversation.messages[1:]
    conversation.add_message("user", "new")
    assert [message["content"] for message in joblib.load(backup)] == ["message 0", "new"]
    conversation.clear_conversation()
    assert file.is_symlink() and joblib.load(backup) == []


def test_a_hard_link_that_keeps_the_messages_is_mentioned(tmp_path, file, backup, capsys):
    file.hardlink_to(backup)
    manager(tmp_path).clear_conversation()
    assert "hard links" in capsys.readouterr().err


def test_reading_a_damaged_file_changes_nothing_and_warns_each_time(tmp_path, file, backup, capsys):
    file.write_bytes(half := backup.read_bytes()[:5000])
    conversation = manager(tmp_path)
    conversation.show_history()
    assert 100 < len(conversation.messages) < 500 and read_messages(file) == conversation.messages
    assert file.read_bytes() == half and list(tmp_path.iterdir()) == [file]
    assert capsys.readouterr().err.count("Warning") == 2


@pytest.mark.parametrize("copied", [0, 5000])
def test_a_write_waits_for_a_copy_to_finish(tmp_path, file, backup, copied):
    with file.open("wb", buffering=0) as copy:
        copy.write(backup.read_bytes()[:copied])
        os.utime(file, (0, 0))  # stalled for long
        writer = threading.Thread(target=manager(tmp_path).add_message, args=("user", "new"))
        writer.start()
        writer.join(0.2)
        copy.write(backup.read_bytes()[copied:])
    writer.join()
    assert joblib.load(file) == [*HISTORY, {"role": "user", "content": "new"}]
    assert list(tmp_path.iterdir()) == [file]


def test_a_copy_that_outlasts_the_wait_costs_no_message(tmp_path, file, backup, capsys, monkeypatch):
    monkeypatch.setattr("repomaster.shared.store.file._COPY_SECONDS", 0)
    with file.open("wb", buffering=0) as copy:
        copy.write(backup.read_bytes()[:5000])
        (conversation := manager(tmp_path)).add_message("user", "held")
        assert "still writing" in capsys.readouterr().err
        copy.write(backup.read_bytes()[5000:])
    conversation.add_message("user", "later")
    assert joblib.load(file) == [*HISTORY, *({"role": "user", "content": text} for text in ("held", "later"))]


FORKING = """
import multiprocessing, sys, threading
from repomaster import ConversationManager

conversation = ConversationManager("u", "unified", True, data_dir=sys.argv[1])
stop = threading.Event()

def write():
    while not stop.is_set():
        conversation.add_message("user", f"thread {len(conversation.messages)}")

def in_child(text):
    conversation.add_message("user", text)

(thread := threading.Thread(target=write)).start()
for round in range(5):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.map(in_child, [f"child {round} {n}" for n in range(3)])
stop.set()
thread.join()
assert "joblib" not in sys.modules
"""


def test_a_forked_child_holds_no_lock_of_its_parent_and_repeats_no_message(tmp_path, file):
    subprocess.run(["timeout", "60", sys.executable, "-c", FORKING, tmp_path], check=True)
    stored = [message["content"] for message in joblib.load(file)]
    assert len(stored) == len(set(stored)) and sum(text.startswith("child") for text in stored) == 15
