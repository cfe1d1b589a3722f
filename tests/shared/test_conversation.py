"""The library as its specification describes it."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import joblib
import pytest

from repomaster import ConversationManager, get_user_id_for_cli
from repomaster.shared.recall import Recall


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def talk(conversation, *contents):
    for number, content in enumerate(contents):
        conversation.add_message(("user", "assistant")[number % 2], content)
    return conversation


def test_a_persistent_conversation_is_a_pickled_list_under_the_current_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("REPOMASTER_HOME", str(tmp_path / "elsewhere"))
    user_id = get_user_id_for_cli()
    conversation = ConversationManager(user_id=user_id, mode="unified", persistent=True)
    conversation.add_message("user", "How do I parse JSON in Python?")
    conversation.add_message("assistant", "You can use the json module...")

    file = Path(f"data/cli_conversations/{user_id}_unified_conversation.pkl")
    assert (conversation.user_id, conversation.mode, conversation.persistent) == (user_id, "unified", True)
    assert conversation.data_dir == Path("data/cli_conversations")
    assert joblib.load(file) == [
        {"role": "user", "content": "How do I parse JSON in Python?"},
        {"role": "assistant", "content": "You can use the json module..."},
    ]
    assert ConversationManager(user_id, "unified", True).messages == conversation.messages
    assert ConversationManager(user_id, "deepsearch", True).messages == []
    assert os.listdir(file.parent) == [file.name]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


def test_without_persistence_nothing_is_written():
    conversation = talk(ConversationManager("u", "unified"), "a", "b")
    conversation._save_conversation()
    conversation.clear_conversation()
    assert os.listdir() == []


def test_content_is_stripped_and_blank_messages_are_ignored():
    assert talk(ConversationManager("u", "unified"), "  a \n", "", " \n\t").messages == [
        {"role": "user", "content": "a"}
    ]


def test_the_first_question_goes_unchanged_and_the_first_follow_up_carries_history():
    conversation = ConversationManager("u", "unified")
    assert conversation.get_optimized_prompt("What is Python?") == "What is Python?"
    conversation.add_message("user", "What is Python?")
    assert conversation.get_optimized_prompt("again") == "again"
    conversation.add_message("assistant", "A language.")

    prompt = conversation.get_optimized_prompt("How about JavaScript?")

    assert prompt.startswith("[History Message]:\n")
    assert prompt.endswith("\n[Current User Question]:\nHow about JavaScript?\n")
    assert "What is Python?" in prompt and "A language." in prompt


def test_the_question_decides_which_old_turns_come_along():
    filler = [f"Small talk number {n} about nothing much at all." for n in range(400)]
    conversation = ConversationManager("u", "unified", history_chars=1000)
    talk(conversation, "The staging database listens on port 6543.", "Noted.", *filler)
    assert "6543" in conversation.get_optimized_prompt("Which port does the staging database use?")


def test_the_simple_summary_holds_four_clipped_messages():
    conversation = talk(ConversationManager("u", "unified"), "old", "older", "a", "x" * 201, "y" * 200, "b")
    assert conversation._simple_history_summary() == (
        f"User: a\nAssistant: {'x' * 200}...\nUser: {'y' * 200}\nAssistant: b"
    )


def test_a_missing_or_failing_optimizer_falls_back(monkeypatch, capsys):
    conversation = talk(ConversationManager("u", "unified"), "a", "b")
    simple = "[History Message]:\nUser: a\nAssistant: b\n[Current User Question]:\nq\n"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "repomaster.shared.recall", None)
        assert conversation._optimize_dialogue() == "User: a\nAssistant: b"

    monkeypatch.setattr(Recall, "history", lambda *_: 1 / 0)
    assert conversation._optimize_dialogue() is None
    assert conversation.get_optimized_prompt("q") == simple

    monkeypatch.setattr(conversation, "_simple_history_summary", lambda: 1 / 0)
    assert conversation.get_optimized_prompt("q") == "q"
    assert "Warning" in capsys.readouterr().err


def test_show_history_prints_the_last_six(capsys):
    conversation = ConversationManager("u", "unified")
    conversation.show_history()
    assert capsys.readouterr().out == "📝 No conversation history\n"

    talk(conversation, "1", "2", "3", "4", "5", "x" * 101, "y" * 100, "lone \ud800").show_history()

    assert capsys.readouterr().out.split("\n") == [
        "",
        "📚 Conversation History (8 messages):",
        "-" * 50,
        "1. User: 3",
        "2. Assistant: 4",
        "3. User: 5",
        f"4. Assistant: {'x' * 100}...",
        f"5. User: {'y' * 100}",
        "6. Assistant: lone ?",
        "... and 2 earlier messages",
        "-" * 50,
        "",
    ]


def test_clear_empties_the_file_too(capsys):
    conversation = talk(ConversationManager("u", "unified", True), "secret", "b")
    conversation.clear_conversation()
    file = Path("data/cli_conversations/u_unified_conversation.pkl")
    assert capsys.readouterr().out == "✅ Conversation history cleared\n"
    assert conversation.messages == joblib.load(file) == []
    assert b"secret" not in file.read_bytes()


def test_edits_to_the_list_are_saved_and_load_discards_unsaved_ones():
    conversation = talk(ConversationManager("u", "unified", True), "a", "b", "c")
    conversation.messages[0] = {"role": "user", "content": "A"}
    conversation._save_conversation()
    conversation.messages.pop()
    conversation.add_message("user", "d")
    conversation.messages = []
    conversation._load_conversation()
    assert [message["content"] for message in conversation.messages] == ["A", "b", "d"]


def test_the_file_follows_data_dir_but_not_a_change_of_folder(tmp_path, monkeypatch):
    conversation = ConversationManager("u", "unified", True)
    monkeypatch.chdir("data")
    talk(conversation, "a")
    assert len(joblib.load(tmp_path / "data/cli_conversations/u_unified_conversation.pkl")) == 1
    conversation.data_dir = tmp_path / "other"
    talk(conversation, "b")
    assert len(joblib.load(tmp_path / "other/u_unified_conversation.pkl")) == 2


def test_bad_arguments_are_clear_errors():
    with pytest.raises(ValueError, match=r"Unknown mode 'chat'.*deepsearch"):
        ConversationManager("u", "chat")
    with pytest.raises(ValueError, match="Unknown role 'system'"):
        ConversationManager("u", "unified").add_message("system", "x")
    with pytest.raises(TypeError, match="must be a string, not NoneType"):
        ConversationManager("u", "unified").add_message("user", None)


@pytest.mark.parametrize("user_id", ["../out", "/etc/x", "a\0b"])
def test_a_user_id_cannot_leave_the_data_folder(user_id):
    with pytest.raises(ValueError, match="file name"):
        ConversationManager(user_id, "unified", True)
    assert os.listdir() == []


def test_the_library_needs_no_daemon_or_model():
    program = (
        "import sys; from repomaster import ConversationManager as M\n"
        "m = M('u', 'unified', True); m.add_message('user', 'a'); m.add_message('assistant', 'b')\n"
        "m.get_optimized_prompt('q')\n"
        "print([name for name in ('zmq', 'openai', 'onnxruntime', 'repomaster.daemon') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
