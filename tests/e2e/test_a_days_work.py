"""One day in `chat`, through the real daemon, sandbox and a terminal."""

import os
import re
from pathlib import Path

import psutil

from support.environment import need
from support.projects import CALCULATOR, git, make_repository
from support.scripted import call, say, tool_outputs
from support.terminal import Chat, Terminal

SERVER = """\
from http.server import BaseHTTPRequestHandler, HTTPServer
from calc import add

class Sum(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % add(*map(int, self.path.split("/")[1:])))

server = HTTPServer(("127.0.0.1", 0), Sum)
print("listening on", server.server_port)
server.serve_forever()
"""
CLIENT = "import sys, urllib.request\nprint('sum', int(urllib.request.urlopen(sys.argv[1]).read()))\n"
FILES = CALCULATOR | {
    "serve.py": SERVER,
    "get.py": CLIENT,
    "AGENTS.md": "Start each commit subject with `calc:`.\n",
}


def reading(pattern, step):
    """A step that can be taken only if the request holds what it needs."""
    return lambda exchange: step(re.findall(pattern, exchange.received.text)[-1])(exchange)


def command(text, **options):
    return call("run_command", command=text, **options)


def servers_in(folder):
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if "serve.py" in (process.info["cmdline"] or ()) and process.info["cwd"] == os.fspath(folder)
    ]


def test_a_rule_a_fix_a_redirection_a_server_a_commit_and_an_undo(app, model):
    need("bwrap")
    work = make_repository(app.work, FILES)
    Path(app.env["HOME"], ".gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.invalid\n")
    model.script(
        command("python -m unittest"),
        call("grep", pattern=r"return a \W b"),
        reading(r"(\S+):\d+: +return", lambda path: call("read_file", path=path)),
        call("edit_file", path="test_calc.py", old="5)", new="-1)"),
        reading(r"leave the test and fix (\S+)", lambda path: call("edit_file", path=path, old="-", new="+")),
        command("python -m unittest -v"),
        "Fixed.",
        command("python serve.py", background=True),
        call("read_background", wait=1),
        reading(r"listening on (\d+)", lambda port: command(f"python get.py http://127.0.0.1:{port}/40/2")),
        reading(r"subject with `(\w+:)`", lambda p: command(f"git commit -am '{p} add'", git_write=True)),
        "Committed.",
        command("rm total.py; echo 'def add(*terms): return sum(terms)' > calc.py"),
        "Simplified.",
        reading(r"`undo`.* Restored: ([\w., ]+)", lambda files: say(f"Back as before: {files}")),
    )
    asked = 0

    def reply(keys, to):
        nonlocal asked
        terminal.see("Allow?", asked := asked + 1)
        assert to in terminal.text.split("Allow?")[-2]
        terminal.type(f"{keys}\r")

    with Terminal([app.executable, "chat"], app.env, work, columns=200) as terminal:
        chat = Chat(terminal)
        chat.type("Fix the failing test\r")
        reply("always", to="python -m unittest *")
        reply("leave the test and fix calc.py", to="+        self.assertEqual(add(2, 3), -1)")
        reply("y", to="+    return a + b")
        terminal.see("Fixed.")
        assert {r"Searched for return a \W b", "Read calc.py", "    OK"} <= set(terminal.lines)
        assert '"python -m unittest *"' in (app.home / "config.toml").read_text()

        chat.type("Try it through the server, then commit\r")
        reply("a", to="in the background")
        terminal.see("Allow?", asked + 1)
        assert "    sum 42" in terminal.lines and servers_in(work)
        reply("y", to="but not its hooks or configuration")  # "all this turn" did not cover it
        chat.type("/jobs stop\r")
        terminal.see("Stopped python serve.py")
        assert not servers_in(work)
        assert git(work, "log", "-1", "--format=%an: %s", "--name-only").split() == [
            "Dev:",
            "calc:",
            "add",
            "calc.py",
        ]

        chat.type("Simplify it\r")
        reply("y", to="rm total.py")
        terminal.see("Files deleted")
        assert git(work, "status", "--short") == " M calc.py\n D total.py\n"
        chat.type("/undo\r")
        terminal.see("Undo this turn")
        terminal.type("y\r")
        chat.type("Where are we?\r")
        terminal.see("Back as before: calc.py, total.py")
        chat.type("quit\r")
        assert terminal.finish() == 0

    assert git(work, "status", "--short") == "" and "a + b" in (work / "calc.py").read_text()
    assert "FAILED" in tool_outputs(model.requests[1])[0] and not model.steps
