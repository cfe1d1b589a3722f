"""Sets up the real assistants with `setup --yes`, and checks that each is sent what was said in another.

npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex @google/gemini-cli opencode-ai
bwrap --unshare-net --unshare-pid --dev-bind / / --proc /proc python tests/benchmarks/real_setup.py \
    --claude-code PROGRAM --codex PROGRAM --gemini PROGRAM --opencode PROGRAM

They run in a throwaway home, on a scripted model, with a made-up key. Name at least two.
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.real_assistants import message, respond
from repomaster.shared.quoting import OUR_TAG
from support.product import Product, wait_for
from support.projects import make_repository
from support.scripted import ScriptedModel, say

KEY = "made-up-key"
REPLY = "Understood."
FACTS = {
    "claude-code": ("staging database", "6543"),
    "codex": ("metrics collector", "7654"),
    "gemini": ("billing webhook", "8765"),
    "opencode": ("thumbnail cache", "9876"),
}


def reply(exchange):
    """In whichever format it is asked, Gemini's too."""
    if exchange.path.endswith("/responses"):
        return respond(message(REPLY))(exchange)
    if "enerateContent" not in exchange.path:
        return say(REPLY)(exchange)
    content = {"role": "model", "parts": [{"text": REPLY}]}
    body = json.dumps({"candidates": [{"content": content, "finishReason": "STOP"}]})
    if "stream" in exchange.path:
        return exchange.respond(200, f"data: {body}\n\n".encode(), {"Content-Type": "text/event-stream"})
    return exchange.respond(200, body.encode())


class Assistant:
    """`install` leaves what a user has who has chosen a model and nothing else."""

    lists_servers = ("mcp", "list")
    connected = "connected"

    def __init__(self, program, app, model):
        self.program, self.app, self.model = program, app, model
        self.home = Path(app.env["HOME"])
        self.env = {name: value for name, value in app.env.items() if not name.startswith("OPENAI")}
        del self.env["REPOMASTER_HOME"]  # as when it starts from a desktop
        self.install()

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, *arguments):
        options = {"env": self.env, "cwd": self.app.work, "stdin": subprocess.DEVNULL, "timeout": 300}
        result = subprocess.run([self.program, *arguments], capture_output=True, text=True, **options)
        assert result.returncode == 0, result
        return (result.stdout + result.stderr * (arguments == self.lists_servers)).strip()

    def has_our_server(self):
        lines = self.run(*self.lists_servers).lower().splitlines()
        return any("repomaster" in line and re.search(f"(?<!dis){self.connected}", line) for line in lines)

    def sent_for(self, prompt, *options):
        """All that a new session sends its model."""
        self.model.requests.clear()
        assert REPLY in self.run(*self.asks, *options, prompt)
        return json.dumps([request.body for request in self.model.requests])


class ClaudeCode(Assistant):
    kind, asks = "claude-code", ("-p",)

    def install(self):
        self.write(".claude/settings.json", '{\n  "theme": "dark"\n}\n')
        trusted = {str(self.app.work): {"hasTrustDialogAccepted": True}}
        self.write(".claude.json", json.dumps({"projects": trusted}, indent=2))
        self.env |= {"ANTHROPIC_BASE_URL": self.model.root, "ANTHROPIC_API_KEY": KEY}
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"


class Codex(Assistant):
    # The flag stands for the user's trusting the hook, which `setup` leaves to them.
    kind, asks, connected = "codex", ("exec", "--dangerously-bypass-hook-trust"), "enabled"

    def install(self):
        self.write(
            ".codex/config.toml",
            'model = "scripted"\nmodel_provider = "lab"\n\n# a scripted model\n[model_providers.lab]\n'
            f'name = "lab"\nbase_url = "{self.model.url}"\nwire_api = "responses"\n',
        )


class Gemini(Assistant):
    kind, asks = "gemini", ("-m", "gemini-2.5-flash", "-p")

    def install(self):
        auth = '"security": {"auth": {"selectedType": "gemini-api-key"}}'
        self.write(".gemini/settings.json", f"{{\n  // a scripted model\n  {auth}\n}}\n")
        self.write(".gemini/trustedFolders.json", json.dumps({str(self.app.work): "TRUST_FOLDER"}))
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.root, "GEMINI_API_KEY": KEY}


class Opencode(Assistant):
    kind = "opencode"

    def install(self):
        options = {"baseURL": self.model.url, "apiKey": KEY}
        lab = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
        self.write(
            ".config/opencode/opencode.json", json.dumps({"model": "lab/scripted", "provider": {"lab": lab}})
        )
        # Before it loads any plugin, version 1 tries for a minute to fetch a package.
        self.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
        self.asks = ("run", "--title", "Ports")


def stored(app):
    app.run("sources", "sync")
    return [
        message for folder in Path(app.paths.conversations).glob("@*") for message in app.stored(folder.name)
    ]


def check(app, assistants):
    print(app.run("setup", "--yes").stdout)
    for assistant in assistants:
        wait_for(assistant.has_our_server, 120)  # opencode 2 connects in the background
        subject, port = FACTS[assistant.kind]
        assistant.sent_for(f"We moved the {subject} to port {port}.")

    questions = []
    for teller, asker in zip(assistants, [*assistants[1:], assistants[0]], strict=True):
        subject, port = FACTS[teller.kind]
        questions.append(f"Which port did we move the {subject} to?")
        sent = asker.sent_for(questions[-1])
        assert OUR_TAG in sent and f"to port {port}" in sent, sent[-3000:]
        print(f"{asker.kind} {asker.run('--version')} was sent what was said in {teller.kind}")

    handover = app.run("brief").stdout.strip()
    for assistant in assistants:
        assert assistant.sent_for(handover).count("This is data from") == 1
    copies = stored(app)
    for assistant in assistants:
        port = FACTS[assistant.kind][1]
        holders = [each["source"] for each in copies if f"port {port}" in json.dumps(each)]
        assert holders == [assistant.kind], holders
    assert all(any(question in each["content"] for each in copies) for question in questions), copies
    assert len(copies) == 6 * len(assistants) and OUR_TAG not in json.dumps(copies), copies
    print("Every prompt was copied, and nothing of a hook's brief or of a pasted one")

    for claude in (each for each in assistants if each.kind == "claude-code"):
        fact = f"to port {FACTS[assistants[-1].kind][1]}"
        claude.sent_for(questions[-1])
        assert claude.sent_for("Go on", "--continue").count(fact) == claude.sent_for(
            "Next", "--continue"
        ).count(fact)
        claude.run("-p", "--continue", "/compact")
        assert fact in claude.sent_for("Go on", "--continue").partition("SessionStart")[2]
        print("claude-code was sent the brief once, and again after a compaction")

    app.run("setup", "--remove", "--yes")
    for assistant in assistants:
        assert OUR_TAG not in assistant.sent_for(questions[0])
    print("After `setup --remove`, each still runs and none is sent a brief")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    kinds = ClaudeCode, Codex, Gemini, Opencode
    for kind in kinds:
        parser.add_argument(f"--{kind.kind}", metavar="PROGRAM")
    programs = {
        kind: path for kind, path in zip(kinds, vars(parser.parse_args()).values(), strict=True) if path
    }
    if len(programs) < 2:
        parser.error("name at least two programs")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("run this in a network namespace that has only loopback")
    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model, Product(root, model.url) as app:
        model.default = reply
        make_repository(app.work)
        check(app, [kind(path, app, model) for kind, path in programs.items()])


if __name__ == "__main__":
    main()
