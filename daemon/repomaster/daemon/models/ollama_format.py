"""Ollama's own chat API. Its OpenAI-compatible one cuts a long prompt silently, and cannot be told not to."""

from typing import TYPE_CHECKING, Any

import msgspec

from repomaster.daemon.models.dialect import Dialect, Request, arguments_of
from repomaster.daemon.models.openai_format import ChatDraft, function_tool
from repomaster.daemon.models.protocol import ChatMessage, Prompt
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from repomaster.daemon.models.endpoint import Endpoint


def request(choice: ModelChoice, prompt: Prompt, refused: frozenset[str]) -> Request:
    options = {
        "num_ctx": choice.context_window or None,
        "num_predict": prompt.max_tokens or None,
        "temperature": choice.temperature,
    }
    tool_names = {call.id: call.name for message in prompt.messages for call in message.tool_calls}
    body = {
        "model": choice.name,
        "messages": [_message(message, tool_names) for message in prompt.messages],
        "stream": True,
        "truncate": False,  # refuse a prompt that is too long
        "shift": False,  # and end an answer that fills the window, rather than forget the prompt
        "options": {name: value for name, value in options.items() if value is not None},
    }
    if prompt.tools:
        body["tools"] = [function_tool(tool) for tool in prompt.tools]
    return Request("api/chat", body)


def _message(message: ChatMessage, tool_names: dict[str, str]) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if thinking := message.echo.get("reasoning_content"):
        wire["thinking"] = thinking
    if message.role == "tool":
        wire |= {"tool_call_id": message.tool_call_id, "tool_name": tool_names.get(message.tool_call_id, "")}
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": arguments_of(call)}}
            for call in message.tool_calls
        ]
    return wire


class _Line(msgspec.Struct, frozen=True):
    message: dict[str, Any] = {}
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: int = 0
    eval_count: int = 0


class OllamaDraft(ChatDraft):
    """A line is a Chat Completions delta under other names."""

    def _read(self, event: dict[str, Any]) -> None:
        line = msgspec.convert(event, _Line)
        delta = line.message | {"reasoning_content": line.message.get("thinking")}
        chunk: dict[str, Any] = {"choices": [{"delta": delta, "finish_reason": line.done_reason}]}
        if line.done:
            chunk["usage"] = {"prompt_tokens": line.prompt_eval_count, "completion_tokens": line.eval_count}
        super()._read(chunk)
        self.done = line.done


async def takes_tools(endpoint: "Endpoint", name: str) -> bool:
    capabilities = (await endpoint.fetch("api/show", {"model": name})).get("capabilities")
    return not isinstance(capabilities, list) or "tools" in capabilities


async def window(endpoint: "Endpoint", name: str) -> int:
    """Ollama picks the window when it loads a model, and its overflow error does not name it."""
    for loaded in (await endpoint.fetch("api/ps")).get("models") or ():
        match loaded:
            case {"name": str(tag), "context_length": int(tokens)} if tag in (name, f"{name}:latest"):
                return tokens
    return 0


OLLAMA = Dialect(
    "openai", request, OllamaDraft, lambda choice: "v1/models", takes_tools=takes_tools, window=window
)
