"""Requests of Chat Completions, as DeepSeek, Gemini, Mistral, OpenRouter, vLLM and llama.cpp take them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from repomaster.daemon.models.formats import openai_common
from repomaster.daemon.models.formats.chat_draft import ChatDraft
from repomaster.daemon.models.formats.wire_format import Request, WireFormat
from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall, ToolSpec
from repomaster.daemon.models.quirks import Need, Quirks, is_openai
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from openai.types import chat
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

# Google's documented stand-in, for a call that another model made.
_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_BRIDGE = ChatMessage("assistant", "(I have the results.)")


def request(choice: ModelChoice, prompt: Prompt, quirks: Quirks) -> Request:
    messages: list[chat.ChatCompletionMessageParam] = []
    breakpoints = openai_common.cache_breakpoints(choice, prompt, quirks) if is_openai(choice) else set()
    for at, message in enumerate(prompt.messages):
        after_results = message.role == "user" and messages and messages[-1]["role"] == "tool"
        if after_results and Need.REPLY_AFTER_RESULTS in quirks.needs:
            messages.append(_message(_BRIDGE, quirks))
        messages.append(_message(message, quirks))
        if at in breakpoints:
            parts = _parts(message)
            parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
            _extend(messages[-1], {"content": parts})

    body: CompletionCreateParamsStreaming = {"model": choice.name, "messages": messages, "stream": True}
    if "stream_options" not in quirks.refused:
        body["stream_options"] = {"include_usage": True}
    if prompt.tools:
        body["tools"] = [function_tool(tool) for tool in prompt.tools]
        if prompt.must_answer and "tool_choice" not in quirks.refused:
            body["tool_choice"] = "none"
    if prompt.schema is not None:
        strict = openai_common.is_strict(prompt.schema)
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": prompt.schema, "strict": strict},
        }
    if prompt.effort:
        body["reasoning_effort"] = cast("Any", prompt.effort)
    if choice.temperature is not None and "temperature" not in quirks.refused:
        body["temperature"] = choice.temperature
    if prompt.max_tokens:
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        takes_old, takes_new = (
            name not in quirks.refused for name in ("max_tokens", "max_completion_tokens")
        )
        if takes_new and (is_openai(choice) or not takes_old):
            body["max_completion_tokens"] = prompt.max_tokens
        elif takes_old:
            body["max_tokens"] = prompt.max_tokens
    return Request(openai_common.path_of(choice, "chat/completions"), body)


def function_tool(tool: ToolSpec) -> chat.ChatCompletionFunctionToolParam:
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
    }


def _message(message: ChatMessage, quirks: Quirks) -> chat.ChatCompletionMessageParam:
    match message.role:
        case "system":
            return {"role": "system", "content": message.content}
        case "tool":
            return {"role": "tool", "content": message.content, "tool_call_id": message.tool_call_id}
        case "user":
            return {"role": "user", "content": _parts(message) if message.images else message.content}
    wire: chat.ChatCompletionAssistantMessageParam = {"role": "assistant", "content": message.content or None}
    if calls := message.tool_calls:
        unsigned = Need.SIGNED_CALLS in quirks.needs and not any(call.echo for call in calls)
        wire["tool_calls"] = [
            _call(call, _NO_SIGNATURE if unsigned and call is calls[0] else call.echo) for call in calls
        ]
    reasoning: dict[str, Any] = {
        key: message.echo[key] for key in ("reasoning_content", "reasoning_details") if key in message.echo
    }
    if Need.REASONING_FIELD in quirks.needs and not reasoning.get("reasoning_content"):
        reasoning["reasoning_content"] = " " if Need.REASONING_TEXT in quirks.needs else ""
    _extend(wire, reasoning)
    return wire


def _parts(message: ChatMessage) -> list[chat.ChatCompletionContentPartParam]:
    parts: list[chat.ChatCompletionContentPartParam] = [
        {"type": "image_url", "image_url": {"url": openai_common.data_url(image)}} for image in message.images
    ]
    if message.content.strip():
        parts.insert(0, {"type": "text", "text": message.content})
    return parts


def _call(call: ToolCall, echo: dict[str, Any]) -> chat.ChatCompletionMessageFunctionToolCallParam:
    wire: chat.ChatCompletionMessageFunctionToolCallParam = {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": openai_common.arguments_text(call)},
    }
    _extend(wire, echo)
    return wire


def _extend(wire: Any, fields: dict[str, Any]) -> None:
    """Add another provider's fields, which OpenAI's types do not have."""
    wire.update(fields)


CHAT = WireFormat(request, ChatDraft, openai_common.list_models)
