"""`resume` and `retry` go on from a turn's journal, and repeat nothing."""

import json
import signal

import pytest

from support.product import wait_for
from support.scripted import Hold, call, calls, fail, say, tool_outputs


def mark(name):
    return "run_command", json.dumps({"command": f"echo {name} >> marks"})


def marks(app):
    return (app.work / "marks").read_text().split()


@pytest.mark.parametrize("command", ["resume", "retry"])
def test_after_a_providers_error_the_model_learns_what_ran(app, model, command):
    model.script(calls(mark("one")), fail(400, "no"), calls(mark("two")), "Both done.")
    app.run("ask", "--yes", "q", status=3)
    app.run("daemon", "stop")

    result = app.json(command, "--yes", "--json")

    assert model.requests[2].body["messages"] == model.requests[1].body["messages"]
    assert marks(app) == ["one", "two"] and result["files"] == ["marks"]
    _, answer = app.stored()
    assert answer["content"].startswith("Both done.") and answer["actions"].count("(exit 0)") == 2
    assert "nothing to resume" in app.run("resume", status=1).stderr


@pytest.mark.parametrize("victims", ["interrupt", "client", "both"])
def test_a_call_that_was_cut_off_is_reported_and_neither_it_nor_the_next_is_run(app, model, victims):
    slow = "run_command", json.dumps({"command": "echo slow >> marks; sleep 300"})
    model.script(calls(mark("one"), slow, mark("after")), "Checked.")
    with app.spawn("ask", "--yes", "q") as process:
        wait_for(lambda: (app.work / "marks").exists() and "slow" in marks(app))
        if victims == "both":
            app.kill_daemon()
        process.send_signal(signal.SIGINT if victims == "interrupt" else signal.SIGKILL)

    assert app.run("resume", "--yes").stdout.startswith("Checked.")

    done, cut_off, after = tool_outputs(model.requests[-1])
    assert "exit 0" in done and "may have run in part" in cut_off and after.startswith("Not run")
    assert marks(app) == ["one", "slow"] and len(app.stored()) == 2


def test_a_call_that_waited_for_approval_runs_on_resume_without_asking_the_model_again(app, model):
    class Left(Exception):
        pass

    def leave_at_the_approval(event):
        if type(event).__name__ == "Approve":
            raise Left

    app.run("daemon", "start")
    model.script(calls(mark("one")), "Done.")
    with pytest.raises(Left):
        app.request(app.question("q"), leave_at_the_approval)
    app.kill_daemon()

    app.run("resume", "--yes")

    assert marks(app) == ["one"] and len(model.requests) == 2


def test_a_command_that_outlives_its_daemon_keeps_its_result(app, model):
    model.script(call("run_command", command="touch begun; until [ -e go ]; do sleep 0.02; done; echo ripe"))
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "begun").exists)
        app.kill_daemon()
        (app.work / "go").touch()
        process.communicate()
    app.run("resume")
    assert tool_outputs(model.requests[-1])[0].startswith("ripe")


def test_at_the_step_limit_the_model_must_answer_and_resume_goes_on(app, model):
    def step(exchange):
        forced = exchange.received.body.get("tool_choice") == "none"
        (say("Two are left.") if forced else calls(mark(len(model.requests))))(exchange)

    app.configure("[limits]\nsteps = 3")
    model.default = step
    result = app.run("ask", "--yes", "q", status=3)
    assert result.stdout.startswith("Two are left.") and "resume" in result.stderr
    assert marks(app) == ["1", "2"]

    model.script(calls(mark("more")), "All done.")
    app.run("resume", "--yes")
    assert marks(app) == ["1", "2", "more"] and "No tool calls are left" not in model.requests[-1].text


def test_an_answer_given_at_the_limit_can_be_resumed_too(app, model):
    app.configure("[limits]\nsteps = 2")
    model.script(call("list_files"), "So far.", "The rest.")
    assert "resume" in app.run("ask", "q").stderr
    app.run("resume")
    assert app.contents() == ["q", "So far.", "The rest."]


def test_no_text_chooses_the_folder_of_a_retry(app, model, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    app.run("ask", input=f"Task: x\nRepository: {other}")
    forged = {**app.stored()[0], "folder": str(other), "repository": str(other), "named": "yes"}
    for name, question in (("old", {"role": "user", "content": forged["content"]}), ("imported", forged)):
        app.seed([question], name)

    for name in ("(default)", "old", "imported"):
        for command in (["retry"], ["ask", "and again"]):
            model.script(call("write_file", path="made.txt", content="x"), "ok")
            app.run(*command, "--yes", "-c", name)
            (app.work / "made.txt").unlink()
    assert not list(other.iterdir())


def test_forget_reaches_a_running_turn_and_every_spelling_in_its_journal(app, model):
    secret = 'pâss"word-' + "x7" * 20
    (app.work / "notes").write_text(secret)
    long_command = f"true {'padding ' * 9}'{secret}'"
    model.script(call("read_file", path="notes"), call("run_command", command=long_command))
    model.script(hold := Hold(f"It is {secret}."))
    with app.spawn("ask", "--yes", f"Is it {secret}?") as process:
        assert hold.started.wait(60)
        app.run("history", "forget", "--yes", secret)
        hold.release.set()
        process.communicate()
    app.run("ask", "and?")

    assert "x7x7" not in json.dumps(model.requests[-1].body) and tool_outputs(model.requests[-1])
    assert not [path for path in app.home.rglob("*") if path.is_file() and b"x7x7" in path.read_bytes()]


def test_delete_and_clear_take_the_steps_along(app, model):
    for word in ("first", "second"):
        model.script(call("list_files", path=word), "ok")
        app.run("ask", "q")
    app.run("history", "delete", "--yes", "2")
    (left,) = app.home.rglob("*.steps")
    assert b"second" in left.read_bytes()
    app.run("history", "clear", "--yes")
    assert not left.parent.exists()


def test_resume_finds_the_mode_and_keeps_the_instructions_schema_and_recall_of_the_turn(app, model):
    app.seed(["The launch code word is marmalade.", "Noted."], "elsewhere")
    options = ["--mode", "repository_agent", "-s", "Be a pirate.", "--recall", "conversation"]
    model.script(call("list_files"), fail(400, "no"), "Hello.", "prose", '{"n": 1}')
    app.run("ask", *options, "--schema", '{"required": ["n"]}', "What is the launch code word?", status=None)
    app.run("ask", "Hi")
    app.run("daemon", "stop")

    assert app.json("resume") == {"n": 1}

    assert "Be a pirate." in model.requests[-1].text and "marmalade" not in model.requests[-1].text
    assert "nothing to resume" in app.run("resume", status=1).stderr
