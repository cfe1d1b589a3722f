"""Calling the models package as a turn does, from a test that has no event loop of its own."""

import asyncio

import pytest

from repomaster.daemon.models.protocol import ChatMessage, ModelError, Prompt, PromptRefused, ToolSpec
from repomaster.daemon.models.registry import Models
from repomaster.shared.paths import locate

READ_FILE = ToolSpec(
    "read_file",
    "Read a file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)


def question(text="Hello?", **options):
    return Prompt([ChatMessage("user", text)], **options)


class Watcher:
    """A reporter that keeps what it is told."""

    def __init__(self):
        self.notices, self.reports = [], []

    def notice(self, text):
        self.notices.append(text)

    def progress(self, label, done=0, total=0):
        self.reports.append((label, done, total))


class Caller(Watcher):
    """One daemon's `Models` on one event loop. `shown` is the text that the last call streamed."""

    def __init__(self, home, choice):
        super().__init__()
        self.paths = locate({"REPOMASTER_HOME": str(home)})
        self.models = Models(self.paths)
        self.choice, self.network, self.chunks = choice, {}, []
        self._runner = asyncio.Runner()
        self.run = self._runner.run

    @property
    def shown(self):
        return "".join(self.chunks)

    def use(self, **changes):
        self.choice = self.choice._replace(**changes)

    def open(self):
        return self.run(self.models.open(self.choice, self.network, self))

    def ask(self, prompt=None, model=None):
        self.chunks = []
        return self.run((model or self.open()).complete(prompt or question(), self.chunks.append, self))

    def failure(self, prompt=None, model=None, kind=ModelError):
        with pytest.raises(ModelError) as caught:
            self.ask(prompt, model)
        assert caught.type is kind or (caught.type, kind) == (PromptRefused, ModelError), caught.value
        assert str(caught.value).isprintable()  # so it is one line
        return str(caught.value)

    def check(self):
        return self.run(self.models.check(self.choice, self.network, [READ_FILE]))

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.run(self.models.close())
        self._runner.close()


def answered(reply, output="result"):
    """The reply, and a result for each of its calls."""
    return [reply, *(ChatMessage("tool", output, tool_call_id=call.id) for call in reply.tool_calls)]
