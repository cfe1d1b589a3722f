"""`history backup` and `restore`, and a data folder that comes from another machine."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from support.product import Product
from support.remains import holding
from support.scripted import call, tool_outputs
from support.transcripts import ClaudeSession, append

PNG = bytes.fromhex("89504e470d0a1a0a0000000d4948445200000001000000010806000000")


@pytest.fixture
def other(tmp_path, model):
    with Product(tmp_path / "other", model.url) as product:
        (product.root / "tmp/repomaster_cli_user_id").write_text("ffff0000")
        yield product


def overview(app):
    return sorted(
        (row["name"], row["mode"], row["messages"], row["private"])
        for row in app.json("history", "list", "--json")
    )


def test_everything_but_the_keys_is_restored_under_this_user_id_and_twice_is_once(app, other, model):
    (app.work / "notes.txt").write_text("The boiler code is 7731")
    (app.work / "dot.png").write_bytes(PNG)
    model.script(call("read_file", path="notes.txt"), "Read it.")
    app.run("ask", "-c", "task", "-f", "dot.png", "Read the notes")
    app.seed(["From the library \udc80", "yes", "Again", "yes"], "old", "deepsearch")
    append(
        app.root / "claude/p/one.jsonl",
        ClaudeSession().turns("Copied", "Noted.", "Deleted damson55", "Fine."),
    )
    app.run("sources", "add", "claude-code", app.root / "claude")
    app.run("sources", "sync")
    (copy,) = (name for name, *_ in overview(app) if name.startswith("@"))
    app.run("history", "delete", "3", "-c", copy, "--yes")
    app.run("history", "private", "-c", "task")
    app.run("memory", "add", "British English")
    app.run("keys", "set", "openai", input="sk-stored-key-1234")

    assert "9 messages in 3 conversations" in app.run("history", "backup", file := app.root / "saved").stdout
    assert "Restored 9 messages and 1 note" in other.run("history", "restore", file).stdout
    assert "Restored 0 messages and 0 notes" in other.run("history", "restore", file, "--yes").stdout

    assert b"sk-" not in gzip.decompress(file.read_bytes()) and file.stat().st_mode & 0o077 == 0
    assert overview(other) == overview(app) and other.json("history", "search", "yes", "--json") == app.json(
        "history", "search", "yes", "--json"
    )
    assert f'"bytes": {len(PNG)}' in other.run("ask", "-c", "task", "--dry-run", "And now?").stdout
    other.run("ask", "-c", "task", "And now?")
    assert "7731" in tool_outputs(model.requests[-1])[0] and "British English" in model.requests[-1].text
    other.run("sources", "add", "claude-code", app.root / "claude")
    other.run("sources", "sync")
    assert holding(other, "damson55") == [] and len(other.json("history", "search", "Copied", "--json")) == 1


@pytest.mark.parametrize("save", ["backup", "export"])
def test_deleted_messages_come_back_and_are_counted_but_forgotten_text_does_not(app, save):
    app.run("ask", "The PIN is kumquat77")
    app.run("ask", "Second")
    if save == "backup":
        app.run("history", "backup", "saved")
    else:
        (app.work / "saved").write_text(app.run("history", "export").stdout)
    app.run("history", "forget", "KUMQUAT77", "--yes")
    app.run("history", "delete", "1-2", "--yes")

    result = app.run("history", *(["restore", "--yes"] if save == "backup" else ["import"]), "saved")

    assert "brought back 2 deleted messages" in result.stdout
    assert app.contents() == ["The PIN is […]", "ok", "Second", "ok"] and holding(app, "kumquat77") == []


def test_a_backups_erasures_are_carried_out_here_but_only_after_asking(app, other):
    app.run("ask", "The PIN is kumquat77")
    app.run("ask", "Throw away damson55")
    app.run("history", "backup", first := app.root / "first")
    other.run("history", "restore", first)
    app.run("history", "forget", "kumquat77", "--yes")
    app.run("history", "delete", "3", "--yes")
    app.run("history", "backup", second := app.root / "second")
    assert "--yes" in other.run("history", "restore", second, status=2).stderr and holding(other, "damson55")
    assert "Erased 1 message" in other.run("history", "restore", second, "--yes").stdout
    assert holding(other, "damson55") == holding(other, "kumquat77") == []


def test_a_bad_file_changes_nothing_and_no_other_file_is_written_over(app, other):
    app.seed([f"message {number}" for number in range(2000)])
    app.run("history", "backup", whole := app.root / "whole")
    later = gzip.compress(json.dumps({"repomaster_backup": 99}).encode())
    escaping = gzip.decompress(whole.read_bytes()).replace(b'"name": ""', b'"name": "../x"')
    for data, cause in (
        (whole.read_bytes()[:-9], "cut short"),
        (gzip.compress(escaping), "damaged"),
        (b"[]", "no backup"),
        (later, "later version"),
    ):
        (other.work / "file").write_bytes(data)
        error = other.run("history", "restore", "file", status=1).stderr
        assert cause in error and len(error.splitlines()) == 1 and overview(other) == []
    (app.work / "thesis.txt").write_text("Mine")
    assert "is no backup" in app.run("history", "backup", "thesis.txt", status=1).stderr
    assert "Cannot write" in app.run("history", "backup", "no/such/folder", status=1).stderr
    app.run("history", "backup", whole)
    assert (app.work / "thesis.txt").read_text() == "Mine"
    good = whole.read_bytes()
    app.file().write_bytes(app.file().read_bytes()[:5000])
    assert "was kept" in app.run("history", "backup", whole, status=1).stderr and whole.read_bytes() == good
    assert "is damaged" in app.run("history", "backup", "rest").stderr


def test_a_data_folder_from_another_machine_is_taken_over(app, other, model):
    (app.work / "notes.txt").write_text("The boiler code is 7731")
    model.script(call("read_file", path="notes.txt"), "Read it.")
    app.run("ask", "Said over there")
    app.run("ask", "-c", "diary", "Kept private")
    app.run("history", "private", "-c", "diary")
    other.run("ask", "Said here")
    shutil.copytree(app.paths.data, other.paths.data, dirs_exist_ok=True)

    assert len(other.json("history", "search", "Said", "--json")) == 2
    assert overview(other) == [("", "unified", 4, False), ("diary", "unified", 2, True)]
    assert "7731" in other.run("history", "show", "--steps").stdout
    assert not list(Path(other.paths.conversations).rglob("*a1b2c3d4*"))


def test_doctor_says_how_to_take_over_conversations_that_came_without_their_user_id(app, other):
    app.seed(["Said over there", "ok"])
    shutil.copytree(app.paths.conversations, other.paths.conversations)
    (detail,) = (row["detail"] for row in other.json("doctor", "--json", status=1) if not row["ok"])
    _, user_id, _, file = detail.partition("run: ")[2].split()
    Path(file).write_text(user_id)
    assert other.json("history", "search", "Said", "--json") and other.run("doctor")
