"""Who may recall what, and the commands and tools around it."""

import json
import subprocess
from datetime import datetime, timedelta

import pytest

from repomaster.cmd import client
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.projects import project_id
from repomaster.shared.protocol.memory import MemorySearch, ReadConversation
from support.histories import chatter, exchange, prose
from support.product import USER_ID
from support.projects import make_repository
from support.scripted import call, say

QUESTION = "What is the vault code?"
NOTICE = "Recall now spans all your conversations"


def fact(code, **keys):
    return exchange(f"The vault code is {code}.", **keys)


def recalled(app, *options, **more):
    request = app.json("ask", "--dry-run", *options, QUESTION, **more)
    return {(each["conversation"], each["mode"]) for each in request["recalled"]}


def names(app, *options, **more):
    return {name for name, _ in recalled(app, *options, **more)}


def test_a_name_keeps_recall_to_itself_in_every_mode_unless_told_otherwise(app):
    app.seed(fact(1), "a")
    app.seed(fact(2), "b", "deepsearch")
    assert recalled(app) == {("a", "unified"), ("b", "deepsearch")}
    assert recalled(app, "-c", "b") == {("b", "deepsearch")}
    assert names(app, "-c", "new", "--recall", "all") == {"a", "b"}
    assert names(app, "-c", "b", "--recall", "conversation") == set()
    assert names(app, env={"REPOMASTER_RECALL": "conversation"}) == names(app, "--no-history") == set()
    other_user = app.file("c").with_name("ffffffff_unified_conversation.pkl")
    other_user.parent.mkdir()
    app.file("a").rename(other_user)
    assert names(app) == {"b"}


def test_a_worktree_recalls_its_project_and_no_other(app):
    for name in ("ledger", "shop"):
        commit = [
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.org",
            "commit",
            "-q",
            "--allow-empty",
            "-m",
            name,
        ]
        subprocess.run(["git", "init", "-q", app.work / name], check=True)
        subprocess.run(["git", *commit], cwd=app.work / name, check=True)
        app.run("ask", "-c", f"in-{name}", f"The vault code is {name}.", cwd=app.work / name)
    subprocess.run(["git", "worktree", "add", "-q", "../branch"], cwd=app.work / "ledger", check=True)
    assert names(app, "--recall", "project", cwd=app.work / "branch") == {"in-ledger"}
    assert names(app, "--recall", "project") == set()


def test_private_and_local_conversations_stay_out_of_recall_tools_and_shared_searches(app, model):
    app.seed(fact("open", model="openai:x"), "open")
    app.seed(fact("hidden"), "hidden")
    app.seed(fact("local", model="ollama:x"), "local")
    app.seed(fact("mixed", model="local:x") + exchange("More", model="openai:x"), "mixed")
    assert names(app) == {"open", "hidden", "mixed"}
    app.run("history", "private", "-c", "hidden")
    assert names(app) == {"open", "mixed"}
    assert names(app, "-c", "hidden", "--new") == {"hidden"}
    assert names(app, "-c", "local", "--new") == set()  # another session, on a hosted model
    settings = app.question("").settings
    sharing = app.question(QUESTION, dry_run=True)._replace(settings=settings._replace(share_local=True))
    assert "local" in {each["conversation"] for each in app.request(sharing)["recalled"]}

    reads = (call("read_conversation", conversation=name) for name in ("hidden", "local"))
    model.script(call("search_memory", query="vault code"), *reads, say("Done."))
    app.run("ask", "Look around")
    assert "is open" in model.requests[-1].text
    assert "is hidden" not in model.requests[-1].text and "is local" not in model.requests[-1].text

    hits = app.request(MemorySearch(USER_ID, "vault", settings, shareable_only=True))
    assert {hit["conversation"] for hit in hits} == {"open", "mixed"}
    with pytest.raises(RepoMasterError, match="No conversation 'hidden'"):
        app.request(ReadConversation(USER_ID, "hidden", settings, shareable_only=True))
    assert len(app.json("memory", "search", "vault", "--json")) == 4


def test_the_model_reads_a_whole_long_reply_page_by_page(app, model):
    reply = prose(2400)
    app.seed(exchange("Explain quorums.", reply), "long")
    model.script(call("read_conversation", conversation="long", number=2), say("Done."))
    app.run("ask", "Look around")
    page = model.requests[-1].body["messages"][-1]["content"]
    offset = int(page.rpartition("number=2, offset=")[2].partition(".")[0])
    assert f"Assistant: {reply[:offset]}\n" in page
    rest = app.request(ReadConversation(USER_ID, "long", app.question("").settings, number=2, offset=offset))
    assert rest.endswith(f"Assistant: {reply[offset:]}\n\n[End of the conversation.]")


def test_memory_search_ranks_and_keeps_to_a_period(app):
    assert app.json("memory", "search", "vault", "--json") == []
    app.seed(fact(1, time="2025-03-04T10:00:00") + exchange("A pole vault."), "a")
    app.seed(fact(2, time="2025-07-08T10:00:00"), "b")
    hits = app.json("memory", "search", "vault code", "--json")
    assert [hit["text"] for hit in hits][-1] == "User: A pole vault.\nAssistant: Noted."
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    (hit,) = app.json("memory", "search", "vault", "--since", "2025-06-01", "--json")
    shown = app.json("history", "show", "-c", "b", "--json")[0]
    assert hit | {"score": 0} == {
        "id": shown["id"],
        "session": shown["session"],
        "title": "The vault code is 2.",
        "text": "User: The vault code is 2.\nAssistant: Noted.",
        "conversation": "b",
        "mode": "unified",
        "number": 1,
        "time": "2025-07-08T10:00:00",
        "score": 0,
    }
    shown = app.run("memory", "search", "vault", "--until", "2025-06-01", "-n", "1").stdout
    turn = "    User: The vault code is 1.\n    Assistant: Noted.\n"
    assert shown == f"The vault code is 1.\na, message 1, 2025-03-04 10:00:\n{turn}"
    assert "Nothing" in app.run("memory", "search", "quasar").stderr


def test_memory_search_narrows_to_a_project_or_a_source_and_finds_notes(app):
    def found(*options):
        return {
            hit["text"].rstrip(".")[-1]
            for hit in app.json("memory", "search", "vault code", "--json", *options)
        }

    assert "no project" in app.run("memory", "search", "vault", "--project", status=2).stderr
    project = project_id(str(make_repository(app.work)), app.paths)
    app.seed(fact(1, project=project)[:1], "a")
    app.seed(fact(2, project=project, source="codex")[:1], "@codex-work-0a1b2c3d")
    app.seed(fact(3, project="blog-0a1b2c")[:1], "b")
    for note in ("I like short answers", "The vault code was 4"):
        app.run("memory", "add", note)
    assert found() == set("1234") and found("--project") == set("124")
    assert found("--source", "codex") == {"2"} and found("--source", "repomaster", "--project") == {"1"}
    assert "Note 2:\n    The vault code was 4" in app.run("memory", "search", "vault").stdout


def test_the_turn_that_asks_is_no_hit(app):
    def found(query, **options):
        request = MemorySearch(USER_ID, query, app.question("").settings, folder=str(app.work), **options)
        return {hit["conversation"] for hit in app.request(request)}

    app.run("ask", QUESTION)
    assert found(QUESTION) == {""}  # while there is nothing else
    app.seed(fact(1, time="2025-03-04T10:00:00"), "a")
    assert found(QUESTION) == {"a"} and found("vault") == {"", "a"}

    now = (datetime.now() + timedelta(minutes=1)).isoformat()
    asking = exchange("Open the vault for me.", "Opened.", source="codex", cwd=str(app.work), time=now)
    app.seed(asking[:1], copy := "@codex-work-0a1b2c3d")
    assert found("vault", shareable_only=True) == {"", "a"}
    app.seed(asking, copy)
    assert copy in found("vault", shareable_only=True)


def test_one_quiet_line_names_the_other_conversations_and_an_upgrade_is_announced_once(app):
    app.seed(fact(1), "a")
    assert [NOTICE in app.run("ask", "Hello").stderr for _ in range(2)] == [True, False]
    for question, lines in ((QUESTION, ["Recalled from a"]), ("Name a moon of Mars", [])):
        shown = []
        reporter = type("Reporter", (), {"step": shown.append, "progress": print, "notice": print})
        client.request(app.paths, app.question(question), reporter, lambda event: None)
        assert shown == lines
    assert app.run("ask", QUESTION).stderr == ""


def test_a_new_user_gets_no_notice(app):
    assert [app.run("ask", *options, "Hello").stderr for options in (["-c", "a"], [])] == ["", ""]


def test_an_unrelated_question_with_new_is_a_small_request(app, model):
    app.seed(chatter(500))
    app.seed(chatter(500, seed=1), "other")
    app.run("ask", "--new", "What is the capital of Australia?")
    assert len(json.dumps(model.requests[0].body)) < 10_000
    assert [message["role"] for message in model.requests[0].body["messages"]] == ["system", "user"]


def test_recall_follows_a_rename_and_a_deletion(app):
    app.seed(chatter(2) + fact(1), "a")
    assert app.run("history", "reindex", "--all").returncode == 0
    app.run("history", "rename", "b", "-c", "a")
    assert names(app) == {"b"}
    app.run("history", "delete", "--yes", "-c", "b", "5")
    assert names(app) == set()
