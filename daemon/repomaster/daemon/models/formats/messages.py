"""Anthropic's Messages API, with prompt caching."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast

from repomaster.daemon.models.formats.draft import Draft
from repomaster.daemon.models.formats.fields import (
    content_text,
    count_at,
    json_at,
    object_at,
    objects_at,
    text_at,
)
from repomaster.daemon.models.formats.wire_format import Request, WireFormat
from repomaster.daemon.models.protocol import ChatMessage, Image, Prompt, ToolCall, Usage
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from anthropic import types
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    Block = (
        types.TextBlockParam | types.ImageBlockParam | types.ToolUseBlockParam | types.ToolResultBlockParam
    )
    Turn = tuple[str, list[Block]]

_MAX_TOKENS = 32_000  # the API demands a cap; a model that allows less says so, and we ask again
_VERSION = {"anthropic-version": "2026-10-21"}
_OLD_VERSION = {"anthropic-version": "2023-06-01"}  # the last with a temperature, and known to every server
_REASONING = ("thinking", "redacted_thinking")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def request(choice: ModelChoice, prompt: Prompt, quirks: Quirks) -> Request:
    system: list[types.TextBlockParam] = []
    turns: list[Turn] = []
    for message in prompt.messages:
        role = "user" if message.role == "tool" else message.role
        if role == "system":
            system.append({"type": "text", "text": message.content})
        elif turns and turns[-1][0] == role:  # the results of parallel calls share one turn
            turns[-1][1].extend(_blocks(message))
        else:
            turns.append((role, _blocks(message)))

    if "cache_control" not in quirks.refused and not prompt.background:
        ends = [turns[at][1][-1] for at in _cache_breakpoints(turns, bool(prompt.tools))]
        for block in [*system[-1:], *ends]:
            if str(block["type"]) not in _REASONING:
                block["cache_control"] = {"type": "ephemeral"}

    body: MessageCreateParamsStreaming = {
        "model": choice.name,
        "max_tokens": prompt.max_tokens,
        "messages": [_turn(*turn) for turn in turns],
        "stream": True,
    }
    if system:
        body["system"] = system
    if prompt.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ]
        if prompt.must_answer and "tool_choice" not in quirks.refused:
            body["tool_choice"] = {"type": "none"}
    if prompt.schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": prompt.schema}}
    if prompt.effort == "none":
        body["thinking"] = {"type": "disabled"}
    elif prompt.effort:
        effort = cast("Any", "low" if prompt.effort == "minimal" else prompt.effort)
        body.setdefault("output_config", {})["effort"] = effort
    if choice.temperature is not None and "temperature" not in quirks.refused:
        return Request(_path(choice, "messages"), {**body, "temperature": choice.temperature}, _OLD_VERSION)
    version = _OLD_VERSION if "anthropic-version" in quirks.refused else _VERSION
    return Request(_path(choice, "messages"), body, version)


def _turn(role: str, blocks: list[Block]) -> types.MessageParam:
    return {"role": "user", "content": blocks} if role == "user" else {"role": "assistant", "content": blocks}


def _cache_breakpoints(turns: list[Turn], has_tools: bool) -> set[int]:
    """The turns after which a later request will differ, or an earlier one did.

    The server takes four marks, one of which is the system prompt's, and looks only 20 blocks back from each.
    """
    last = len(turns) - 1
    questions = [
        at for at, (role, blocks) in enumerate(turns) if role == "user" and blocks[0]["type"] != "tool_result"
    ]
    # A question's recalled passages are sent only once, so the next turn repeats just what came before it.
    marks = {at - 1 for at in questions[-2 if last in questions else -1 :]}
    if has_tools:
        marks |= {last} if last in questions else {last - 2, last}
    return {at for at in marks if at >= 0}


def _path(choice: ModelChoice, resource: str) -> str:
    # The SDK's base URL stops short of /v1, but people add it out of habit.
    return resource if choice.base_url.partition("?")[0].rstrip("/").endswith("/v1") else f"v1/{resource}"


def _blocks(message: ChatMessage) -> list[Block]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}]
    blocks: list[Block] = [_image(image) for image in message.images]
    uses: list[Block] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed}
        for call in message.tool_calls
    ]
    if "blocks" not in message.echo and message.content.strip():
        blocks.append({"type": "text", "text": message.content})
    for block in message.echo.get("blocks", ()):  # signed thinking must go back in its place
        if block["type"] != "tool_use":
            blocks.append(block.copy())
        elif uses:
            blocks.append(uses.pop(0))
    return blocks + uses


def _image(image: Image) -> types.ImageBlockParam:
    media_type = cast("Literal['image/jpeg', 'image/png', 'image/gif', 'image/webp']", image.media_type)
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": image.base64}}


@dataclass
class _OpenBlock:
    start: dict[str, Any]
    parts: list[str] = field(default_factory=list)
    signature: str = ""

    def whole(self) -> dict[str, Any]:
        start, kind = self.start, text_at(self.start, "type")
        if kind == "tool_use":
            return {"type": kind}  # only its place: the call itself is kept anyway
        if kind == "text":
            return {"type": kind, "text": text_at(start, "text") + "".join(self.parts)}
        if kind == "thinking":
            thinking = text_at(start, "thinking") + "".join(self.parts)
            return start | {"thinking": thinking, "signature": self.signature or text_at(start, "signature")}
        return start


class MessagesDraft(Draft):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._blocks: list[_OpenBlock] = []
        self._by_index: dict[str, _OpenBlock] = {}  # the latest, as some servers give every block one index
        self._counts: dict[str, int] = {}

    def read(self, event: dict[str, Any]) -> None:
        delta = object_at(event, "delta")
        match event.get("type"):
            case "content_block_delta":
                self._add_text(text := content_text(delta.get("text")))
                if block := self._by_index.get(str(event.get("index"))):
                    block.parts.append(
                        text or self._counted(json_at(delta, "partial_json") or text_at(delta, "thinking"))
                    )
                    if signature := text_at(delta, "signature"):
                        block.signature += self._counted(signature)
            case "content_block_start":
                self._by_index[str(event.get("index"))] = self._open(object_at(event, "content_block"))
            case "message_start":
                self._count(object_at(object_at(event, "message"), "usage"))
            case "message_delta" | "message":  # the latter is from a server that did not stream
                for whole in objects_at(event, "content"):
                    self._open(whole)
                self.finish = text_at(delta, "stop_reason") or text_at(event, "stop_reason") or self.finish
                self._count(object_at(event, "usage"))
            case "message_stop":
                self.done = True
            case None:
                self.unknown_event = event

    def _open(self, start: dict[str, Any]) -> _OpenBlock:
        self._counted(str({**start, "text": None}))
        self._blocks.append(_OpenBlock(start))
        if start.get("type") in _REASONING:
            self._note_reasoning()
        else:
            self._add_text(content_text(start))
        return self._blocks[-1]

    def _count(self, usage: dict[str, Any]) -> None:
        """Counts are running totals, and the input leaves out what the cache served or stored."""
        counts = self._counts
        for name in (*_INPUT_COUNTS, "output_tokens"):
            counts[name] = count_at(usage, name) or counts.get(name, 0)
        read = sum(counts[name] for name in _INPUT_COUNTS)
        self.usage = Usage(read, counts["output_tokens"], counts["cache_read_input_tokens"])

    def _tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                text_at(block.start, "id"),
                text_at(block.start, "name"),
                "".join(block.parts) or json_at(block.start, "input") or "{}",
            )
            for block in self._blocks
            if block.start.get("type") == "tool_use"
        ]

    def _echo(self) -> dict[str, Any]:
        blocks = [
            block.whole()
            for block in self._blocks
            if block.start.get("type") in (*_REASONING, "text", "tool_use")
        ]
        if not any(block["type"] in _REASONING for block in blocks):
            return {}
        return {
            "blocks": [block for block in blocks if block.get("text", "-").strip()]
        }  # blank text is refused


def _list_models(choice: ModelChoice) -> Request:
    return Request(_path(choice, "models?limit=1000"), None, _OLD_VERSION)


MESSAGES = WireFormat(request, MessagesDraft, _list_models, _MAX_TOKENS)
