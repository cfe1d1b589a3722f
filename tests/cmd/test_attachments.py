import os
import subprocess
import sys

import pytest

from repomaster.cmd import attachments
from repomaster.cmd.attachments import compose
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import MAX_MESSAGE_BYTES
from repomaster.shared.report import Silent


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, stdin=b"", files=(), use_stdin=True):
        (tmp_path / "stdin").write_bytes(stdin)
        with open(tmp_path / "stdin") as file:
            monkeypatch.setattr(sys, "stdin", file)
            return compose(words, files, use_stdin, Silent())

    return run


def test_words_alone_or_stdin_alone_are_the_question(ask):
    assert ask("what", "is", "this?", stdin=b" \n") == "what is this?"
    assert ask(stdin=b"  indented\nquestion\n") == "  indented\nquestion"
    assert ask("-", stdin=b"question", use_stdin=False) == "question"
    assert ask("question", stdin=b"ignored", use_stdin=False) == "question"


def test_attachments_follow_the_question_in_fences_that_they_cannot_close(ask, tmp_path):
    (tmp_path / "a.md").write_text("```\ncode\n```\n")
    message = ask("review", stdin=b"+line\n", files=["a.md", "a.md", "-"])
    assert message == "review\n\n```\n+line\n```\n\nFile a.md:\n````\n```\ncode\n```\n````"


def test_a_bom_and_crlf_make_no_difference(ask):
    assert ask("q", stdin="\ufeffone\r\ncafé\r\n".encode()) == ask("q", stdin="one\ncafé\n".encode())


def test_a_stray_latin_1_byte_is_no_failure(ask):
    assert ask(stdin=b"caf\xe9 au lait") == "caf\ufffd au lait"
    assert ask(os.fsdecode(b"caf\xe9")) == "caf?"


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0", bytes(range(128, 256)), "text".encode("utf-16")])
def test_binary_input_is_refused_by_name(ask, tmp_path, data):
    (tmp_path / "logo.png").write_bytes(data)
    with pytest.raises(UsageError, match=r"^logo\.png is binary"):
        ask("q", files=["logo.png"])
    with pytest.raises(UsageError, match=r"^Standard input is binary"):
        ask("q", stdin=data)


@pytest.mark.parametrize(("path", "cause"), [("gone.py", "gone.py: No such file"), (".", "is a folder")])
def test_an_unreadable_file_is_named(ask, path, cause):
    with pytest.raises(UsageError, match=cause):
        ask("q", files=[path])


def test_nothing_at_all_is_a_usage_error(ask):
    with pytest.raises(UsageError, match="no question"):
        ask(" ", stdin=b"\n")


def test_an_endless_producer_is_refused(monkeypatch):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as producer:
        monkeypatch.setattr(sys, "stdin", producer.stdout)
        with pytest.raises(UsageError, match="larger than 16 MiB"):
            compose(["q"], [], True, Silent())


def test_the_limit_is_on_the_whole_message(ask, tmp_path):
    half = b"x" * (MAX_MESSAGE_BYTES // 2)
    (tmp_path / "half").write_bytes(half)
    with pytest.raises(UsageError, match="with its attachments is larger"):
        ask("q", stdin=half, files=["half"])


def test_a_silent_producer_is_announced_and_waited_for(monkeypatch):
    reading, writing = os.pipe()
    notices = []

    class Producer(Silent):
        def notice(self, text):
            notices.append(text)
            os.write(writing, b"\xa9 late")
            os.close(writing)

    os.write(writing, b"caf\xc3")
    monkeypatch.setattr(attachments, "_PATIENCE", 0.01)
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert compose([], [], True, Producer()) == "café late"
    assert notices == ["Waiting for stdin; pass --no-stdin to ask without it."]


def test_a_terminal_or_a_closed_stdin_is_not_read(monkeypatch):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(b"typed\n\x04")
        for stream in (stdin, None):
            monkeypatch.setattr(sys, "stdin", stream)
            assert compose(["q"], [], True, Silent()) == "q"
