"""Ollama's own chat API. Its OpenAI-compatible one cuts a long prompt silently, and cannot be told not to."""

from typing import TYPE_CHECKING, Any

from repomaster.daemon.models.formats.chat import function_tool
from repomaster.daemon.models.formats.chat_draft import ChatDraft
from repomaster.daemon.models.formats.fields import object_at, objects_at
from repomaster.daemon.models.formats.wire_format import Request, WireFormat
from repomaster.daemon.models.protocol import ChatMessage, Prompt
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from repomaster.daemon.models.transport.endpoint import Endpoint

_THINK = {"none": False, "minimal": "low", "xhigh": "high"}  # for the levels that it lacks
_CAPABILITIES = {"tools": "tools", "vision": "images"}


def request(choice: ModelChoice, prompt: Prompt, quirks: Quirks) -> Request:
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
    if prompt.effort:
        body["think"] = _THINK.get(prompt.effort, prompt.effort)
    # There is no tool_choice, and the grammar of a schema leaves no way to call a tool.
    if prompt.tools and not prompt.must_answer:
        body["tools"] = [function_tool(tool) for tool in prompt.tools]
    elif prompt.schema is not None:
        body["format"] = prompt.schema
    return Request("api/chat", body)


def _message(message: ChatMessage, tool_names: dict[str, str]) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if thinking := message.echo.get("reasoning_content"):
        wire["thinking"] = thinking
    if message.images:
        wire["images"] = [image.base64 for image in message.images]
    if message.role == "tool":
        wire |= {"tool_call_id": message.tool_call_id, "tool_name": tool_names.get(message.tool_call_id, "")}
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.parsed}}
            for call in message.tool_calls
        ]
    return wire


class OllamaDraft(ChatDraft):
    """A line is a Chat Completions delta under other names."""

    def read(self, event: dict[str, Any]) -> None:
        if not ("message" in event or "done" in event):
            self.unknown_event = event
            return
        message = object_at(event, "message")
        delta = message | {"reasoning_content": message.get("thinking")}
        chunk: dict[str, Any] = {"choices": [{"delta": delta, "finish_reason": event.get("done_reason")}]}
        if event.get("done"):
            chunk["usage"] = {
                "prompt_tokens": event.get("prompt_eval_count"),
                "completion_tokens": event.get("eval_count"),
            }
        super().read(chunk)
        self.done = bool(event.get("done"))


async def _lacks(endpoint: "Endpoint", name: str) -> set[str]:
    listed = (await endpoint.fetch(Request("api/show", {"model": name}))).get("capabilities")
    return {
        ours for theirs, ours in _CAPABILITIES.items() if isinstance(listed, list) and theirs not in listed
    }


async def _window(endpoint: "Endpoint", name: str) -> int:
    """Ollama picks the window when it loads a model, and its overflow error does not name it."""
    for loaded in objects_at(await endpoint.fetch(Request("api/ps")), "models"):
        match loaded:
            case {"name": str(tag), "context_length": int(tokens)} if tag in (name, f"{name}:latest"):
                return tokens
    return 0


OLLAMA = WireFormat(request, OllamaDraft, lambda choice: Request("v1/models"), lacks=_lacks, window=_window)
