"""Following Gemini CLI, pi, Copilot CLI and Cursor in their usual places."""

import contextlib
import json
from pathlib import Path

import pytest

from repomaster.shared.protocol.sources import SyncSources
from repomaster.shared.work import edits_of, line_hash, steps_of
from support.more_transcripts import CopilotSession, CursorDatabase, GeminiSession, PiSession, contents
from support.transcripts import append, lines

PLACES = {
    "gemini": (GeminiSession, ".gemini/tmp/ledger/chats/session-{}.jsonl"),
    "pi": (PiSession, ".pi/agent/sessions/--ledger--/0_{}.jsonl"),
    "copilot": (CopilotSession, ".copilot/session-state/{}/events.jsonl"),
}


def copies(app):
    """By session."""
    stored = (app.stored(folder.name) for folder in Path(app.paths.conversations).glob("@*"))
    return {messages[0]["session"]: messages for messages in stored if messages}


def check_story(messages, interjection, can_refuse):
    assert contents(messages) == [
        "Fix the queue",
        "Looking.",
        interjection,
        "It works.",
        "Thanks",
        "Welcome.",
    ]
    steps = [
        (step.command or step.path, step.outcome, step.errors) for each in messages for step in steps_of(each)
    ]
    refused = [("rm -r ledger", "refused", [])] * can_refuse
    assert steps == [("make", "failed", ["error: no queue"]), *refused, ("queue.py", "ok", [])]
    assert edits_of(messages[3]) == {"queue.py": [line_hash("b = 2")]}
    assert {each["cwd"] for each in messages if each["role"] == "user"} == {"/home/dev/ledger"}
    assert {each["title"] for each in messages if "title" in each} == {"Queue repair"}
    assert not any(
        word in json.dumps(messages) for word in ("INJECTED", "REASONING", "RECALLED", "TOOL OUTPUT")
    )


@pytest.mark.parametrize("kind", PLACES)
def test_a_session_is_copied_as_it_grows_and_neither_an_import_nor_a_fork_repeats_it(app, kind):
    make, place = PLACES[kind]
    path, fork = (Path(app.env["HOME"], place.format(name)) for name in ("one", "two"))
    append(path.parents[1] / ".project_root", b"/home/dev/ledger")
    append(path.parent / "workspace.yaml", b"name: Queue repair\n")
    app.run("sources", "add", kind)
    data = lines(make().work())
    for start in range(0, len(data), 300):  # mostly within a line
        append(path, data[start : start + 300])
        (source,) = app.request(SyncSources())["sources"]
    assert not source["skipped"] and not source["problems"]
    check_story(copies(app)["one"], "~Keep the ledger", can_refuse=kind != "pi")

    elsewhere = app.work / "one.jsonl"
    elsewhere.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))
    app.run("history", "import", str(elsewhere))
    second = make("two")
    append(fork, [*second.work(), second.ask("And now?")])
    assert app.request(SyncSources())["added"] == 1
    assert contents(copies(app)["two"]) == ["And now?"]
    assert len(app.json("history", "search", "Welcome", "--json")) == 1


def test_cursors_open_database_is_followed_and_a_reply_waits_until_it_is_written(app):
    path = Path(app.env["HOME"], ".config/Cursor/User/globalStorage/state.vscdb")
    with contextlib.closing(CursorDatabase(path)) as db:
        bubbles = db.work()
        db.chat("one", [*bubbles[:-1], db.say("Wel")], status="generating", name="Queue repair")
        app.run("sources", "add", "cursor")
        app.request(SyncSources())
        assert contents(copies(app)["one"])[-1] == "Thanks"

        db.chat("one", bubbles, name="Queue repair", createdAt=1)
        db.chat("two", [*bubbles, db.ask("And now?")], createdAt=2)
        before = path.read_bytes()
        (source,) = app.request(SyncSources())["sources"]
        assert not source["skipped"] and not source["problems"] and path.read_bytes() == before
    check_story(copies(app)["one"], "~> And the ledger?\nKeep", can_refuse=True)
    assert contents(copies(app)["two"]) == ["And now?"]
