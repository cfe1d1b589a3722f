"""Stores that released versions wrote open whole.

Each archive in tests/stores is the home that one version made, with commands run in
/home/dev/ledger. They never change: users have stores like them.
"""

import json
import shutil
import tarfile
import time
from pathlib import Path

import joblib
import pytest

from repomaster.shared.naming import derived_name
from repomaster.shared.projects import conversation_name
from support.projects import CALCULATOR, make_repository
from support.remains import holding
from support.scripted import tool_outputs

STORES = Path(__file__).parents[1] / "stores"
FOLDER, PROJECT = "/home/dev/ledger", "ledger-62a85e"
TOKEN = "tok_9f8e7d6c5b4a39281706f5e4d3c2b1a0ZYXW"
SIZES = {"": 2, PROJECT: 2, "review": 2, "shopping": 4, "long": 82, "typed": 2}


def unpack(app, number):
    with tarfile.open(STORES / f"format-{number}.tar.gz") as archive:
        archive.extractall(app.home, filter="data")


@pytest.mark.parametrize("number", [1, 2])
def test_every_conversation_reads_as_joblib_reads_it_and_no_file_changes(app, number):
    unpack(app, number)
    files = {path: path.read_bytes() for path in app.home.rglob("*.pkl")}

    rows = app.json("history", "list", "--json")

    assert {row["name"]: row["messages"] for row in rows} == SIZES | (
        {"unfinished": 2} if number == 2 else {}
    )
    assert {Path(row["file"]) for row in rows} == set(files)
    for row in rows:
        messages = joblib.load(row["file"])
        assert [message["role"] for message in messages] == ["user", "assistant"] * (len(messages) // 2)
        assert (
            app.json("history", "export", "-c", row["name"] or "(default)", "--mode", row["mode"]) == messages
        )
    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize("number", [1, 2])
def test_what_it_holds_is_recalled_and_can_be_forgotten(app, model, number):
    unpack(app, number)
    assert len(holding(app, "plum4417")) >= 3 and holding(app, TOKEN[:30])
    app.configure("history_chars = 2000\n")
    app.run("history", "reindex", "-c", "long")
    app.run("ask", "-c", "long", "What is the gate code?")
    assert "plum4417" in model.requests[0].text

    for text in ("plum4417", TOKEN):
        app.run("history", "forget", text, "--yes")
        assert holding(app, text[:8]) == []


def test_format_1_keeps_its_lines_of_actions_and_goes_on(app, model):
    unpack(app, 1)
    before = app.stored(PROJECT)
    actions = before[1]["content"].splitlines()[-1]
    assert actions.startswith("[Actions: ran `echo") and actions.endswith("; edited calc.py]")
    assert actions in app.run("history", "show", "--steps", "-c", PROJECT).stdout

    app.run("ask", "-c", PROJECT, "And now?")
    app.run("retry", "-c", "shopping")

    assert actions in model.requests[0].text and app.stored(PROJECT)[:2] == before
    assert app.contents("shopping")[2:] == ["And second?", "ok"]


def test_a_project_finds_the_conversation_that_format_1_named_after_its_path(app):
    assert derived_name("ledger", FOLDER) == PROJECT
    root = str(make_repository(app.root / "ledger"))
    assert conversation_name(root, app.paths) == derived_name("ledger", root)


def test_format_2_keeps_its_journals_notes_and_private_marks(app, model):
    unpack(app, 2)
    calls = app.json("history", "show", "--steps", "--json", "-c", PROJECT)[1]["calls"]
    assert [(each["tool"], each["status"]) for each in calls] == [("run_command", "ok"), ("edit_file", "ok")]
    assert [row["name"] for row in app.json("history", "list", "--json") if row["private"]] == ["shopping"]

    app.run("resume", "--here", "-c", "unfinished")

    (request,) = model.requests
    assert "first step" in tool_outputs(request)[0] and "British English" in request.text
    assert "uses tabs" in request.text and app.contents("unfinished") == ["Take two steps", "ok"]


def test_a_checkpoint_of_format_2_is_undone(app):
    unpack(app, 2)
    # As if it were of today and of this test's folder: checkpoints expire.
    (file,) = app.home.rglob("record.json")
    turn, _, *rest = json.loads(file.read_text().replace(FOLDER, str(app.work)))
    file.write_text(json.dumps([turn, time.time(), *rest]))
    (app.work / "calc.py").write_text(CALCULATOR["calc.py"].replace("a - b", "a + b"))

    assert "+    return a + b" in app.run("diff", "-c", PROJECT).stdout
    app.run("undo", "-c", PROJECT, "--yes")

    assert (app.work / "calc.py").read_text() == CALCULATOR["calc.py"]


@pytest.mark.parametrize("form", ["data folder", "backup", "segments"])
def test_format_3_keeps_its_steps_notes_and_marks(app, form):
    """Its key was made for this archive alone."""
    unpack(app, 3)
    if form != "data folder":
        shutil.rmtree(app.paths.data)
    if form == "backup":
        app.run("history", "restore", app.home / "history.backup")
    elif form == "segments":
        app.run("sync", "join", app.home / "place", input=(app.home / "place.key").read_text())
    app.run("sources", "add", "claude-code", app.home / "claude")
    app.run("sources", "sync")
    app.run("history", "import", "-", "-c", "again", input='[{"role": "user", "content": "damson55"}]')

    rows = app.json("history", "list", "--json")
    assert sorted((row["messages"], row["private"]) for row in rows) == [
        (1, False),
        (2, False),
        (3, False),
        (4, True),
    ]
    calls = app.json("history", "show", "--steps", "--json", "-c", PROJECT)[1]["calls"]
    assert [(each["tool"], each["status"]) for each in calls] == [("run_command", "ok"), ("edit_file", "ok")]
    assert "British English" in app.run("memory", "list").stdout
    assert holding(app, "damson55") == [] and holding(app, "medlar34") == ["claude/p/one.jsonl"]
