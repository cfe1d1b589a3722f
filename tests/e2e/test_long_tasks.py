"""Tasks that outlast their limits and the model's window."""

import json
import os
import resource
import signal
import time

import psutil
import pytest

from repomaster.shared.protocol.events import Approve, RunTool
from repomaster.shared.protocol.turn import Decision, ToolResult
from support.product import wait_for
from support.scripted import call, fail, say, tool_outputs
from support.terminal import Terminal

SMALL_WINDOW = "context_window = 16000"
PLAN = "[x] read the parser\n[>] rename its methods\n[ ] run the tests"


@pytest.fixture
def app(warm_app):
    warm_app.run("daemon", "start")
    return warm_app


def obliging(event):
    """A client that allows all, and whose every tool prints its arguments."""
    if isinstance(event, RunTool):
        return ToolResult(json.dumps(event.arguments), True)
    return Decision("allowed") if isinstance(event, Approve) else None


def asks_for_summary(request):
    return "replaced by a summary" in request.messages[-1]["content"]


def play_long_task(model, steps, summary):
    """A plan, and then edits whose arguments no trimming of outputs can shorten."""
    edits = (call("write_file", path=f"f{n}.py", content=f"line {n}\n" * 150) for n in range(steps))
    script = iter([call("update_plan", plan=PLAN), *edits, say("Done.")])
    model.default = lambda e: (summary if asks_for_summary(e.received) else next(script, say("ok")))(e)


def whole(request):
    return json.dumps([request.body.get("tools"), request.body["messages"]])


def test_a_task_of_sixty_steps_is_within_the_default_limit(app, model):
    model.script(*[call("list_files")] * 60, "Done.")
    assert app.request(app.question("q"), obliging)["answer"] == "Done."
    assert "This turn has" not in model.requests[-1].text


def test_the_model_is_warned_ahead_of_the_limit_and_told_when_that_no_longer_holds(app, model):
    app.configure("[limits]\nsteps = 20")
    model.script(*[call("list_files")] * 19, "So far.")
    app.request(app.question("q"), obliging)
    assert [r.text.count("has 4 steps left") for r in model.requests] == [0] * 15 + [1] * 5
    app.run("resume")
    assert "no longer holds" in model.requests[-1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("replies", "status", "ran"), [(["y", "y"], 0, 5), (["a"], 0, 5), (["n"], 3, 1), (["skip it", "y"], 0, 4)]
)
def test_a_terminal_is_asked_whether_to_go_on(app, model, replies, status, ran):
    app.configure("[limits]\nsteps = 2")
    model.script(*(call("write_file", path=f"f{n}", content="x") for n in range(5)))
    with Terminal([app.executable, "ask", "--yes", "q"], app.env, app.work, 120) as terminal:
        for times, reply in enumerate(replies, 1):
            terminal.see("Allow?", times)
            terminal.type(f"{reply}\r")
        assert terminal.finish() == status
    assert "taken 2 steps (limits.steps). Go on" in terminal.text and len(os.listdir(app.work)) == ran
    assert ("skip it" in model.requests[-1].text) == ("skip it" in replies)


@pytest.mark.parametrize(("slow", "status"), [(Approve, "complete"), (RunTool, "incomplete")])
def test_waiting_for_the_user_does_not_count_against_the_time_limit(app, model, slow, status):
    waits = [2.1]

    def client(event):
        if isinstance(event, slow) and waits:
            time.sleep(waits.pop())
        return obliging(event)

    app.configure("[limits]\nseconds = 2")
    model.script(*[call("run_command", command="make")] * 2, "Done.")
    assert app.request(app.question("q"), client)["status"] == status


def test_nothing_starts_on_a_disk_that_is_already_full(app, model):
    daemon = psutil.Process(app.pid)
    limits = daemon.rlimit(resource.RLIMIT_FSIZE)
    model.script(call("run_command", command="touch ran"), call("write_file", path="made", content="x"))
    daemon.rlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        result = app.run("ask", "--yes", "-c", "full", "q")
    finally:
        daemon.rlimit(resource.RLIMIT_FSIZE, limits)
    assert not os.listdir(app.work) and "no command or edit starts" in result.stderr
    assert ["journal cannot be written" in text for text in tool_outputs(model.requests[-1])] == [True, True]


def test_the_model_gets_what_a_command_printed_before_ctrl_c(app, model):
    model.script(call("run_command", command="echo $((6 * 7)) passed; touch begun; sleep 300"))
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "begun").exists)
        process.send_signal(signal.SIGINT)
    app.run("ask", "Why did it hang?")
    (output,) = tool_outputs(model.requests[-1])
    assert output.startswith("42 passed\n") and "may have run in part" in output
    assert "42 passed" in app.run("history", "show", "--steps", "--json").stdout


def test_an_earlier_turns_steps_give_way_before_the_running_turns(app, model):
    app.configure("context_window = 24000")
    for name in ("unrelated", "a", "b", "c"):
        (app.work / name).write_text(f"a line of {name}, {'and more ' * 6}\n" * 200)
    model.script(call("read_file", path="unrelated"), "Read.")
    app.run("ask", "Read it")
    model.script(*(call("read_file", path=name) for name in "abc"))
    app.run("ask", "Now the others")

    assert "a line of unrelated" in model.requests[2].text
    last = model.requests[-1]
    assert "a line of unrelated" not in last.text and "read_file `unrelated`" in last.text
    assert [output.count("a line of") for output in tool_outputs(last)] == [200] * 3


def test_the_plan_is_shown_and_goes_with_later_turns_until_it_is_done(app, model):
    model.script(call("update_plan", plan=PLAN), "Begun.")
    assert "Plan:\n  [x] read the parser\n  [>] rename" in app.run("ask", "q").stderr
    for _ in range(6):
        app.request(app.question("An aside"))
        assert whole(model.requests[-1]).count("rename its methods") == 1
    assert not tool_outputs(model.requests[-1])

    app.request(app.question("Another session", new_topic=True, name="other"))
    assert "rename its methods" not in whole(model.requests[-1])
    model.script(call("update_plan", plan="[x] rename its methods"), "Done.")
    for _ in range(6):
        app.request(app.question("Go on"))
    assert "rename its methods" not in whole(model.requests[-1])


@pytest.mark.parametrize("summary", [say("I wrote the early files."), fail(400, "no"), call("list_files")])
def test_in_a_small_window_the_plan_stays_a_summary_is_asked_for_and_the_prefix_holds(app, model, summary):
    app.configure(SMALL_WINDOW)
    play_long_task(model, 60, summary)
    result = app.request(app.question("Rename them"), obliging)

    assert result["status"] == "complete" and result["window"]["size"] == 16000
    bodies = [whole(request) for request in model.requests]
    assert all("rename its methods" in body for body in bodies[1:])
    assert max(map(len, bodies)) < 16000 * 3.5
    assert 2 <= sum(map(asks_for_summary, model.requests)) <= 6
    repeated = sum(len(os.path.commonprefix(bodies[n : n + 2])) for n in range(len(bodies) - 1))  # noqa: RUF071
    assert repeated / sum(map(len, bodies[1:])) > 0.85


def test_a_summary_serves_a_resume_and_goes_when_a_text_that_it_may_reword_is_forgotten(app, model):
    app.configure(f"{SMALL_WINDOW}\n[limits]\nsteps = 30")
    play_long_task(model, 29, say("The SEVENTH file was the hard one."))
    app.request(app.question("Rename them"), obliging)
    model.script(fail(401, "no"))
    app.run("resume", status=1)
    assert model.requests[-1].text.count("The SEVENTH file") == 1 and "line 1\\n" not in whole(
        model.requests[-1]
    )

    app.run("history", "forget", "--yes", "f7.py")
    assert not [path for path in app.home.rglob("*.steps") if b"SEVENTH" in path.read_bytes()]
    assert app.run("resume").stdout == "ok\n"


@pytest.mark.parametrize("change", [("private",), ("clear", "--yes")], ids=lambda words: words[0])
def test_a_tasks_summary_does_not_outlive_what_it_looked_up(app, model, change):
    app.configure(f"{SMALL_WINDOW}\n[limits]\nsteps = 30")
    app.seed(["The staging database is called marmalade.", "Noted."], name := f"old-{change[0]}")
    model.script(call("search_memory", query="staging database"))
    play_long_task(model, 29, say("The database is MARMALADE."))
    app.request(app.question("Rename them"), obliging)
    assert "MARMALADE" in model.requests[-1].text

    app.run("history", *change, "-c", name)
    model.script(fail(401, "no"))
    app.run("resume", status=1)
    assert "marmalade" not in whole(model.requests[-1]).lower()
    kept = [path for path in app.home.rglob("*.steps") if b"marmalade" in path.read_bytes().lower()]
    assert change[0] == "private" or not kept


def test_a_summary_stands_after_all_that_it_tells_of_and_before_the_step_that_it_has_not_seen(app, model):
    app.configure(SMALL_WINDOW)
    play_long_task(model, 30, say("THE SUMMARY"))
    app.request(app.question("Rename them"), obliging)
    at = next(at for at, request in enumerate(model.requests) if asks_for_summary(request))
    asked, after = model.requests[at].messages, model.requests[at + 1].messages
    assert after[-3]["content"].endswith("THE SUMMARY") and after[-4]["content"] == asked[-2]["content"]


def test_text_that_is_denser_than_assumed_still_leaves_room_for_the_reply(app, model):
    tokens = []

    def step(exchange):
        tokens.append(len(whole(exchange.received)) * 10 // 26)
        exchange.start_stream()
        read = {"name": "read_file", "arguments": json.dumps({"path": "x" * 400})}
        exchange.delta("tool_calls", tool_calls=[{"index": 0, "id": f"c{len(tokens)}", "function": read}])
        exchange.event({"choices": [], "usage": {"prompt_tokens": tokens[-1], "completion_tokens": 1}})
        exchange.write(b"data: [DONE]\n\n")
        exchange.write(b"")

    app.configure(SMALL_WINDOW)
    model.script(*[step] * 60)
    assert app.request(app.question("q"), obliging)["status"] == "complete"
    assert 11_000 < max(tokens) < 14_000


def test_tokens_add_up_over_a_session(app, model):
    app.configure(SMALL_WINDOW)
    app.run("ask", "one")
    model.script(call("list_files"), "Listed.")
    with Terminal([app.executable, "ask", "two"], app.env, app.work, 120) as terminal:
        terminal.see("22 tokens in (0 cached), 14 out; window 0% full; session 54")
    third = app.json("ask", "--json", "three")
    assert third["session_usage"]["input_tokens"] == 44 and third["window"] == {"used": 18, "size": 16000}
    assert app.json("ask", "--json", "--new", "four")["session_usage"]["input_tokens"] == 11
