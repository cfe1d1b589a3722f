"""Permissions between all and nothing, from the command line and in a chat on a terminal."""

import base64
import json
import re
import sys

import pytest

from support import mcp_server
from support.acting import sleepers
from support.environment import need
from support.product import wait_for
from support.scripted import call, cut, fail, say, tool_outputs
from support.terminal import Chat, Terminal
from support.website import Website

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(40))
WRITE, TOUCH = call("write_file", path="edited", content="x"), call("run_command", command="touch ran")


@pytest.fixture
def app(warm_app):
    need("bwrap")
    return warm_app


def made(app):
    return sorted(path.name for path in app.work.iterdir())


def test_read_only_refuses_notes_and_allowed_mcp_tools_too_and_makes_no_output_folder(app, model):
    app.configure(f'[mcp.m]\ncommand = "{sys.executable}"\nargs = ["{mcp_server.__file__}"]\nallow = ["*"]\n')
    model.script(call("remember", text="I like tea"), call("m__echo", text="a"), WRITE, TOUCH)
    result = app.json("ask", "--json", "--read-only", "--yes", "--accept-edits", "--output", "out", "Do it")
    refused = [(each["tool"], each["reason"]) for each in result["refused"]]
    assert refused == [(tool, "read-only") for tool in ("remember", "m__echo", "write_file")]
    assert "nothing confines an MCP server" in tool_outputs(model.requests[-1])[1]
    assert "Read-only file system" in tool_outputs(model.requests[-1])[-1]
    assert made(app) == [] and app.json("memory", "list", "--json") == []


@pytest.mark.parametrize("command", ["resume", "retry"])
def test_resume_and_retry_take_both_options(app, model, command):
    model.script(cut("Let me"))
    app.run("ask", "--yes", "Do it", status=3)
    model.script(WRITE, TOUCH, cut("And then"))
    app.run(command, "--read-only", "--yes", status=3)
    assert made(app) == []
    model.script(WRITE, TOUCH)
    assert [each["tool"] for each in app.json(command, "--accept-edits", "--json")["refused"]] == [
        "run_command"
    ]
    assert made(app) == ["edited"]


def test_a_chat_switches_permissions_and_always_asks_before_leaving_the_sandbox(app, model):
    with Terminal([app.executable, "chat", "--read-only"], app.env, app.work, 140) as terminal:
        chat = Chat(terminal)
        model.script(WRITE, "Cannot.", WRITE, TOUCH, "Partly.")
        chat.type("Do it\r")
        terminal.see("Refused an edit: this turn is read-only.")
        chat.type("/permissions acc\t")
        terminal.see("/permissions accept-edits")
        terminal.type("\r")
        chat.type("Now do it\r")
        terminal.see("[a]ll commands this turn")
        assert made(app) == ["edited"] and "No approval needed: edits" in model.requests[-1].text
        terminal.type("n\r")
        chat.type("/permissions yes\r")
        model.script(TOUCH, call("run_command", command="touch ../escaped", outside_sandbox=True))
        chat.type("Push\r")
        question = "Allow? [y]es, [N]o, or say"
        terminal.see(question)
        terminal.type("a\r")
        terminal.see(question, 2)
        assert made(app) == ["edited", "ran"] and not (app.root / "escaped").exists()
        terminal.type("y\r")
        chat.leave()
    assert (app.root / "escaped").exists()


def test_piped_text_cannot_grant_itself_permissions(app, model):
    model.script(WRITE)
    assert "only to read-only" in app.run("chat", input="/permissions yes\nDo it\n").stderr
    assert made(app) == []


@pytest.mark.parametrize("ending", ["quit", "/jobs stop", "/permissions read-only"])
def test_a_server_lives_through_a_chat_and_opens_the_guard_for_nothing_else(app, model, ending):
    (app.work / "page").write_text("served by the job")
    tag = f"300.{model.server_port}"

    def fetch_own(exchange):
        port = re.search(r"port (\d+)", exchange.received.text)[1]
        call("fetch_page", url=f"http://localhost:{port}/page")(exchange)

    def until_listening(exchange):
        if "Serving" not in exchange.received.text:
            model.steps.insert(0, until_listening)
            return call("read_background", wait=30)(exchange)
        return say("Up.")(exchange)

    server = f"sleep {tag} & python -m http.server --bind 127.0.0.1 0"
    with (
        Website({"/": "private"}) as site,
        Terminal([app.executable, "chat", "-y"], app.env, app.work) as terminal,
    ):
        chat = Chat(terminal)
        model.script(call("run_command", command=server, background=True), until_listening)
        model.script(fetch_own, call("fetch_page", url=site.url), "Checked.")
        chat.type("Serve\r")
        chat.type("Check\r")
        terminal.see("Checked.")
        own, other = tool_outputs(model.requests[-1])[-2:]
        assert own.endswith("served by the job") and "not fetched" in other and not site.requests
        assert "Background jobs: 1 is `sleep" in model.requests[-1].text and sleepers(tag)
        chat.type(f"{ending}\r")
        terminal.see("Stopped sleep")
        wait_for(lambda: not sleepers(tag))


def test_the_model_sees_an_image_that_it_reads_and_one_that_cannot_see_goes_on(app, model):
    (app.work / "plot").write_bytes(PNG)
    model.script(call("read_file", path="plot"), call("list_files"))
    app.run("ask", "Look")
    messages = model.requests[-1].body["messages"]
    assert [message["role"] for message in messages[-5:]] == [
        "assistant",
        "tool",
        "user",
        "assistant",
        "tool",
    ]
    assert base64.b64encode(PNG).decode() in json.dumps(messages[-3])

    for name, refusal in {
        "blind": "this model does not support images",
        "picky": "invalid image data",
    }.items():
        model.script(call("read_file", path="plot"), fail(400, refusal), "I cannot see it.")
        assert app.run("ask", "-m", f"openai:{name}", "Look again").stdout.strip() == "I cannot see it."
        assert "base64" not in json.dumps(model.requests[-1].body)


def test_at_path_attaches_files_but_no_secret_and_no_other_word(app, model):
    for name, text in {
        "a b.txt": "spaced",
        "notes.txt": "noted",
        ".env": "hunter2",
        "code": "quoted",
    }.items():
        (app.work / name).write_text(f"<{text}>")
    (app.work / "binary").write_bytes(b"\0\1")
    message = (
        'Compare @notes.txt:3-5, @"a b.txt" and @./notes.txt; not @.env, @binary, `@code`, me@code or @nobody'
    )
    said = app.run("chat", input=f"{message}\n").stderr
    sent = model.requests[-1].messages[-1]["content"]
    assert sent.startswith(message) and re.findall("<(.*)>", sent) == ["noted", "spaced"]
    assert (
        "Attached notes.txt" in said and "@.env is not attached" in said and "@binary is not attached" in said
    )
