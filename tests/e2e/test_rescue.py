"""What a client received is kept when its daemon is killed."""

import json

import pytest

from repomaster.shared.protocol.journal import Rescue
from repomaster.shared.protocol.turn import ToolResult
from support.product import wait_for
from support.scripted import Hold, call, cut


def killed_after_text(app, model, text, *arguments):
    model.script(Hold(text))
    with app.spawn(*arguments) as process:
        assert process.stdout.read(len(text)) == text.encode()
        app.kill_daemon()
        assert b"daemon stopped" in process.stderr.read() and process.wait() == 3


def test_the_text_that_was_shown_is_stored_and_a_retry_replaces_it(app, model):
    app.run("ask", "one")
    killed_after_text(app, model, "partial", "ask", "two")
    assert app.contents() == ["one", "ok", "two", "partial"]
    assert (app.stored()[-1]["status"], app.stored()[-1]["model"]) == ("incomplete", "openai:scripted")
    app.run("retry")
    assert app.contents() == ["one", "ok", "two", "ok"]


def test_a_killed_retry_keeps_the_earlier_answer_too(app, model):
    app.run("ask", "--repo", app.work, "q")
    killed_after_text(app, model, "partial", "retry")
    assert app.contents()[1:] == ["ok", "partial"]


def test_a_turn_without_history_stores_nothing(app, model):
    app.seed(["q"])
    killed_after_text(app, model, "partial", "ask", "--no-history", "q")
    assert app.contents() == ["q"]


def test_json_and_the_history_tell_of_the_files_that_were_written(app, model):
    model.script(cut("x"))
    usual = app.json("ask", "-c", "other", "--json", "q", status=3)
    model.script(call("write_file", path="made.txt", content="x"), hold := Hold())
    with app.spawn("ask", "--json", "--yes", "q") as process:
        assert hold.started.wait(60)
        app.kill_daemon()
        out, err = process.communicate()
    result = json.loads(out)
    assert (process.returncode, result["status"], result["files"]) == (1, "failed", ["made.txt"])
    assert (result.keys(), result["usage"].keys()) == (usual.keys(), usual["usage"].keys())
    assert b"before the interruption: made.txt" in err
    assert app.stored()[1]["actions"] == "created made.txt"


@pytest.mark.parametrize("meanwhile", [["ask", "later"], ["history", "clear", "--yes"]])
def test_a_client_that_learns_late_respects_what_happened_meanwhile(app, model, meanwhile):
    command = "touch begun; until [ -e go ]; do sleep 0.02; done"
    model.script(call("run_command", command=command))
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "begun").exists)
        app.kill_daemon()
        app.run(*meanwhile)
        (app.work / "go").touch()
        assert b"daemon stopped" in process.communicate()[1]
    stored = app.json("history", "show", "--json")
    if "ask" in meanwhile:
        assert stored[1]["actions"] == f"ran `{command}` (exit 0)"
        assert [message["content"] for message in stored[2:]] == ["later", "ok"]
    else:
        assert stored == [] and not list(app.home.rglob("*.steps"))


@pytest.mark.parametrize("retry", [False, True])
def test_an_answer_that_the_daemon_stored_before_it_died_is_not_doubled(app, model, retry):
    model.script("the whole answer")
    app.run("ask", "q")
    ask = app.question("", retry=retry)
    app.request(Rescue(ask, app.stored()[0]["turn"], "It died.", "the whole", "", ToolResult("", False)))
    assert app.contents() == ["q", "the whole answer"]
