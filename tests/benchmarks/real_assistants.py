"""Runs the real Codex and opencode on a scripted model, follows what they write, and lets them search it.

npm install --prefix FOLDER @openai/codex opencode-ai
bwrap --unshare-net --unshare-pid --dev-bind / / --proc /proc \
    python tests/benchmarks/real_assistants.py --codex FOLDER/.../codex --opencode FOLDER/.../opencode
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.product import Product
from support.scripted import ScriptedModel, call, calls
from support.transcripts import github_token

COMMAND = "cat output.txt"
LEFT_OUT = ("TOOL OUTPUT", "INJECTED", "REASONING", "repomaster_data", github_token())
SEARCH = {"query": "Which port does the staging database use?"}


def respond(*items):
    """A step in the Responses API, which alone Codex speaks."""

    def step(exchange):
        exchange.start_stream()
        for item in items:
            exchange.event({"type": "response.output_item.done", "item": item})
        exchange.event({"type": "response.completed", "response": {"id": "r"}})
        exchange.write(b"")

    return step


def message(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def function(name, arguments, call_id, **more):
    return {
        "type": "function_call",
        "name": name,
        "arguments": json.dumps(arguments),
        "call_id": call_id,
        **more,
    }


class Assistant:
    def __init__(self, program, app, model):
        self.program, self.app, self.model = program, app, model
        self.env = {name: value for name, value in app.env.items() if not name.startswith("OPENAI")}
        self.set_up(Path(app.env["HOME"]))

    def run(self, *arguments):
        options = {"env": self.env, "cwd": self.app.work, "stdin": subprocess.DEVNULL, "timeout": 300}
        result = subprocess.run([self.program, *arguments], capture_output=True, text=True, **options)
        assert result.returncode == 0 and not self.model.steps, result
        return result.stdout.strip()


class Codex(Assistant):
    kind = "codex"

    def set_up(self, home):
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(
            'model = "scripted"\nmodel_provider = "lab"\nsandbox_mode = "workspace-write"\n'
            f'[model_providers.lab]\nname = "lab"\nbase_url = "{self.model.url}"\nwire_api = "responses"\n'
        )
        self.run(
            "mcp", "add", "repomaster", f"--env=REPOMASTER_HOME={self.app.home}", "--", "repomaster", "mcp"
        )

    def work(self, question, answer):
        thought = {"type": "reasoning", "id": "t", "summary": [{"type": "summary_text", "text": "REASONING"}]}
        patch = (
            "apply_patch <<'END'\n*** Begin Patch\n*** Add File: codex.txt\n+TOOL OUTPUT\n*** End Patch\nEND"
        )
        self.model.script(
            respond(thought, message("Looking."), function("exec_command", {"cmd": COMMAND}, "1")),
            respond(function("exec_command", {"cmd": patch}, "2")),
            respond(message(answer)),
        )
        self.run("exec", question)

    def search(self, question, answer):
        def call_search(exchange):
            flat = "mcp__repomaster__search_memory"  # as versions without namespaces offer it
            if any(tool.get("name") == flat for tool in exchange.received.body["tools"]):
                respond(function(flat, SEARCH, "3"))(exchange)
            else:
                respond(function("search_memory", SEARCH, "3", namespace="mcp__repomaster"))(exchange)

        self.model.script(call_search, respond(message(answer)))
        waiting = [
            "-c",
            "mcp_servers.repomaster.required=true",
            "-c",
            "mcp_servers.repomaster.startup_timeout_sec=60",
        ]
        self.run(*waiting, "exec", "resume", "--last", question)
        return json.dumps(self.model.requests[-1].body["input"][-1])


class Opencode(Assistant):
    kind = "opencode"

    def set_up(self, home):
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": self.model.url}}
        config = {
            "model": "lab/scripted",
            "provider": {"lab": provider | {"models": {"scripted": {}}}},
            "mcp": {"repomaster": {"type": "local", "command": ["repomaster", "mcp"], "timeout": 60_000}},
        }
        (home / ".config/opencode").mkdir(parents=True)
        (home / ".config/opencode/opencode.json").write_text(json.dumps(config))
        self.env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"

    def work(self, question, answer):
        def think_and_say(exchange):
            exchange.start_stream()
            exchange.delta(reasoning_content="REASONING")
            exchange.delta(content=answer)
            exchange.finish()

        self.model.script(
            calls(("bash", json.dumps({"command": COMMAND, "description": "Read"})), text="Looking."),
            call("write", filePath=str(self.app.work / "opencode.txt"), content="TOOL OUTPUT"),
            think_and_say,
        )
        self.run("run", "--title", "Ports", *question.split())

    def search(self, question, answer):
        self.model.script(call("repomaster_search_memory", **SEARCH), answer)
        self.run("run", "--continue", *question.split())
        return self.model.requests[-1].body["messages"][-1]["content"]


def copy_of(app, kind):
    (source,) = (each for each in app.json("sources", "sync", "--json")["sources"] if each["kind"] == kind)
    assert not source["skipped"] and not source["problems"], source
    (folder,) = Path(app.paths.conversations).glob(f"@{kind}-*")
    messages = app.stored(folder.name)
    assert not any(text in json.dumps(messages) for text in LEFT_OUT), messages
    return messages


def check(app, assistants):
    ports = {assistant: 6543 + number for number, assistant in enumerate(assistants)}
    for assistant, port in ports.items():
        assistant.work(f"Move staging with {github_token()}", f"The staging database uses port {port}.")
        app.run("sources", "add", assistant.kind)
        question, answer = copy_of(app, assistant.kind)
        assert question["content"] == "Move staging with [masked]", question
        assert question["cwd"] == str(app.work) and question["project"] and question["time"], question
        assert answer["content"] == f"Looking.\n\nThe staging database uses port {port}.", answer
        assert answer["actions"] == f"ran {COMMAND}\nedited {app.work}/{assistant.kind}.txt", answer
        assert answer["model"] == "lab:scripted", answer
        print(f"{assistant.kind} {assistant.run('--version')}: its transcript was copied")
    for assistant in assistants:
        found = assistant.search("Search your memory", "Found it.")
        assert all(f"port {port}" in found for port in ports.values()), found
        later = [each["content"] for each in copy_of(app, assistant.kind)[2:]]
        assert later == ["Search your memory", "Found it."], later
        print(
            f"{assistant.kind}: found every assistant's answer over MCP, and its resumed session was copied"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for kind in (Codex, Opencode):
        parser.add_argument(f"--{kind.kind}", metavar="PROGRAM")
    programs = {
        kind: path
        for kind, path in zip((Codex, Opencode), vars(parser.parse_args()).values(), strict=True)
        if path
    }
    if not programs:
        parser.error("name at least one program")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("run this in a network namespace that has only loopback")
    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model, Product(root, model.url) as app:
        subprocess.run(["git", "init", "-q", app.work], check=True, env=app.env)
        (app.work / "AGENTS.md").write_text("INJECTED")
        (app.work / "output.txt").write_text("TOOL OUTPUT")
        check(app, [kind(path, app, model) for kind, path in programs.items()])


if __name__ == "__main__":
    main()
