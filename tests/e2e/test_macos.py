"""`ask`, `chat` and `history` under a simulation of macOS. None of this has run on a Mac."""

from pathlib import Path

import pytest

from support.environment import BIN, need
from support.product import Product
from support.projects import make_repository
from support.scripted import call, tool_outputs
from support.terminal import Chat, Terminal

SIMULATION = Path(__file__).parents[1] / "support/macos"


@pytest.fixture
def mac(tmp_path, model):
    """Without bubblewrap or systemd, and with a temp folder behind a link, as /var is there."""
    (tmp_path / "private").mkdir()
    (tmp_path / "var").symlink_to("private")
    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "sh", "bash", "cat"):
        (programs / name).symlink_to(need(name))
    with Product(tmp_path / "var", model.url, PYTHONPATH=str(SIMULATION), PATH=f"{BIN}:{programs}") as app:
        make_repository(app.work)
        yield app


def test_a_question_is_answered_and_flushed_to_the_drive(mac):
    assert mac.run("ask", "one", input="piped").stdout == "ok\n"
    (record := mac.root / "user/full-syncs").unlink()
    mac.run("ask", "two")
    (row,) = mac.json("history", "list", "--json")
    assert record.read_text().count(row["file"]) >= 2  # the question and the answer
    assert mac.json("daemon", "status", "--json")["pid"] == mac.pid
    assert "stopped" in mac.run("daemon", "stop").stdout


def test_a_task_in_chat_searches_edits_and_runs_and_is_undone(mac, model):
    model.script(
        call("search_code", query="add"),
        call("edit_file", path="calc.py", old="a - b", new="a + b"),
        call("run_command", command="cat calc.py"),
        "Mended.",
    )
    with Terminal([mac.executable, "chat"], mac.env, mac.work) as terminal:
        chat = Chat(terminal)
        chat.type("mend it\r")
        for times in (1, 2):
            terminal.see("Allow?", times)
            terminal.type("y\r")
        terminal.see("Mended.")
        chat.leave()
    found, _, printed = tool_outputs(model.requests[-1])
    assert "calc.py" in found and "return a + b" in printed
    mac.run("undo", "--yes")
    assert "a - b" in (mac.work / "calc.py").read_text()


def test_the_history_commands_work_on_a_damaged_file_too(mac):
    mac.seed(["my secret", "b", "c"], "a")
    mac.file("a").write_bytes(mac.file("a").read_bytes()[:-1])
    mac.run("history", "forget", "secret", "--yes")
    mac.run("history", "rename", "b", "-c", "a")
    mac.run("history", "delete", "2", "-c", "b", "--yes")
    mac.run("history", "import", "-", "-c", "c", input=mac.run("history", "export", "-c", "b").stdout)
    mac.run("history", "reindex", "-c", "c")
    mac.run("history", "clear", "-c", "b", "--yes")
    assert [match["content"] for match in mac.json("history", "search", "my", "--json")] == ["my […]"]
