"""Chat's own commands, and what is typed while it works."""

import threading

import pytest

from support.product import wait_for
from support.scripted import Hold, call, fail, tool_outputs
from support.terminal import Chat, Terminal

CTRL_C, CTRL_D, BACKSPACE = "\x03", "\x04", "\x7f"


@pytest.fixture
def app(warm_app):
    return warm_app


@pytest.fixture
def chat(app):
    editor = app.root / "editor"
    editor.write_text("#!/bin/sh\nprintf '!written\\n\\nin the editor\\n' > \"$1\"\n")
    editor.chmod(0o755)
    with Terminal([app.executable, "chat"], {**app.env, "EDITOR": str(editor)}, app.work, 120) as terminal:
        yield Chat(terminal)


def questions(app):
    return [message["content"] for message in app.stored() if message["role"] == "user"]


def test_clear_asks_first_on_a_terminal_and_the_default_is_no(app, chat):
    app.seed(["Quiz me", "a, b or c?"])
    for times, (word, reply) in enumerate([("c", ""), ("/clear", "n"), ("CLEAR", "y")], 1):
        chat.type(f"{word}\r")
        chat.terminal.see("with its 2 messages? [y/N]:", times)
        assert len(app.stored()) == 2
        chat.terminal.type(f"{reply}\r")
    chat.leave()
    assert app.stored() == []


def test_a_chat_follows_its_conversation_to_a_new_name(app, chat):
    chat.type("First\r")
    wait_for(lambda: app.file().exists() and len(app.stored()) == 2)
    app.run("history", "rename", "moved")
    chat.type("Second\r")
    chat.leave()
    assert app.contents("moved") == ["First", "ok", "Second", "ok"] and not app.file().exists()


def test_an_unknown_command_is_an_error_and_a_path_is_a_question(app):
    lines = [
        "/modle x",
        "/quit now",
        "/etc/hosts is what?",
        "/tmp is full",
        ".gitignore",
        ".new is what?",
        "/ 2",
    ]
    result = app.run("chat", input="\n".join(lines))
    assert "❌ There is no command /modle. Did you mean '/model'?" in result.stderr
    assert "❌ /quit takes nothing after it." in result.stderr
    assert questions(app) == lines[2:]


def test_model_file_and_new_apply_from_the_next_message(app, model):
    (app.work / "my notes.txt").write_text("buy milk")
    lines = [
        "one",
        ".model openai:other",
        "/file 'my notes.txt'",
        "/file gone",
        "two",
        "/new",
        "three",
        "four",
    ]
    result = app.run("chat", "-s", "Be brief.", input="\n".join([*lines, "/usage"]))
    assert [request.body["model"] for request in model.requests] == ["scripted", "other", "other", "other"]
    assert all("Be brief." in request.text for request in model.requests)
    assert questions(app) == ["one", "two\n\nFile my notes.txt:\n```\nbuy milk\n```", "three", "four"]
    assert [message.get("topic") for message in app.stored()[::2]] == [None, None, "new", None]
    assert "❌ Cannot read gone" in result.stderr
    assert "openai:other" in result.stdout


def test_tab_completes_commands_and_the_editor_writes_a_message(app, chat):
    (app.work / "notes.txt").write_text("buy milk")
    chat.type("/model op\t")
    chat.terminal.see("/model openai:scripted")
    chat.terminal.type("\r")
    chat.type("/fi\t")
    chat.terminal.see("/file")
    chat.terminal.type(" no\t")
    chat.terminal.see("/file notes.txt")
    chat.terminal.type("\r")
    chat.type("/editor\r")
    chat.leave()
    assert questions(app) == ["!written\n\nin the editor\n\nFile notes.txt:\n```\nbuy milk\n```"]


def test_the_users_own_command_runs_and_its_output_joins_the_conversation(app, model, chat):
    chat.type("!touch made; printf 'a\\033]0;own''ed\\007b%s' $((6*7)); exit 3\r")
    # One process prints and waits: a second one, started just after Ctrl-C, would miss it.
    chat.type("!echo sleep''ing > log; tail -f log\r")
    chat.terminal.see("sleeping")
    chat.terminal.type(CTRL_C)
    chat.type("!cd /\r")
    chat.terminal.see("this does not last")
    chat.type("why?\r")
    chat.leave()
    assert (app.work / "made").exists()
    assert "ab42\nExit 3\n" in chat.terminal.text and "Exit 130" in chat.terminal.text
    assert b"owned" not in chat.terminal.raw
    [request] = model.requests
    assert "ab42" in request.text and "sleeping" in request.text


def test_piped_input_runs_no_command(app):
    result = app.run("chat", "--yes", input=b"!touch made\ncaf\xe9\nth\xe9\n")
    assert not (app.work / "made").exists()
    assert questions(app)[0] == "!touch made"
    assert result.stderr.count("is not UTF-8") == 1


class Delayed:
    """A step of the script that waits until the test lets it go."""

    def __init__(self, step):
        self.step, self.started, self.release = step, threading.Event(), threading.Event()

    def __call__(self, exchange):
        self.started.set()
        self.release.wait(60)
        self.step(exchange)


def test_what_is_typed_meanwhile_goes_in_at_the_next_step_and_answers_no_approval(app, model, chat):
    model.script(step := Delayed(call("write_file", path="made", content="x")), "Finished")
    chat.type("do it\r")
    chat.terminal.until(step.started.is_set)
    chat.terminal.type(f"y\rgive tabz{BACKSPACE}s a tr")
    chat.terminal.see("Queued: y\n> give tabs a tr")
    step.release.set()
    chat.terminal.see("First finish your message")
    chat.terminal.type("y\r")
    chat.terminal.see("Allow?")
    chat.terminal.type("name it other\r")
    chat.leave()
    assert not (app.work / "made").exists()
    assert "name it other" in tool_outputs(model.requests[1])[0]
    assert "y\n\ngive tabs a try" in model.requests[1].body["messages"][-1]["content"]
    assert len(model.requests) == 2


def test_what_no_step_took_is_the_next_message_unless_the_turn_was_stopped(app, model, chat):
    model.script(first := Hold("streaming"), Hold("again"))
    chat.type("one\r")
    chat.terminal.see("streaming")
    chat.terminal.type("/new\rtwo\r")
    chat.terminal.see("Queued: two")
    first.release.set()
    chat.terminal.see("again")
    chat.terminal.type("three\r")
    chat.terminal.see("Queued: three")
    chat.terminal.type(CTRL_C)
    chat.prompts += 2
    chat.type(", mended\r")
    chat.leave()
    assert questions(app) == ["one", "two", "three, mended"]


def test_diff_undo_and_resume_reach_the_conversations_task(app, model):
    (app.work / "a.txt").write_text("old\n")
    model.script(call("write_file", path="a.txt", content="new\n"), fail(400, "No"), "Finished")
    result = app.run("chat", "--yes", input="change it\n/resume\n/diff\n/undo\n")
    assert "Finished" in result.stdout and "-old\n+new\n" in result.stdout
    assert (app.work / "a.txt").read_text() == "old\n"


def test_undo_asks_on_a_terminal_and_ctrl_d_there_keeps_the_chat(app, model, chat):
    model.script(call("write_file", path="made", content="x"), "Finished")
    app.run("ask", "--yes", "make it")
    for times, keys in enumerate([CTRL_D, "\r", "y\r"], 1):
        chat.type("/undo\r")
        chat.terminal.see("? [y/N]:", times)
        assert (app.work / "made").exists()
        chat.terminal.type(keys)
    chat.leave()
    assert not (app.work / "made").exists()
