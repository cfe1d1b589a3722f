"""Anthropic's Messages API, with prompt caching."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from repomaster.daemon.models.dialect import Dialect, Request, arguments_of
from repomaster.daemon.models.draft import Draft
from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall, Usage
from repomaster.shared.report import Reporter
from repomaster.shared.settings import ModelChoice

_MAX_TOKENS = 32_000  # the API demands a cap; a model that allows less says so, and we ask again
_REASONING = ("thinking", "redacted_thinking")


def request(choice: ModelChoice, prompt: Prompt, refused: frozenset[str]) -> Request:
    system: list[dict[str, Any]] = []
    turns: list[dict[str, Any]] = []
    for message in prompt.messages:
        role = "user" if message.role == "tool" else message.role
        if role == "system":
            system += _blocks(message)
        elif turns and turns[-1]["role"] == role:  # the results of parallel calls share one turn
            turns[-1]["content"] += _blocks(message)
        else:
            turns.append({"role": role, "content": _blocks(message)})

    if "cache_control" not in refused and not prompt.background:
        # The next turn repeats everything before the question, whose recalled passages are sent only once.
        # The next step of a tool loop repeats the question too.
        repeated = turns[-2:] if prompt.tools else turns[-2:-1]
        for blocks in filter(None, [system, *(turn["content"] for turn in repeated)]):
            blocks[-1]["cache_control"] = {"type": "ephemeral"}

    body = {"model": choice.name, "max_tokens": prompt.max_tokens, "messages": turns, "stream": True}
    if system:
        body["system"] = system
    if prompt.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ]
    if choice.temperature is not None and "temperature" not in refused:
        body["temperature"] = choice.temperature
    return Request(_path(choice, "messages"), body)


def _path(choice: ModelChoice, resource: str) -> str:
    # The SDK's base URL stops short of /v1, but people add it out of habit.
    return resource if choice.base_url.rstrip("/").endswith("/v1") else f"v1/{resource}"


def _blocks(message: ChatMessage) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}]
    blocks = [dict(block) for block in message.echo.get("reasoning", ())]
    if message.content.strip():
        blocks.append({"type": "text", "text": message.content})
    return blocks + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)}
        for call in message.tool_calls
    ]


class _Usage(msgspec.Struct, frozen=True):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Delta(msgspec.Struct, frozen=True):
    text: str = ""
    partial_json: str = ""
    thinking: str = ""
    signature: str = ""
    stop_reason: str | None = None


class _Event(msgspec.Struct, frozen=True):
    type: str = ""
    index: int = 0
    delta: _Delta = _Delta()
    content_block: dict[str, Any] = {}
    usage: _Usage | None = None
    message: "_Event | None" = None
    # These two are those of a whole message, from a server that did not stream.
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None


@dataclass
class _OpenBlock:
    start: dict[str, Any]
    parts: list[str] = field(default_factory=list)
    signature: str = ""


class MessagesDraft(Draft):
    def __init__(self, on_text: Callable[[str], None], reporter: Reporter) -> None:
        super().__init__(on_text, reporter)
        self._blocks: dict[int, _OpenBlock] = {}
        self._counts: dict[str, int] = {}

    def _read(self, event: dict[str, Any]) -> None:
        parsed = msgspec.convert(event, _Event, strict=False)
        delta = parsed.delta
        match parsed.type:
            case "content_block_delta" if delta.text:
                self._add_text(delta.text)
            case "content_block_delta" if block := self._blocks.get(parsed.index):
                block.parts.append(delta.partial_json or delta.thinking)
                block.signature += delta.signature
            case "content_block_start":
                self._open(parsed.index, parsed.content_block)
            case "message_start" if parsed.message:
                self._count(parsed.message.usage)
            case "message_delta" | "message":
                for index, whole in enumerate(parsed.content or ()):
                    self._open(index, whole)
                self.finish = delta.stop_reason or parsed.stop_reason or self.finish
                self._count(parsed.usage)
            case "message_stop":
                self.done = True

    def _open(self, index: int, block: dict[str, Any]) -> None:
        self._blocks[index] = _OpenBlock(block)
        if block.get("type") in _REASONING:
            self._note_reasoning()
        elif text := block.get("text"):
            self._add_text(str(text))

    def _count(self, usage: _Usage | None) -> None:
        """Counts are running totals, and the input leaves out what the cache served or stored."""
        self._counts |= {name: n for name, n in msgspec.structs.asdict(usage or _Usage()).items() if n}
        output = self._counts.get("output_tokens", 0)
        cached = self._counts.get("cache_read_input_tokens", 0)
        self.usage = Usage(sum(self._counts.values()) - output, output, cached)

    def _tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(
                str(block.start.get("id") or f"call_{index}"),
                str(block.start.get("name")),
                "".join(block.parts) or json.dumps(block.start.get("input") or {}),
            )
            for index, block in self._blocks.items()
            if block.start.get("type") == "tool_use"
        )

    def _echo(self) -> dict[str, Any]:
        reasoning = [
            block.start | {"thinking": "".join(block.parts), "signature": block.signature}
            if block.parts
            else block.start
            for block in self._blocks.values()
            if block.start.get("type") in _REASONING
        ]
        return {"reasoning": reasoning} if reasoning else {}


ANTHROPIC = Dialect(
    "anthropic", request, MessagesDraft, lambda choice: _path(choice, "models?limit=1000"), _MAX_TOKENS
)
