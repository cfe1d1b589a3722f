import os
import subprocess
import sys

import pytest

from repomaster.cmd.attachments import compose, reader
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import MAX_MESSAGE_BYTES
from repomaster.shared.report import Silent


class Notices(Silent):
    def __init__(self):
        self.lines = []

    def notice(self, text):
        self.lines.append(text)


@pytest.fixture
def notices():
    return Notices()


@pytest.fixture
def ask(tmp_path, monkeypatch, notices):
    monkeypatch.chdir(tmp_path)

    def run(*words, stdin=b"", files=(), use_stdin=True):
        (tmp_path / "stdin").write_bytes(stdin)
        with open(tmp_path / "stdin") as file:
            monkeypatch.setattr(sys, "stdin", file)
            return compose(words, files, use_stdin, notices)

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
    assert ask("q", stdin="\ufeffone\r\ncafé\r".encode()) == ask("q", stdin="one\ncafé\n".encode())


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


def test_an_unreadable_file_is_named(ask):
    with pytest.raises(UsageError, match=r"gone\.py: No such file"):
        ask("q", files=["gone.py"])


def test_each_source_that_is_not_utf_8_gets_one_warning_that_names_it(ask, tmp_path, notices):
    (tmp_path / "menu.txt").write_bytes("tarif réduit, 5 € l\u2019entrée\n".encode("cp1252"))
    (tmp_path / "fine.txt").write_text("A \ufffd that was saved as UTF-8")
    ask(os.fsdecode(b"caf\xe9"), files=["menu.txt", "fine.txt"], stdin=b"d\xe9j\xe0 vu")
    named = [line.partition(" is not UTF-8")[0] for line in notices.lines]
    assert named == ["Warning: menu.txt", "Warning: Standard input", "Warning: the question"]


def test_an_empty_file_gets_a_warning(ask, tmp_path, notices):
    (tmp_path / "export.csv").touch()
    ask("q", files=["export.csv"])
    assert notices.lines == ["Warning: export.csv is empty."]


def test_text_that_only_begins_like_an_image_is_text(ask):
    assert ask(stdin=b"GIF89a is an old format") == "GIF89a is an old format"


def test_images_have_limits(ask, tmp_path):
    (tmp_path / "huge.jpg").write_bytes(b"\xff\xd8\xff" + bytes(10 * 2**20))
    with pytest.raises(UsageError, match=r"huge\.jpg is larger than 10 MiB"):
        ask("q", files=["huge.jpg"])
    for number in range(21):
        (tmp_path / f"{number}.jpg").write_bytes(b"\xff\xd8\xff\0")
    with pytest.raises(UsageError, match="20 images at most"):
        ask("q", files=[f"{number}.jpg" for number in range(21)])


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
    monkeypatch.setattr(reader, "_NOTICE_AFTER_SECONDS", 0.01)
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
