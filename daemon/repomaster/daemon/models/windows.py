"""How long a prompt may be, and the limits that servers have taught us."""

import asyncio
import json
import logging
import os
import tempfile
import time

import msgspec

from repomaster.daemon.models.advice import address
from repomaster.daemon.models.protocol import Prompt
from repomaster.shared.paths import make_private
from repomaster.shared.settings import ModelChoice

UNLIMITED = 2**26  # until a server objects, it alone judges what fits
CHARS_PER_TOKEN = 3.5  # between code and prose; an overflow corrects it
_ANSWER_TOKENS = 8192
# A server may be restarted with a larger window, and learning again costs one refused request.
_REMEMBER_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


def prompt_size(prompt: Prompt) -> int:
    """The characters that `prompt_chars` limits."""
    text = sum(len(message.content) for message in prompt.messages)
    calls = sum(len(call.arguments) for message in prompt.messages for call in message.tool_calls)
    tools = sum(len(tool.name + tool.description + json.dumps(tool.parameters)) for tool in prompt.tools)
    return text + calls + tools


def chars_in(window: int, chars_per_token: float = CHARS_PER_TOKEN) -> int:
    """The characters of prompt that leave room for an answer in a window of so many tokens."""
    return int((window - min(window // 4, _ANSWER_TOKENS)) * chars_per_token)


def window_of(prompt_chars: int) -> int:
    """The reverse of `chars_in`. 0 when no limit is known."""
    tokens = prompt_chars / CHARS_PER_TOKEN
    return 0 if prompt_chars >= UNLIMITED else round(tokens + min(tokens / 3, _ANSWER_TOKENS))


class _Learned(msgspec.Struct, frozen=True):
    prompt_chars: int
    time: float


class Windows:
    """A cache: losing it costs one refused request per model."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            with open(path, "rb") as file:
                self._learned = msgspec.json.decode(file.read(), type=dict[str, _Learned])
        except (OSError, msgspec.DecodeError):
            self._learned = {}

    def prompt_chars(self, choice: ModelChoice) -> int:
        learned = self._learned.get(_key(choice)) if self._learned else None
        if learned and time.time() - learned.time < _REMEMBER_SECONDS:
            return learned.prompt_chars
        return chars_in(choice.context_window) if choice.context_window else UNLIMITED

    async def remember(self, choice: ModelChoice, prompt_chars: int) -> None:
        now = time.time()
        self._learned = {key: old for key, old in self._learned.items() if now - old.time < _REMEMBER_SECONDS}
        self._learned[_key(choice)] = _Learned(prompt_chars, now)
        try:
            await asyncio.to_thread(self._write, msgspec.json.encode(self._learned))
        except OSError as error:
            log.warning("Cannot save %s: %s", self._path, error)

    def _write(self, data: bytes) -> None:
        folder = os.path.dirname(self._path)
        make_private(folder)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(data)
        os.replace(file.name, self._path)


def _key(choice: ModelChoice) -> str:
    # With the setting in the key, a user who changes it overrules what was learned.
    return f"{address(choice.base_url)} {choice.name!a} {choice.context_window}"
