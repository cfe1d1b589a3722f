"""What a follow-up gets of the steps before it."""

import base64
import json
import re

import pytest

from repomaster.shared.protocol.journal import Undone, UserCommand
from repomaster.shared.protocol.turn import Attachment
from support.scripted import call, calls, tool_outputs


def chars(messages):
    return sum(len(m["content"]) + len(json.dumps(m.get("tool_calls", ""))) // 2 for m in messages)


def test_a_follow_up_begins_as_the_task_ended_also_after_a_restart(app, model):
    (app.work / "a.txt").write_text("alpha\n")
    model.script(
        call("read_file", path="a.txt"), call("edit_file", path="a.txt", old="alpha", new="beta"), "Done."
    )
    app.run("ask", "--yes", "Change it")
    app.run("daemon", "stop")
    preview = app.json("ask", "--dry-run", "Now a test")
    app.run("ask", "-m", "openai:other", "Now a test")

    task, follow_up = (request.body["messages"] for request in model.requests[-2:])
    assert follow_up[: len(task)] == task and "alpha" in tool_outputs(model.requests[-1])[0]
    assert [m["content"] for m in preview["messages"]] == [m["content"] or "" for m in follow_up]
    assert [message["role"] for message in app.stored()] == ["user", "assistant"] * 2
    assert len(list(app.home.rglob("*.steps"))) == 1  # the plain question wrote none


def test_a_file_that_changed_since_it_was_read_is_flagged_and_the_rest_stays(app, model):
    for name in "ab":
        (app.work / name).write_text(f"old {name}\n")
    model.script(calls(("read_file", '{"path": "a"}'), ("read_file", '{"path": "b"}')), "Read.")
    app.run("ask", "Read both")
    (app.work / "a").write_text("new a\n")
    (app.work / "b").touch()
    model.script(call("read_file", path="a"), "Again.")
    app.run("ask", "And now?")
    app.run("ask", "Once more")

    stale, kept, fresh = tool_outputs(model.requests[-1])
    assert "a changed" in stale and "old a" not in stale and "old b" in kept and "new a" in fresh


def test_steps_keep_to_history_chars_and_shrink_to_a_digest_as_they_age(app, model):
    (app.work / "big.txt").write_text("some words on a line\n" * 300)
    model.script(*[call("read_file", path="big.txt")] * 3, "Read.")
    app.run("ask", "Read it")
    env = {"REPOMASTER_HISTORY_CHARS": "3000"}
    tight, bare = (
        app.json("ask", "--dry-run", *flags, "q", env=env)["messages"] for flags in ([], ["--no-history"])
    )
    assert chars(tight) - chars(bare) <= 3000 and any(message["role"] == "tool" for message in tight)

    for _ in range(4):
        app.request(app.question("Something else"))
    assert len(tool_outputs(model.requests[-2])) == 3 and not tool_outputs(model.requests[-1])
    assert "read_file `big.txt`" in model.requests[-1].text


def test_a_long_answer_does_not_push_the_task_out(app, model):
    (app.work / "a").write_text("alpha")
    app.seed(["earlier " * 200] * 30)
    model.script(call("read_file", path="a"), "Read.", "long " * 2000)
    for question in ("Read it", "Explain", "Go on"):
        app.run("ask", question)
    assert "alpha" in tool_outputs(model.requests[-1])[0]
    app.run("ask", "--new", "Another matter")
    assert not tool_outputs(model.requests[-1])


def test_trimmed_output_comes_back_from_the_journal(app, model):
    def ask_for_the_middle(exchange):
        (step,) = re.findall(r'read_output\(step="(.*?)"\)', exchange.received.text)
        call("read_output", step=step, find="\n10000\n")(exchange)

    model.script(call("run_command", command="echo ran >> marks; seq 20000"), "Counted.", ask_for_the_middle)
    app.run("ask", "--yes", "Count")
    app.run("ask", "What was in the middle?")

    trimmed, middle = tool_outputs(model.requests[-1])
    assert (
        "\n10001\n" not in trimmed and "\n10001\n" in middle and (app.work / "marks").read_text() == "ran\n"
    )


def test_the_model_is_told_of_an_undo_and_of_the_users_own_command(app, model):
    app.run("ask", "q")
    address = app.question("").address
    app.request(Undone(address, "0" * 20, ("calc.py",)))
    app.request(UserCommand(address, "make", "no rule", 2))
    app.run("ask", "Why?")
    assert re.search(r"`undo`.*calc\.py.*\$ make\nno rule.*Why\?", model.requests[-1].text, re.DOTALL)


def test_an_image_is_there_for_a_follow_up_and_goes_with_its_message(app, model):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n pixels").decode()
    app.run("daemon", "start")
    app.request(app.question("What is this?", images=(Attachment("a.png", "image/png", data),)))
    app.run("daemon", "stop")
    app.run("ask", "And its colour?")
    assert all(data in json.dumps(request.body) for request in model.requests)
    app.run("history", "delete", "--yes", "1")
    assert not list(app.home.rglob("*.image"))


def test_rules_come_with_the_question_and_a_subfolders_once_it_is_touched(app, model):
    (app.work / "lib").mkdir()
    (app.work / "AGENTS.md").write_text("Use tabs.")
    (app.work / "lib/AGENTS.md").write_text("Keep lib pure.")
    model.script(*[call("list_files", path="lib"), "ok"] * 2)
    app.run("ask", "q")
    app.run("ask", "again")
    assert "Use tabs." in model.requests[0].body["messages"][0]["content"]
    assert [request.text.count("Keep lib pure.") for request in model.requests] == [0, 1, 1, 1]


def test_an_answer_of_the_wrong_shape_is_asked_for_once_more_and_is_no_success(app, model):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    app.run("daemon", "start")
    model.script('{"n": "one"}', '```json\n{"n": 1}\n```', "NaN", "[]")
    assert app.request(app.question("q", schema=schema))["answer"] == '{"n": 1}'
    assert "$.n" in model.requests[-1].text
    failed = app.request(app.question("q", schema=schema))
    assert (failed["status"], failed["answer"]) == ("failed", "")


@pytest.mark.parametrize(
    "change", [None, ("private",), ("clear", "--yes"), ("delete", "--yes", "1"), "narrow", "forget"], ids=str
)
def test_a_tasks_passages_stay_in_the_prefix_only_while_they_may_be_recalled(app, model, change):
    app.seed(["The staging database is called marmalade.", "Noted."], "old")
    model.script(call("list_files"), "Done.")
    app.run("ask", "What is the staging database called?")
    task = model.requests[-1]
    assert "marmalade" in task.text

    if change == "forget":
        app.run("history", "forget", "--yes", "marmalade")
    elif isinstance(change, tuple):
        app.run("history", *change, "-c", "old")
    app.run("ask", "Thanks", *(["--recall", "conversation"] if change == "narrow" else []))

    follow_up = model.requests[-1]
    assert (follow_up.messages[: len(task.messages)] == task.messages) == (change is None)
    assert ("marmalade" in follow_up.text) == (change is None)
