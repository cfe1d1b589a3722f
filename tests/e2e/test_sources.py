import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from repomaster.shared.naming import stored_addresses
from repomaster.shared.protocol.sources import SyncSources
from support.product import is_alive, wait_for
from support.transcripts import ClaudeSession, CodexSession, OpencodeDatabase, append, github_token


@pytest.fixture
def transcript(app):
    return Path(app.env["HOME"], ".claude/projects/-home-dev-ledger/session.jsonl")


def copies(app):
    return [each.name for each in stored_addresses(app.paths.conversations) if each.name.startswith("@")]


def follow(app, transcript, records):
    """Returns the name of the copy."""
    append(transcript, records)
    app.run("sources", "add", "claude-code")
    app.request(SyncSources())
    (name,) = copies(app)
    return name


def bytes_kept(app):
    return b"".join(path.read_bytes() for path in app.home.rglob("*") if path.is_file())


def test_nothing_is_read_before_add_and_a_copy_outlives_its_source(app, transcript):
    session = ClaudeSession()
    said = [session.ask(f"Deploy with {github_token()}"), *session.use("Bash", command="make deploy")]
    append(transcript, [*said, session.say("Staging is on port 6543."), {"type": "hologram"}])
    before = transcript.read_bytes(), transcript.stat().st_mtime_ns
    assert "No sources" in app.run("sources", "sync").stdout and not copies(app)

    added = app.run("sources", "add", "claude-code").stdout
    assert "Found 1 transcript" in added and "provider" in added
    synced = app.run("sources", "sync").stdout
    assert "2 messages copied into 1 conversation" in synced and "records of unknown type: 1" in synced
    assert app.json("sources", "sync", "--json")["added"] == 0
    assert (transcript.read_bytes(), transcript.stat().st_mtime_ns) == before

    transcript.unlink()
    app.run("sources", "sync")
    app.run("sources", "remove", "claude-code")
    question, answer = app.json("history", "export", "-c", *copies(app))
    assert (question["content"], question["time"]) == ("Deploy with [masked]", "2026-03-02T09:00:01.000Z")
    assert (answer["content"], answer["actions"]) == (
        "Staging is on port 6543.",
        "ran `make deploy` (exit 0)",
    )
    assert github_token().encode() not in bytes_kept(app) and b"TOOL OUTPUT" not in bytes_kept(app)
    assert app.json("sources", "list", "--json") == []


def test_a_new_daemon_copies_new_turns_unasked(app, transcript):
    session = ClaudeSession()
    name = follow(app, transcript, session.turns("a", "b"))
    app.run("daemon", "restart")
    append(transcript, session.turns("c", "d"))
    wait_for(lambda: app.contents(name) == list("abcd"))


def test_a_copy_is_continued_and_renamed_while_its_source_grows(app, model, transcript):
    session = ClaudeSession()
    name = follow(app, transcript, session.turns("Which port?", "6543"))
    app.run("ask", "-c", name, "Sure?")
    assert model.requests[0].text.endswith("Which port?\n6543\nSure?")
    app.run("history", "rename", "ports", "-c", name)
    append(transcript, session.turns("And live?", "5432"))
    app.request(SyncSources())
    app.run("ask", "-c", "ports", "Thanks")
    assert app.contents("ports") == [
        "Which port?",
        "6543",
        "Sure?",
        "ok",
        "And live?",
        "5432",
        "Thanks",
        "ok",
    ]
    assert not copies(app)


def test_what_was_erased_stays_out_although_the_source_has_it_and_grows(app, transcript):
    session = ClaudeSession()
    name = follow(app, transcript, session.turns("The locker is at quay Zanzibar", "Noted", "Kumquat?", "No"))
    app.run("history", "forget", "quay zanzibar", "--yes")
    app.run("history", "delete", "3", "-c", name, "--yes")
    app.run("sources", "remove", "claude-code")
    app.kill_daemon()
    transcript.write_bytes(b"\n" + transcript.read_bytes())  # so that it is read from its start
    follow(app, transcript, session.turns("Still Quay Zanzibar?", "Yes"))
    assert app.contents(name) == ["The locker is at […]", "Noted", "No", "Still […]?", "Yes"]
    assert not any(word in bytes_kept(app).lower() for word in (b"zanzibar", b"kumquat"))

    app.run("history", "clear", "-c", name, "--yes")
    transcript.write_bytes(b"\n" + transcript.read_bytes())
    follow(app, transcript, session.turns("Anew", "Yes"))
    assert app.contents(name) == ["Anew", "Yes"]


def test_a_locked_database_is_named_and_holds_up_no_other_source(app):
    home, session = Path(app.env["HOME"]), CodexSession()
    append(home / ".codex/sessions/2026/03/02/rollout-1.jsonl", session.begin() + session.ask("from codex"))
    database = OpencodeDatabase(home / ".local/share/opencode/opencode.db", journal="delete")
    database.add("one", "user", "from opencode")
    with database.connect() as writer:
        writer.execute("BEGIN EXCLUSIVE")
        for kind in ("opencode", "codex"):
            app.run("sources", "add", kind)
        assert f"{database.path}: database is locked" in app.run("sources", "sync", status=1).stderr
        assert [app.contents(name) for name in copies(app)] == [["from codex"]]
    app.run("sources", "sync")
    assert [app.contents(name) for name in copies(app)] == [["from codex"], ["from opencode"]]


@pytest.mark.parametrize("victim", ["daemon", "reader"])
def test_a_kill_during_a_sync_loses_and_repeats_nothing(app, transcript, victim):
    expected = [[f"question {number}", f"answer {number}"] for number in range(100, 250)]
    for number, texts in enumerate(expected):
        append(transcript.with_stem(str(number)), ClaudeSession().turns(*texts))
    app.run("sources", "add", "claude-code")
    with app.spawn("sources", "sync") as sync:
        wait_for(lambda: copies(app))
        (reader,) = (each for each in psutil.Process(app.pid).children() if "sources" in each.cmdline()[-1])
        os.kill(app.pid if victim == "daemon" else reader.pid, signal.SIGKILL)
        wait_for(lambda: not is_alive(reader.pid))
        assert len(copies(app)) < len(expected)
        sync.communicate()
    (source,) = app.json("sources", "sync", "--json")["sources"]
    assert sorted(map(app.contents, copies(app))) == expected
    assert (source["messages"], source["waiting"]) == (2 * len(expected), 0)


@pytest.mark.parametrize("first", ["import", "follow"])
def test_a_transcript_that_is_imported_and_followed_is_stored_once(app, transcript, first):
    session = ClaudeSession(sessionId="one")
    append(
        transcript, [session.ask(github_token()), *session.use("Edit", file_path="a.py"), session.say("Done")]
    )
    steps = [("history", "import", transcript), ("sources", "add", "claude-code"), ("sources", "sync")]
    for step in steps if first == "import" else [*steps[1:], steps[0]]:
        app.run(*step)
    append(transcript, session.turns("More"))
    app.run("sources", "sync")
    (address,) = stored_addresses(app.paths.conversations)
    assert app.contents(address.name) == ["[masked]", "Done", "More"]


def test_a_place_that_is_missing_or_not_followed_gets_one_line(app):
    for arguments, cause in [("add", "give the place"), ("remove", "is not followed")]:
        error = app.run("sources", arguments, "codex", status=1).stderr
        assert cause in error and len(error.splitlines()) == 1
    assert json.loads(app.run("sources", "list", "--json").stdout) == []


def test_a_copy_is_recalled_as_soon_as_sync_returns_unless_it_is_private(app, model, transcript):
    name = follow(
        app, transcript, ClaudeSession().turns("Move the staging database", "Staging uses port 6543.")
    )
    (hit, *_) = app.json("memory", "search", "staging port", "--json")
    assert (hit["conversation"], hit["time"][:10]) == (name, "2026-03-02")
    question = "Which port does the staging database use?"
    assert "6543" in app.run("ask", "--dry-run", question).stdout
    app.run("history", "private", "-c", name)
    assert "6543" not in app.run("ask", "--dry-run", question).stdout


def test_reindex_all_takes_every_conversation_and_no_name(app, transcript):
    follow(app, transcript, ClaudeSession().turns("a", "b"))
    app.seed(["c"], "other", "deepsearch")
    assert app.run("history", "reindex", "--all").stdout == "Indexed 3 messages.\n"
    app.run("history", "reindex", "--all", "-c", "other", status=2)
