"""Chat Completions, as OpenAI, Azure, DeepSeek, Gemini, vLLM and llama.cpp speak it."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from repomaster.daemon.models.dialect import Dialect, Request, arguments_of
from repomaster.daemon.models.draft import Draft
from repomaster.daemon.models.faults import Fault, Kind, from_error
from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall, ToolSpec, Usage
from repomaster.shared.report import Reporter
from repomaster.shared.settings import ModelChoice


def request(choice: ModelChoice, prompt: Prompt, refused: frozenset[str]) -> Request:
    body: dict[str, Any] = {
        "model": choice.name,
        "messages": [_message(message) for message in prompt.messages],
        "stream": True,
    }
    if "stream_options" not in refused:
        body["stream_options"] = {"include_usage": True}
    if prompt.tools:
        body["tools"] = [function_tool(tool) for tool in prompt.tools]
    if choice.temperature is not None and "temperature" not in refused:
        body["temperature"] = choice.temperature
    if prompt.max_tokens:
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        names = ["max_tokens", "max_completion_tokens"]
        if choice.provider == "azure" or urlsplit(choice.base_url).hostname == "api.openai.com":
            names.reverse()
        if accepted := [name for name in names if name not in refused]:
            body[accepted[0]] = prompt.max_tokens
    return Request(_path(choice, "chat/completions", f"deployments/{quote(choice.name, safe='')}/"), body)


def _path(choice: ModelChoice, resource: str, deployment: str = "") -> str:
    if choice.provider != "azure":
        return resource
    # Azure's portal shows the resource's root, and its guides the /openai/v1 under it.
    root = choice.base_url.partition("?")[0].rstrip("/").removesuffix("/v1").removesuffix("/openai")
    if choice.api_version:
        return f"{root}/openai/{deployment}{resource}?api-version={quote(choice.api_version)}"
    return f"{root}/openai/v1/{resource}"


def function_tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _message(message: ChatMessage) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content or None, **message.echo}
    if message.role == "tool":
        wire["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments if arguments_of(call) else "{}"},
                **call.echo,
            }
            for call in message.tool_calls
        ]
    return wire


class _Function(msgspec.Struct, frozen=True):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(msgspec.Struct, frozen=True):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None  # Gemini's thought signature


class _Part(msgspec.Struct, frozen=True):
    type: str = "text"
    text: str = ""


class _Delta(msgspec.Struct, frozen=True):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    reasoning_details: list[Any] | None = None  # OpenRouter's signed reasoning
    tool_calls: list[_CallDelta] | None = None


class _Choice(msgspec.Struct, frozen=True):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that answers whole although asked to stream
    finish_reason: str | None = None
    error: Any = None


class _Cached(msgspec.Struct, frozen=True):
    cached_tokens: int | None = None


class _Usage(msgspec.Struct, frozen=True):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Cached | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek


class _Progress(msgspec.Struct, frozen=True):
    total: int = 0
    cache: int = 0
    processed: int = 0


class _Chunk(msgspec.Struct, frozen=True):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    prompt_progress: _Progress | None = None  # llama.cpp
    system_fingerprint: Any = None


@dataclass
class _OpenCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    echo: dict[str, Any] = field(default_factory=dict)


class ChatDraft(Draft):
    def __init__(self, on_text: Callable[[str], None], reporter: Reporter) -> None:
        super().__init__(on_text, reporter)
        self._calls: list[_OpenCall] = []
        self._reasoning: list[str] = []
        self._reasoning_details: list[Any] = []
        self._refusal = ""

    def _read(self, event: dict[str, Any]) -> None:
        chunk = msgspec.convert(event, _Chunk, strict=False)
        self.may_truncate |= chunk.system_fingerprint == "fp_ollama"
        if usage := chunk.usage:
            cached = (usage.prompt_tokens_details or _Cached()).cached_tokens or usage.prompt_cache_hit_tokens
            self.usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached or 0)
        if (read := chunk.prompt_progress) and read.processed < read.total:
            self._reporter.progress(
                "Reading the prompt", read.processed - read.cache, read.total - read.cache
            )
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        if delta := choice.delta or choice.message:
            self._read_delta(delta)
        if choice.error:
            raise from_error(choice.error)
        self.finish = choice.finish_reason or self.finish
        if self._refusal and self.finish:
            raise Fault(Kind.FILTERED, self._refusal)

    def _read_delta(self, delta: _Delta) -> None:
        if delta.reasoning_content is not None:
            self._reasoning.append(delta.reasoning_content)
        if delta.reasoning_content or delta.reasoning or delta.reasoning_details:
            self._note_reasoning()
            self._reasoning_details += delta.reasoning_details or ()
        if isinstance(delta.content, list):
            self._add_text("".join(part.text for part in delta.content if part.type == "text"))
        elif delta.content:
            self._add_text(delta.content)
        self._refusal += delta.refusal or ""
        for part in delta.tool_calls or ():
            function = part.function or _Function()
            call = self._call_for(part, function)
            call.name = function.name or call.name
            if isinstance(function.arguments, dict):
                call.arguments = [json.dumps(function.arguments)]
            elif function.arguments:
                call.arguments.append(function.arguments)
            if part.extra_content:
                call.echo["extra_content"] = part.extra_content

    def _call_for(self, part: _CallDelta, function: _Function) -> _OpenCall:
        """The call that a delta continues. Servers omit the index or the id, or reuse one for every call."""
        for call in reversed(self._calls):
            if part.index is not None and part.index != call.index:
                continue
            if part.id and part.id == call.id:
                return call
            another = function.name and call.name and (part.id or part.index is None)
            if not another:
                return call
        self._calls.append(_OpenCall(part.index, part.id or f"call_{os.urandom(6).hex()}"))
        return self._calls[-1]

    def _tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(call.id, call.name, "".join(call.arguments) or "{}", call.echo)
            for call in self._calls
            if call.name
        )

    def _echo(self) -> dict[str, Any]:
        echo: dict[str, Any] = {"reasoning_content": "".join(self._reasoning)} if self._reasoning else {}
        if self._reasoning_details:
            echo["reasoning_details"] = self._reasoning_details
        return echo


OPENAI = Dialect("openai", request, ChatDraft, lambda choice: _path(choice, "models"))
