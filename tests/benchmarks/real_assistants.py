"""Runs the real assistants on a scripted model, follows what they write, and lets some of them search it.

npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex opencode-ai @google/gemini-cli \\
    @earendil-works/pi-coding-agent @github/copilot; pip install aider-chat
bwrap --unshare-net --unshare-pid --dev-bind / / --proc /proc python tests/benchmarks/real_assistants.py \\
    --claude-code PROGRAM --codex PROGRAM --gemini PROGRAM ...
"""

import argparse
import itertools
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from repomaster.shared.work import edits_of, line_hash, steps_of
from support.product import Product
from support.scripted import ScriptedModel, call, calls, say
from support.transcripts import github_token

COMMAND, FAILING, REFUSED = "cat output.txt", "cat missing.txt", "rm -r ledger"
ERROR = "cat: missing.txt: No such file or directory"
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
    searches = True  # through our MCP server
    outcomes = (("ok", []), ("failed", [ERROR]), ("ok", []))  # of COMMAND, FAILING and an edit
    said = ()  # while the turn ran

    def __init__(self, program, app, model):
        self.program, self.app, self.model = program, app, model
        self.env = {name: value for name, value in app.env.items() if not name.startswith("OPENAI")}
        self.set_up(Path(app.env["HOME"]))

    def run(self, *arguments, typed=""):
        options = {"env": self.env, "cwd": self.app.work, "input": typed, "timeout": 300}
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
            respond(function("exec_command", {"cmd": FAILING}, "f")),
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
            call("bash", command=FAILING, description="Read"),
            call("write", filePath=str(self.app.work / "opencode.txt"), content="TOOL OUTPUT"),
            think_and_say,
        )
        self.run("run", "--title", "Ports", *question.split())

    def search(self, question, answer):
        self.model.script(call("repomaster_search_memory", **SEARCH), answer)
        self.run("run", "--continue", *question.split())
        return self.model.requests[-1].body["messages"][-1]["content"]


class ClaudeCode(Assistant):
    """Driven through its SDK's protocol, which lets us refuse a step, answer, and type while a turn runs."""

    kind, searches = "claude-code", False
    outcomes = (*Assistant.outcomes, ("refused", []))
    said = ("Also check the logs", "Keep the ledger", "> Which queue?\nDramatiq")

    def set_up(self, home):
        self.env |= {"ANTHROPIC_BASE_URL": self.model.root, "ANTHROPIC_API_KEY": "made-up"}
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo INJECTED"}]}]}
        (home / ".claude").mkdir()
        (home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))

    def work(self, question, answer):
        numbers = itertools.count()

        def use(name, text="", **arguments):
            def step(exchange):
                exchange.path = exchange.received.path = exchange.path.partition("?")[0]
                exchange.start_stream()
                exchange.delta(content=text)
                called = {"name": name, "arguments": json.dumps(arguments)}
                if name:
                    exchange.delta(
                        tool_calls=[{"index": 0, "id": f"toolu_{next(numbers)}", "function": called}]
                    )
                exchange.finish("tool_calls" if name else "stop")

            return step

        options = [{"label": label, "description": label} for label in ("Celery", "Dramatiq")]
        asked = {"question": "Which queue?", "header": "Queue", "multiSelect": False, "options": options}
        self.model.script(
            use("Bash", "Looking.", command=COMMAND),
            use("Bash", command=FAILING),
            use("Write", file_path=str(self.app.work / "claude-code.txt"), content="TOOL OUTPUT"),
            use("Bash", command=REFUSED),
            use("AskUserQuestion", questions=[asked]),
            use("Agent", description="Find", prompt="Find it", run_in_background=False),
            use("Write", file_path=str(self.app.work / "agent.txt"), content="TOOL OUTPUT"),
            use("", "The report."),
            use("", answer),
        )
        flags = "-p --verbose --input-format stream-json --output-format stream-json --permission-prompt-tool stdio"
        command = [self.program, *flags.split(), "--permission-mode", "default", "--name", "Ports"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.env, cwd=self.app.work, **pipes) as process:

            def send(**fields):
                print(json.dumps(fields), file=process.stdin, flush=True)

            send(type="user", message={"role": "user", "content": question})
            for event in itertools.takewhile(
                lambda each: each["type"] != "result", map(json.loads, process.stdout)
            ):
                if event["type"] == "control_request":
                    given = event["request"]["input"]
                    decision = {"behavior": "allow", "updatedInput": given}
                    if given.get("command") == REFUSED:
                        decision = {"behavior": "deny", "message": self.said[1]}
                    elif "questions" in given:
                        given["answers"] = {"Which queue?": "Dramatiq"}
                    elif given.get("file_path", "").endswith("claude-code.txt"):
                        send(type="user", message={"role": "user", "content": self.said[0]})
                        time.sleep(1)
                    response = {"subtype": "success", "request_id": event["request_id"], "response": decision}
                    send(type="control_response", response=response)
            process.communicate(timeout=60)
        assert not self.model.steps


class Aider(Assistant):
    kind, searches = "aider", False
    outcomes = (("ok", []), ("refused", []))

    def set_up(self, home):
        self.env |= {"OPENAI_API_BASE": self.model.url, "OPENAI_API_KEY": "made-up"}
        self.env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

    def work(self, question, answer):
        edit = "aider.txt\n```\n<<<<<<< SEARCH\n=======\nport = 1\n>>>>>>> REPLACE\n```"
        self.model.script(say(f"Looking.\n\n{edit}\n\n```bash\n{REFUSED}\n```\n\n{answer}"))
        (self.app.work / "aider.txt").touch()
        off = "show-model-warnings check-update analytics git show-release-notes fancy-input pretty"
        flags = ["--model=openai/scripted", "--edit-format=diff", *(f"--no-{each}" for each in off.split())]
        self.run(*flags, "aider.txt", typed=f"{question}\nn\n/exit\n")


class NodeAssistant(Assistant):
    def __init__(self, program, app, model):
        super().__init__(program, app, model)
        self.env["PATH"] += f":{Path(shutil.which('node')).parent}"

    def mcp_servers(self):
        env = {"REPOMASTER_HOME": str(self.app.home)}
        return {"mcpServers": {"repomaster": {"command": "repomaster", "args": ["mcp"], "env": env}}}


class Gemini(NodeAssistant):
    """Its hooks inject context, and its history is compressed when it is resumed."""

    kind = "gemini"

    def set_up(self, home):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.root, "GEMINI_API_KEY": "made-up"}
        self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        output = json.dumps({"hookSpecificOutput": {"additionalContext": "INJECTED"}})
        hook = [{"hooks": [{"type": "command", "command": f"echo '{output}'"}]}]
        self.settings = self.mcp_servers() | {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "hooks": {"BeforeAgent": hook},
        }
        self.file = home / ".gemini/settings.json"
        self.file.parent.mkdir()
        self.file.write_text(json.dumps(self.settings))

    @staticmethod
    def step(text="", name="", **arguments):
        parts = [{"text": "REASONING", "thought": True}, {"text": text}]
        parts += [{"functionCall": {"name": name, "args": arguments}}] if name else []
        reply = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}

        def step(exchange):
            if "stream" not in exchange.path:
                return exchange.respond(200, reply)
            exchange.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
            exchange.event(reply)
            return exchange.write(b"")

        return step

    def work(self, question, answer):
        self.model.script(
            self.step("Looking.", "run_shell_command", command=COMMAND),
            self.step("", "run_shell_command", command=FAILING),
            self.step("", "write_file", file_path="gemini.txt", content="TOOL OUTPUT"),
            self.step(answer),
        )
        self.run("-m", "scripted", "--yolo", "-p", question)
        assert "INJECTED</hook_context>" in json.dumps(self.model.requests[-1].body)

    def search(self, question, answer):
        self.model.script(self.step("", "mcp_repomaster_search_memory", **SEARCH), self.step(answer))
        self.run("-m", "scripted", "--yolo", "--resume", "latest", "-p", question)
        return json.dumps(self.model.requests[-1].body["contents"][-1])

    def go_on(self, question, answer):
        self.file.write_text(json.dumps(self.settings | {"model": {"compressionThreshold": 1e-9}}))
        summary = self.step("<state_snapshot>INJECTED</state_snapshot>")
        self.model.script(summary, summary, self.step(answer))
        self.run("-m", "scripted", "--resume", "latest", "-p", question)


class Pi(NodeAssistant):
    """Driven through its RPC mode, which lets us type while a turn runs."""

    kind, searches, said = "pi", False, ("Also check the logs",)

    def set_up(self, home):
        lab = {"baseUrl": self.model.url, "api": "openai-completions", "apiKey": "made-up"}
        self.folder = home / ".pi/agent"
        self.folder.mkdir(parents=True)
        models = {"providers": {"lab": lab | {"models": [{"id": "scripted"}]}}}
        (self.folder / "models.json").write_text(json.dumps(models))
        self.env["PI_OFFLINE"] = "1"

    def work(self, question, answer):
        command = [self.program, "--model", "lab/scripted", "--mode", "rpc"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.env, cwd=self.app.work, **pipes) as process:

            def send(kind, text):
                print(json.dumps({"type": kind, "message": text}), file=process.stdin, flush=True)

            def steered(exchange):
                send("steer", self.said[0])
                time.sleep(1)
                call("bash", command=FAILING)(exchange)

            first = calls(("bash", json.dumps({"command": COMMAND})), text="Looking.", reasoning="REASONING")
            self.model.script(first, steered, call("write", path="pi.txt", content="TOOL OUTPUT"), answer)
            send("prompt", question)
            assert any(json.loads(line)["type"] == "agent_end" for line in process.stdout)
            process.communicate(timeout=60)

    def go_on(self, question, answer):
        self.model.script(answer)
        self.run(
            "--model", "lab/scripted", "--fork", next(self.folder.glob("sessions/*/*.jsonl")), "-p", question
        )


class Copilot(NodeAssistant):
    """It needs no login with a model provider of one's own."""

    kind, outcomes = "copilot", (*Assistant.outcomes, ("refused", []))

    def set_up(self, home):
        self.env |= {"COPILOT_PROVIDER_BASE_URL": self.model.url, "COPILOT_PROVIDER_API_KEY": "made-up"}
        self.env |= {"COPILOT_MODEL": "scripted", "COPILOT_OFFLINE": "true"}
        (home / ".copilot").mkdir()
        (home / ".copilot/mcp-config.json").write_text(json.dumps(self.mcp_servers()))

    def use(self, name, text="", **arguments):
        """It takes a call only with its type."""

        def step(exchange):
            function = {"name": name, "arguments": json.dumps(arguments)}
            called = {
                "index": 0,
                "id": f"call_{len(self.model.requests)}",
                "type": "function",
                "function": function,
            }
            exchange.start_stream()
            exchange.delta(reasoning_content="REASONING", content=text, tool_calls=[called])
            exchange.finish("tool_calls")

        return step

    def work(self, question, answer):
        self.model.script(
            self.use("bash", "Looking.", command=COMMAND, description="Read"),
            self.use("bash", command=FAILING, description="Read"),
            self.use("create", path=str(self.app.work / "copilot.txt"), file_text="TOOL OUTPUT"),
            self.use("bash", command=REFUSED, description="Remove"),
            answer,
        )
        self.run("--allow-all-tools", "--deny-tool", "shell(rm)", "-p", question)

    def search(self, question, answer):
        self.model.script(self.use("repomaster-search_memory", **SEARCH), answer)
        self.run("--allow-all-tools", "--continue", "-p", question)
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
        question, *rest = copy_of(app, assistant.kind)
        assert question["content"] == "Move staging with [masked]", question
        assert question["cwd"] == str(app.work) and question["project"] and question["time"], question
        assert tuple(each["content"] for each in rest if each["role"] == "user") == assistant.said, rest
        words = "\n".join(each["content"] for each in rest)
        assert re.fullmatch(rf"(?s)Looking\.\n.*The staging database uses port {port}\.", words), words
        outcomes = tuple((step.outcome, step.errors) for each in rest for step in steps_of(each))
        edits = {path: added for each in rest for path, added in edits_of(each).items()}
        if assistant.kind == "claude-code":
            assert "The report." in words and edits.pop("agent.txt"), rest
            outcomes = outcomes[:-1]
        assert outcomes == assistant.outcomes, rest
        line = "port = 1" if assistant.kind == "aider" else "TOOL OUTPUT"
        assert edits == {f"{assistant.kind}.txt": [line_hash(line)]}, edits
        print(f"{assistant.kind} {assistant.run('--version')}: its transcript was copied")
    for assistant in (each for each in assistants if each.searches):
        found = assistant.search("Search your memory", "Found it.")
        assert all(f"port {port}" in found for port in ports.values()), found
        later = [each["content"] for each in copy_of(app, assistant.kind)[2:]]
        assert later == ["Search your memory", "Found it."], later
        print(
            f"{assistant.kind}: found every assistant's answer over MCP, and its resumed session was copied"
        )
    for assistant in (each for each in assistants if hasattr(each, "go_on")):
        assistant.go_on("Go on", "Gone on.")
        app.run("sources", "sync")
        folders = Path(app.paths.conversations).glob(f"@{assistant.kind}-*")
        words = [each["content"] for folder in folders for each in app.stored(folder.name)]
        assert {"Go on", "Gone on."} <= set(words) and len(set(words)) == len(words), words
        assert "INJECTED" not in str(words), words
        print(f"{assistant.kind}: a fork or a compressed session repeated nothing")


def main():
    parser, kinds = (
        argparse.ArgumentParser(description=__doc__),
        (ClaudeCode, Codex, Opencode, Aider, Gemini, Pi, Copilot),
    )
    for kind in kinds:
        parser.add_argument(f"--{kind.kind}", metavar="PROGRAM")
    programs = {
        kind: path for kind, path in zip(kinds, vars(parser.parse_args()).values(), strict=True) if path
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
