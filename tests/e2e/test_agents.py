"""The repository agent and the programming assistant: a scripted model, the real client and sandbox."""

import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from support.environment import need
from support.product import wait_for
from support.projects import make_repository
from support.scripted import call, calls, cut, fail, offered, say, tool_outputs

REPOSITORY = ("--mode", "repository_agent")
ASSISTANT = ("--mode", "general_assistant")


@pytest.fixture
def sandboxed(app):
    need("bwrap")
    return app


def test_it_fixes_a_failing_test_in_a_clone_and_a_follow_up_sees_the_fix(sandboxed, model, tmp_path):
    app, origin = sandboxed, make_repository(tmp_path / "origin")
    model.script(
        call("run_command", command="python -m unittest"),
        call("search_code", query="add two numbers"),
        call("edit_file", path="calc.py", old="a - b", new="a + b"),
        call("run_command", command="python -m unittest"),
        "Fixed at calc.py:2.",
        call("read_symbol", name="add"),
    )
    result = app.json("ask", *REPOSITORY, "--repo", origin.as_uri(), "--yes", "--json", "Fix the test")

    failing, found, _, passing = tool_outputs(model.requests[-1])
    assert "FAILED" in failing and "2:     return a - b" in found and "OK" in passing
    assert result["files"] == ["calc.py"] and result["answer"].endswith("- `calc.py`")
    assert result["sources"] == [{"path": "calc.py", "line": 2, "end_line": 2}]
    assert "a - b" in (origin / "calc.py").read_text()
    question, answer = app.contents(mode="repository_agent")
    assert question == f"Task: Fix the test\nRepository: {origin.as_uri()}"
    actions = app.stored(mode="repository_agent")[1]["actions"]
    assert "FAILED" in actions and actions.endswith("edited calc.py\nran `python -m unittest` (exit 0)")
    assert "unittest" not in answer

    app.run("retry", *REPOSITORY)
    assert "a + b" in tool_outputs(model.requests[-1])[-1]
    model.script(call("read_file", path="calc.py"))
    assert "Working in file:" in app.run("ask", *REPOSITORY, "And now?").stderr
    assert "a + b" in tool_outputs(model.requests[-1])[-1]
    model.script(call("read_file", path="calc.py"))
    assert "Working in" not in app.run("ask", *REPOSITORY, "--repo", ".", "And here?").stderr
    assert "No such file" in tool_outputs(model.requests[-1])[-1]


def test_it_turns_an_input_into_an_output_with_the_repositorys_code(sandboxed, model, tmp_path):
    app, numbers = sandboxed, tmp_path / "numbers.txt"
    make_repository(app.work)
    numbers.write_text("1\n2\n39\n")
    model.script(call("run_command", command=f"python total.py {numbers} total.txt"), "Done.")

    result = app.run("ask", *REPOSITORY, "--input", numbers, "--yes", "Add these up")

    assert f"Input: {numbers}" in model.requests[0].text
    assert (app.work / "total.txt").read_text() == "42" and "- `total.txt`" in result.stdout


def test_the_assistant_writes_runs_and_repairs_code(sandboxed, model):
    run = call("run_command", command="python hello.py; env")
    model.script(
        calls(
            ("write_file", json.dumps({"path": "hello.py", "content": "print(6 * seven)"})),
            text="Writing it.",
        ),
        run,
        call("edit_file", path="hello.py", old="seven", new="7"),
        run,
        "It prints 42.",
    )
    result = sandboxed.run("ask", *ASSISTANT, "--yes", "q")

    _, broken, _, repaired = tool_outputs(model.requests[-1])
    assert "NameError" in broken and repaired.startswith("42") and "sk-test-key" not in repaired
    assert "Exit 0\n" in result.stderr
    assert result.stdout.startswith("Writing it.\n\nIt prints 42.")
    assert sandboxed.contents(mode="general_assistant")[1].startswith("It prints 42.")
    assert offered(model.requests[0]) >= {"run_command", "read_file", "list_files", "write_file", "edit_file"}
    assert not offered(model.requests[0]) & {"search_code", "web_search"}


def test_without_a_terminal_or_yes_nothing_runs_and_both_are_told(app, model):
    model.script(
        call("run_command", command="touch x"), call("write_file", path="y", content=""), "I could not."
    )
    result = app.run("ask", "--json", "q")
    assert "--yes" in result.stderr
    assert json.loads(result.stdout)["refused"] == [
        {"tool": "run_command", "arguments": {"command": "touch x"}, "reason": "no terminal"},
        {"tool": "write_file", "arguments": {"path": "y", "content": ""}, "reason": "no terminal"},
    ]
    assert [output.startswith("Error") for output in tool_outputs(model.requests[-1])] == [True, True]
    assert not list(app.work.iterdir())


def test_yes_opens_nothing_outside_the_work_folder(sandboxed, model, tmp_path):
    app = sandboxed
    (tmp_path / "outside.txt").write_text("outside words")
    (app.work / "link").symlink_to(tmp_path)
    model.script(
        call("read_file", path="link/outside.txt"),
        call("write_file", path="../made.txt", content="x"),
        call("run_command", command=f"touch {tmp_path}/made.txt; cat {app.file()}; ls {app.paths.run}"),
    )
    app.run("ask", "--yes", "remembered words")
    outputs = "".join(tool_outputs(model.requests[-1]))
    assert not any(text in outputs for text in ("outside words", "remembered words", "daemon.sock"))
    assert not (tmp_path / "made.txt").exists()


def test_bad_tool_calls_go_back_to_the_model(app, model):
    wrong = [
        ("read_file", "{not json"),
        ("read_file", "{}"),
        ("read_file", '{"path": [1]}'),
        ("red_file", "{}"),
    ]
    model.script(calls(*wrong), "Sorry.")
    assert app.run("ask", "q").stdout == "Sorry.\n"
    outputs = tool_outputs(model.requests[-1])
    assert all(output.startswith("Error") for output in outputs)
    assert "path is missing" in outputs[1] and "Did you mean 'read_file'" in outputs[3]


def test_the_index_tools_and_an_edit_between_questions(app, model):
    make_repository(app.work)
    tools = {"repo_map": {}, "outline_file": {"path": "calc.py"}, "find_references": {"name": "add"}}
    model.script(
        calls(*((name, json.dumps(given)) for name, given in tools.items())), "See calc.py:900 and a/b.py:1."
    )
    assert "cited but not in the repository: calc.py:900, a/b.py:1" in app.run("ask", *REPOSITORY, "q").stdout
    overview, outline, references = tool_outputs(model.requests[-1])
    assert "def add(a, b)" in overview and "5: def double(a)" in outline and "calc.py:6:" in references

    (app.work / "fresh.py").write_text("def negate(a):\n    return -a\n")
    assert app.json("repo", "search", "negate", "--json", "-n", "1")[0]["path"] == "fresh.py"
    assert app.run("repo", "search", input="negate").stdout.startswith("fresh.py:1\n")
    assert len(app.run("repo", "map", "--budget", "100").stdout) <= 101
    assert len(app.json("repo", "map", "--json", "-n", "1")) == 1


def test_a_model_that_never_finishes_is_warned_and_then_stopped(app, model):
    app.configure("[limits]\nsteps = 3")
    model.default = call("list_files")
    assert "Stopped after 3 steps" in app.run("ask", "q", status=1).stderr
    assert ["No tool calls are left" in request.text for request in model.requests] == [
        False,
        False,
        True,
        True,
    ]


def test_old_tool_output_is_trimmed_so_that_a_long_task_fits(app, model):
    (app.work / "big.txt").write_text("some words on a line\n" * 150)

    def step(exchange):
        if len(exchange.received.text) > 20_000:
            return fail(400, "too long", code="context_length_exceeded")(exchange)
        return (say("Done.") if len(model.requests) > 20 else call("read_file", path="big.txt"))(exchange)

    model.default = step
    assert app.run("ask", *ASSISTANT, "the question").stdout == "Done.\n"
    outputs = next(found for found in map(tool_outputs, model.requests) if "trimmed" in "".join(found))
    assert "trimmed" in outputs[0] and "trimmed" not in outputs[-1]
    assert "the question" in model.requests[-1].text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_ends_the_commands_process_tree(app, model, number):
    app.run("daemon", "start")  # or it would be one of the client's children
    model.script(call("run_command", command="sleep 300 & touch started; wait"))
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "started").exists)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert number != signal.SIGINT or b"interruption: started" in process.stderr.read()
    wait_for(lambda: "interrupted at run_command `sleep 300" in app.stored()[-1].get("actions", ""))
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert children


def test_a_plain_question_costs_one_call_and_indexes_nothing(app, model):
    make_repository(app.work)
    app.run("ask", "What is a monad?")
    assert len(model.requests) == 1
    assert [path.name for path in Path(app.paths.cache).rglob("*") if path.is_file()] == ["daemon.log"]


def test_a_model_without_tools_answers_once_from_real_passages(app, model):
    make_repository(app.work)
    app.env["REPOMASTER_TOOLS"] = "off"
    result = app.json("ask", "--json", "How does this repo double a number?")
    assert len(model.requests) == 1 and not offered(model.requests[0])
    assert "return add(a, a)" in model.requests[0].text
    assert result["sources"][0]["path"] == "calc.py" and "Sources:\n- `calc.py:" in result["answer"]

    assert app.json("ask", "--json", "What does this project do?")["sources"][0]["path"] == "README.md"
    assert "add up a file" in model.requests[-1].text and "def add(a, b)" in model.requests[-1].text

    assert "cannot use tools" in app.run("ask", *REPOSITORY, "Fix the add function").stderr
    assert app.run("ask", "What is a monad?").stderr == "" and model.requests[-1].text.endswith("monad?")


def test_a_command_cannot_disguise_itself(app, model):
    model.script(call("run_command", command="true #\r\x1b[2Kls \u202e"))
    assert r"true #\r\x1b[2Kls \u202e" in app.run("ask", "--yes", "q").stderr


def test_a_server_that_refuses_tools_gets_the_grounded_path(app, model):
    make_repository(app.work)
    model.script(fail(400, "scripted does not support tools"))
    result = app.run("ask", *REPOSITORY, "Fix the double function")
    assert "return add(a, a)" in model.requests[-1].text and not offered(model.requests[-1])
    assert "cannot use tools" in result.stderr


def test_the_grounded_path_sends_fewer_passages_after_an_overflow(app, model):
    body = "".join(f"def retry_{n}():\n" + "    wait('retry the request again')\n" * 25 for n in range(3))
    make_repository(app.work, {f"part{n}.py": body for n in range(4)})
    too_long = fail(400, "too long", code="context_length_exceeded")
    model.default = lambda exchange: (too_long if len(exchange.received.text) > 3000 else say("ok"))(exchange)
    result = app.json(
        "ask", *REPOSITORY, "--json", "How is a request retried?", env={"REPOMASTER_TOOLS": "off"}
    )
    assert len(model.requests) > 1 and len(result["sources"]) == model.requests[-1].text.count("```") // 2 > 0


def test_an_explanation_given_before_a_tool_call_stays_in_the_history(app, model):
    model.script(calls(("list_files", "{}"), text="The cause is this. " * 30), "Done.")
    app.run("ask", "q")
    assert app.contents()[1].startswith("The cause is this.") and app.contents()[1].endswith("\n\nDone.")


def test_the_user_sees_how_a_command_ended(app, model):
    model.script(calls(("run_command", '{"command": "seq 50; exit 3"}'), text="Let me look."))
    with app.spawn("ask", "--yes", "q", stderr=subprocess.STDOUT) as process:
        shown = process.stdout.read().decode()
    assert shown.startswith("Let me look.\nRun in") and "    50\nExit 3\n" in shown


def test_reasoning_before_a_lone_closing_tag_stays_out_of_a_cut_answer(app, model):
    model.script(cut("secret</think>", "Half"))
    assert app.json("ask", "--json", "q", status=3)["answer"] == "Half"
    assert app.contents() == ["q", "Half"]
