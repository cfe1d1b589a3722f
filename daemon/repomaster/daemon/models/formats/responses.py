"""OpenAI's Responses API, without storage on the server: the encrypted reasoning travels with the prompt."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from repomaster.daemon.models.faults import Fault, Kind, from_error
from repomaster.daemon.models.formats import openai_common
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
from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall, Usage
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from openai.types import responses
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_LEAST_CAP = 16  # tokens


def request(choice: ModelChoice, prompt: Prompt, quirks: Quirks) -> Request:
    body: ResponseCreateParamsStreaming = {"model": choice.name, "stream": True, "store": False}
    breakpoints = openai_common.cache_breakpoints(choice, prompt, quirks)
    has_phases = openai_common.gpt_version(choice) >= (5, 3) and "phase" not in quirks.refused
    items: list[responses.ResponseInputItemParam] = []
    for at, message in enumerate(prompt.messages):
        if at in breakpoints:
            items.append(_cached(message))
        elif message.role == "system":
            body["instructions"] = "\n\n".join(filter(None, [body.get("instructions"), message.content]))
        else:
            items += _items(message, has_phases)
    if prompt.tools:
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # or every optional parameter becomes a required one
            }
            for tool in prompt.tools
        ]
        if "include" not in quirks.refused:
            body["include"] = ["reasoning.encrypted_content"]
    body["input"] = items
    if prompt.tools and prompt.must_answer and "tool_choice" not in quirks.refused:
        body["tool_choice"] = "none"
    if prompt.schema is not None:
        strict = openai_common.is_strict(prompt.schema)
        body["text"] = {
            "format": {"type": "json_schema", "name": "answer", "schema": prompt.schema, "strict": strict}
        }
    if prompt.effort:
        body["reasoning"] = {"effort": cast("Any", prompt.effort)}
    if choice.temperature is not None and "temperature" not in quirks.refused:
        body["temperature"] = choice.temperature
    if prompt.max_tokens and "max_output_tokens" not in quirks.refused:
        body["max_output_tokens"] = max(prompt.max_tokens, _LEAST_CAP)
    return Request(openai_common.path_of(choice, "responses"), body)


def _cached(message: ChatMessage) -> responses.EasyInputMessageParam:
    """`instructions` can hold no breakpoint, so a system prompt becomes a message."""
    parts = _parts(message)
    parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return {"role": "developer" if message.role == "system" else "user", "content": parts}


def _items(message: ChatMessage, has_phases: bool) -> Iterator[responses.ResponseInputItemParam]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}
    elif message.role == "user":
        yield {"role": "user", "content": _parts(message) if message.images else message.content}
    else:
        yield from _output_items(message, has_phases)


def _parts(message: ChatMessage) -> responses.ResponseInputMessageContentListParam:
    parts: responses.ResponseInputMessageContentListParam = [
        {"type": "input_image", "image_url": openai_common.data_url(image), "detail": "auto"}
        for image in message.images
    ]
    if message.content.strip():
        parts.insert(0, {"type": "input_text", "text": message.content})
    return parts


def _output_items(message: ChatMessage, has_phases: bool) -> Iterator[responses.ResponseInputItemParam]:
    """In the order in which the model made them, where the echo has it."""
    calls: list[responses.ResponseFunctionToolCallParam] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": openai_common.arguments_text(call),
        }
        for call in message.tool_calls
    ]
    if "items" not in message.echo and message.content.strip():
        text: responses.EasyInputMessageParam = {
            "type": "message",
            "role": "assistant",
            "content": message.content,
        }
        if has_phases:  # without it, the model takes its earlier remarks for answers and stops early
            text["phase"] = "commentary" if calls else "final_answer"
        yield text
    for item in message.echo.get("items", ()):
        if item["type"] != "function_call":
            yield item
        elif calls:
            yield calls.pop(0) | item
    yield from calls


class ResponsesDraft(Draft):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._items: dict[str, dict[str, Any]] = {}
        self._arguments: dict[str, list[str]] = {}
        self._spoken: set[str] = set()  # the items whose text has been added

    def read(self, event: dict[str, Any]) -> None:
        match text_at(event, "type").removeprefix("response."):
            case "output_text.delta":
                self._speak(_key(event), content_text(event.get("delta")))
            case "function_call_arguments.delta":
                self._arguments.setdefault(_key(event), []).append(self._counted(text_at(event, "delta")))
            case "function_call_arguments.done":
                self._arguments[_key(event)] = [self._counted(json_at(event, "arguments"))]
            case "output_item.added" | "output_item.done" as stage:
                self._read_item(_key(event), object_at(event, "item"), stage.endswith("done"))
            case "completed" | "incomplete" | "failed" | "done" as stage:
                self._end({"status": stage} | object_at(event, "response"))
            case "" if "output" in event:  # from a server that did not stream
                self._end(event)
            case "":
                self.unknown_event = event

    def _speak(self, key: str, text: str) -> None:
        if text and key not in self._spoken and self.shown and key in self._items:
            self._add_text("\n\n")  # commentary and the final answer are messages of their own
        if text:
            self._spoken.add(key)
            self._add_text(text)

    def _read_item(self, key: str, item: dict[str, Any], is_done: bool) -> None:
        is_new = key not in self._items
        self._items[key] = item
        self._counted(str({**item, "content": None} if key in self._spoken else item))
        if item.get("type") == "reasoning":
            self._note_reasoning()
        elif item.get("type") == "message" and is_done:
            if refusal := "".join(text_at(part, "refusal") for part in objects_at(item, "content")):
                raise Fault(Kind.FILTERED, refusal)
            # The deltas of an item that was never announced may have come under another key.
            if key not in self._spoken and not (is_new and self._spoken - self._items.keys()):
                self._speak(key, content_text(item.get("content")))

    def _end(self, response: dict[str, Any]) -> None:
        usage = object_at(response, "usage")
        cached = count_at(object_at(usage, "input_tokens_details"), "cached_tokens")
        self.usage = Usage(count_at(usage, "input_tokens"), count_at(usage, "output_tokens"), cached)
        if response.get("error") or response.get("status") == "failed":
            raise from_error(response.get("error") or "the response failed")
        # The stream's own items stand, and this list supplies only what the stream left out.
        streamed = {(text_at(item, "type"), text_at(item, "call_id")) for item in self._items.values()}
        had_text = bool(self._spoken)
        for number, item in enumerate(objects_at(response, "output")):
            kind = text_at(item, "type")
            if not had_text if kind == "message" else (kind, text_at(item, "call_id")) not in streamed:
                self._read_item(f"final {number}", item, is_done=True)
        status = text_at(response, "status").replace("done", "") or "completed"
        self.finish = text_at(object_at(response, "incomplete_details"), "reason") or status
        cap = self._prompt.max_tokens
        if cap and self.usage.output_tokens == max(cap, _LEAST_CAP):  # llama.cpp calls even that completed
            self.finish = "max_output_tokens"
        self.done = True

    def _tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                text_at(item, "call_id"),
                text_at(item, "name"),
                json_at(item, "arguments") or "".join(self._arguments.get(key, ())) or "{}",
            )
            for key, item in self._items.items()
            if item.get("type") == "function_call"
        ]

    def _echo(self) -> dict[str, Any]:
        items = []
        for item in self._items.values():
            match item.get("type"):
                case "function_call":  # only its place and its item's id: the call itself is kept anyway
                    items.append({key: item[key] for key in ("type", "id") if item.get(key)})
                case "message" if content_text(item.get("content")):
                    items.append(item)
                case "reasoning" if item.get("encrypted_content") or item.get("content"):
                    items.append(
                        {key: value for key, value in item.items() if key != "status" and value is not None}
                    )
                case "reasoning":
                    return {}  # the server kept nothing, so it would refuse the ids that refer to this item
        return (
            {"items": items} if any(item["type"] == "reasoning" or "phase" in item for item in items) else {}
        )


def _key(event: dict[str, Any]) -> str:
    """Which item an event is about. Some servers give no index, and some change the id in every event."""
    if "output_index" in event:
        return str(event["output_index"])
    item = object_at(event, "item")
    return text_at(event, "item_id") or text_at(item, "id") or text_at(item, "call_id")


RESPONSES = WireFormat(request, ResponsesDraft, openai_common.list_models)
