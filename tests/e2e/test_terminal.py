"""The product on a pseudo-terminal, judged by what an emulator shows, and `chat` on a pipe."""

import json
from pathlib import Path

import pexpect
import pytest

from support.environment import need
from support.scripted import Hold, call, cut, fail, say
from support.terminal import PROMPT, Chat, Terminal

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


@pytest.fixture
def app(warm_app):
    return warm_app


def run(app, command, columns=80, rows=24, **env):
    line = command if "|" in command else f"exec {command}"
    return Terminal(["sh", "-c", line], {**app.env, **env}, app.work, columns, rows)


@pytest.fixture
def chat(app):
    with run(app, "repomaster chat") as terminal:
        yield Chat(terminal)


def test_chat_edits_lines_and_shares_the_conversation_with_ask(app, model, chat):
    app.run("ask", "from ask")
    model.script("A **fine** answer")
    chat.type(f"helo{LEFT}l\r")
    chat.type("\r")
    chat.type("H\r")
    chat.leave()
    assert app.contents() == ["from ask", "ok", "hello", "A **fine** answer"]
    assert "from ask" in model.requests[-1].text
    assert "Task result:\nA fine answer\n" in chat.terminal.text
    assert "Conversation History (4 messages):" in chat.terminal.text
    assert chat.terminal.cell("fine").bold


def test_a_paste_is_one_message_and_alt_enter_begins_a_line(app, chat):
    chat.type("\x1b[200~def f():\r\n\treturn 'é'\rquit\x1b[201~\r")
    chat.type("one\x1b\rtwo\r")
    chat.leave(CTRL_D)
    assert app.contents() == ["def f():\n\treturn 'é'\nquit", "ok", "one\ntwo", "ok"]


def test_a_paste_during_an_answer_is_one_message_and_the_mode_ends_with_the_chat(app, model):
    model.script(hold := Hold("streaming"))
    with pexpect.spawn(app.executable, ["chat"], env=app.env, cwd=app.work, timeout=60) as terminal:
        terminal.expect_exact(PROMPT)
        terminal.send("q1\r")
        terminal.expect_exact("streaming")
        assert terminal.before.rindex(b"\x1b[?2004h") > terminal.before.rindex(b"\x1b[?2004l")
        terminal.send("\x1b[200~one\rc\rtwo\x1b[201~")
        hold.release.set()
        terminal.expect_exact("two")
        terminal.send("\r")
        terminal.expect_exact("ok")
        terminal.expect_exact(PROMPT)
        terminal.send("/exit\r")
        assert terminal.read().endswith(b"\x1b[?2004l")
    assert app.contents() == ["q1", "streamingdone", "one\nc\ntwo", "ok"]


def test_chat_retries_and_helps_without_asking_the_model_about_it(app, model):
    model.script(cut("half"), "whole")
    result = app.run("chat", input="q1\n/help\n/retry\n")
    assert "Alt-Enter" in result.stderr and "repomaster retry" not in result.stderr
    assert app.contents() == ["q1", "whole"]


def test_up_recalls_an_earlier_chats_input_but_not_what_was_forgotten(app, chat):
    chat.type("kept question\r")
    chat.leave()
    with run(app, "repomaster chat") as terminal:
        second = Chat(terminal)
        second.type(f"{UP}\r")
        second.type("hunter2\r")
        terminal.see(PROMPT, 3)
        app.run("history", "forget", "hunter2", "--yes")
        second.type("\r")
        second.type(f"{UP}{UP}{UP} again\r")
        second.leave()
    assert [text for text in app.contents() if "kept" in text] == [
        *["kept question"] * 2,
        "kept question again",
    ]
    entries = Path(app.paths.input_history).read_text()
    assert "hunter2" not in entries
    assert json.loads(entries.splitlines()[0]) == "kept question"


def test_ctrl_c_and_errors_end_the_turn_but_not_the_chat(app, model, chat):
    held = Hold("The first half")
    model.script(held, fail(401, "Incorrect API key"), "Still here")
    chat.type("one\r")
    chat.terminal.see("The first half")
    chat.terminal.type(CTRL_C)
    chat.type(f"never sent{CTRL_C}")
    chat.type("two\r")
    chat.type("three\r")
    chat.leave()
    assert held.hung_up.wait(30)
    assert "The first half\nStopped.\n" in chat.terminal.text
    assert chat.terminal.text.count("❌") == 1
    assert app.contents() == ["one", "The first half", "two", "three", "Still here"]
    assert app.stored()[1]["status"] == "interrupted"


def test_ask_shows_a_status_while_it_waits_and_ctrl_c_clears_it(app, model):
    held = Hold()
    model.script(held)
    with run(app, "repomaster ask question") as terminal:
        terminal.until(
            lambda: held.started.is_set() and terminal.text[:1] in tuple("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), "a spinner"
        )
        terminal.type(CTRL_C)
        assert terminal.finish() == 130
        assert terminal.text == ""


@pytest.mark.parametrize(("key", "ran"), [("y", True), ("n", False)])
def test_a_command_waits_for_approval_although_stdin_is_a_pipe(app, model, key, ran):
    need("bwrap")
    held = Hold()

    def after_typing(exchange):
        held.started.set()
        held.release.wait(60)
        call("run_command", command="touch made")(exchange)

    model.script(after_typing, "Finished")
    with run(app, "echo y | repomaster ask --mode general_assistant 'do it'") as terminal:
        terminal.until(held.started.is_set, "the request")
        terminal.type("y\r")
        held.release.set()
        terminal.see("Allow?")
        assert "  touch made" in terminal.lines
        assert not (app.work / "made").exists()
        terminal.type(f"{key}\r")
        assert terminal.finish() == 0
        assert "Finished" in terminal.lines
    assert (app.work / "made").exists() == ran


@pytest.mark.parametrize(("columns", "env"), [(80, {}), (40, {"NO_COLOR": "1"})])
def test_a_long_answer_is_rendered_once_and_its_escapes_are_dropped(app, model, columns, env):
    code = [f"import module_{n}" for n in range(30)]
    words = " ".join(f"word{n}" for n in range(200))
    source = "\n".join(["# Title\x1b]0;owned\x07\x1b[2J", words, "```python", *code, "```", "- end"])
    model.script(say(*(source[n : n + 7] for n in range(0, len(source), 7))))
    with run(app, "repomaster ask question", columns, rows=10, **env) as terminal:
        assert terminal.finish() == 0
    assert terminal.lines[0] == "Title"
    assert " ".join(terminal.lines[1:-33]) == words
    assert terminal.lines[-33:] == ["", *code, "", "• end"]
    assert terminal.cell("import").fg == ("default" if env else "magenta")
    assert b"owned" not in terminal.raw
    assert app.contents()[-1] == source


@pytest.mark.parametrize(
    ("mode", "prompt", "heading"),
    [
        ("unified", "🤖 Please describe your task: ", "📋 Task result:"),
        ("general_assistant", "💻 Please describe your task: ", "📋 Task result:"),
        ("deepsearch", "🤔 Please enter search question: ", "🔍 Searching...\n"),
    ],
)
def test_each_piped_line_is_a_turn_and_stdout_has_only_the_answers(app, model, mode, prompt, heading):
    result = app.run("chat", "--mode", mode, input=b"\xef\xbb\xbfone\r\n\r\n  caf\xe9")
    assert result.stdout == "".join(f"{answer}\n" for answer in app.contents(mode=mode)[1::2])
    assert result.stderr.count(prompt) == 4
    assert result.stderr.count(heading) == 2
    assert app.contents(mode=mode)[::2] == ["one", "caf\ufffd"]
    assert result.stdout.splitlines().count("ok") == 2


def test_the_commands_work_in_any_letter_case_and_reach_no_model(app, model):
    app.seed([f"message {n}" for n in range(8)])
    result = app.run("chat", input="History\nC\nh\nExit\nnever asked\n")
    assert "(8 messages):" in result.stdout
    assert "6. Assistant: message 7\n... and 2 earlier messages" in result.stdout
    assert result.stdout.endswith("✅ Conversation history cleared\n📝 No conversation history\n")
    assert (app.stored(), model.requests) == ([], [])


def test_repository_mode_asks_for_a_repository_and_input_data(app, model):
    repository, data = app.root / "my repo", app.root / "figures.csv"
    repository.mkdir()
    data.write_text("1,2\n")
    turns = [
        ["no repository", ""],
        ["wrong repository", "nowhere", "n"],
        ["first", f"'{repository}'", "Y", str(data)],
        ["second", str(repository), "yes", "missing.csv"],
    ]
    result = app.run("chat", "--mode", "repository_agent", input="".join("\n".join(t) + "\n" for t in turns))
    assert "❌ Repository path cannot be empty" in result.stderr
    assert "nowhere is neither a folder nor a git URL" in result.stderr
    assert "missing.csv does not exist" in result.stderr
    assert result.stderr.count("📂 Please enter data file path: ") == 2
    questions = app.contents(mode="repository_agent")[::2]
    assert questions == [f"Task: {task}\nRepository: {repository}" for task in ("first", "second")]
    assert "figures.csv" in model.requests[0].text


def test_a_repository_on_the_command_line_is_not_asked_for(app):
    result = app.run("chat", "--mode", "repository_agent", "--repo", ".", input="one\ntwo\n")
    assert result.stdout == "ok\nok\n"
    assert "📁" not in result.stderr


def test_a_cut_answer_is_reported_and_the_next_line_is_asked(app, model):
    model.script(cut("half"), "whole")
    result = app.run("chat", input="one\ntwo\n")
    assert result.stdout == "half\nwhole\n"
    assert result.stderr.count("❌") == 1


def test_binary_input_is_refused(app, model):
    assert "binary" in app.run("chat", input=b"\x7fELF\0\0\nmore\n", status=2).stderr
    assert not model.requests


def test_an_unquoted_word_that_starts_a_conversation_is_named_once(app):
    for expected in ["Starting a conversation named 'and'\nok", "ok"]:
        with run(app, "repomaster ask -c and why not") as terminal:
            assert (terminal.finish(), terminal.text) == (0, expected)


def test_globs_and_formulas_reach_the_screen_whole(app, model):
    model.script(answer := r"Ignore *.log and **/*.tmp, where $p\,q$ holds.")
    with run(app, "repomaster ask question") as terminal:
        assert (terminal.finish(), terminal.text) == (0, answer)


def test_a_pipe_that_brought_nothing_is_mentioned_on_a_terminal_alone(app):
    with run(app, "true | repomaster ask 'Review this'") as terminal:
        assert (terminal.finish(), terminal.text) == (0, "Note: standard input was empty.\nok")
    assert app.run("ask", "Review this", input="").stderr == ""
