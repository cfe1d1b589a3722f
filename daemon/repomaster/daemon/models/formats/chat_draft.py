"""Replies of Chat Completions."""

import json
from dataclasses import dataclass, field
from typing import Any

from repomaster.daemon.models.faults import Fault, Kind, from_error
from repomaster.daemon.models.formats.draft import Draft
from repomaster.daemon.models.formats.fields import (
    content_text,
    count_at,
    json_at,
    object_at,
    objects_at,
    text_at,
)
from repomaster.daemon.models.protocol import ToolCall, Usage

_STREAMED_DETAILS = ("text", "summary")  # the fields of OpenRouter's reasoning_details that come in pieces


@dataclass
class _OpenCall:
    index: object
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    echo: dict[str, Any] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            json.loads("".join(self.arguments))
        except (ValueError, RecursionError):
            return False
        return True


class ChatDraft(Draft):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls: list[_OpenCall] = []
        self._reasoning: list[str] = []
        self._reasoning_details: list[dict[str, Any]] = []
        self._refusal = ""

    def read(self, event: dict[str, Any]) -> None:
        if "choices" not in event:
            self.unknown_event = event
        self.may_truncate |= event.get("system_fingerprint") == "fp_ollama"
        if usage := object_at(event, "usage"):
            cached = count_at(object_at(usage, "prompt_tokens_details"), "cached_tokens")
            self.usage = Usage(
                count_at(usage, "prompt_tokens"),
                count_at(usage, "completion_tokens"),
                cached or count_at(usage, "prompt_cache_hit_tokens"),  # DeepSeek
            )
        if progress := object_at(event, "prompt_progress"):  # llama.cpp
            cached, read, total = (count_at(progress, key) for key in ("cache", "processed", "total"))
            if read < total:
                self._reporter.progress("Reading the prompt", read - cached, total - cached)
        # One choice is asked for, but some gateways put the text in one and the calls in another.
        text = ""
        for choice in objects_at(event, "choices"):
            # `message` is from a server that answers whole although it was asked to stream.
            delta = object_at(choice, "delta" if isinstance(choice.get("delta"), dict) else "message")
            self._read_reasoning(delta)
            if not text:
                self._add_text(text := content_text(delta.get("content")))
            for part in objects_at(delta, "tool_calls"):
                self._read_call(part, object_at(part, "function") or part)
            if function := object_at(delta, "function_call"):
                self._read_call({}, function)
            if choice.get("error"):
                raise from_error(choice["error"])
            if refusal := text_at(delta, "refusal"):
                self._refusal += self._counted(refusal)
            if self.finish in ("", "stop", "tool_calls"):
                self.finish = text_at(choice, "finish_reason") or self.finish
        if self._refusal and self.finish:
            raise Fault(Kind.FILTERED, self._refusal)

    def _read_reasoning(self, delta: dict[str, Any]) -> None:
        if isinstance(reasoning := delta.get("reasoning_content"), str):
            self._reasoning.append(self._counted(reasoning))
        if reasoning or delta.get("reasoning") or delta.get("reasoning_details"):
            self._note_reasoning()
            for fragment in objects_at(delta, "reasoning_details"):
                self._merge_detail(fragment)

    def _merge_detail(self, fragment: dict[str, Any]) -> None:
        """The fragments of one signed block share its type and index. An encrypted block comes whole."""
        self._counted("".join(map(str, fragment.values())))
        for detail in reversed(self._reasoning_details):
            same = all(detail.get(key) == fragment.get(key, detail.get(key)) for key in ("type", "index"))
            if same and not (detail.get("data") and fragment.get("data")):
                if detail.get("signature") and fragment.get("text"):
                    break  # the signature ended that block
                joined = {key: text_at(detail, key) + text_at(fragment, key) for key in _STREAMED_DETAILS}
                detail |= {key: value for key, value in (fragment | joined).items() if value}
                return
            if "index" not in fragment:
                break
        self._reasoning_details.append(dict(fragment))

    def _read_call(self, part: dict[str, Any], function: dict[str, Any]) -> None:
        given_id = content_text(part.get("id"))
        name, arguments = text_at(function, "name"), json_at(function, "arguments")
        self._counted(given_id + name + arguments)
        call = self._continued_call(part.get("index"), given_id, name)
        if call and arguments.lstrip().startswith("{") and call.is_whole:
            if call.arguments == ["{}"] and not name:
                call.arguments.clear()  # a placeholder, and here are the real ones
            else:
                call = _OpenCall(call.index, given_id or call.id, call.name)
                self._calls.append(call)
        elif not call:
            self._calls.append(call := _OpenCall(part.get("index"), given_id, name))
        call.id, call.name = call.id or given_id, name or call.name
        if arguments:
            call.arguments.append(arguments)
        if signature := object_at(part, "extra_content"):  # Gemini
            self._counted(str(signature))
            call.echo["extra_content"] = signature

    def _continued_call(self, index: object, given_id: str, name: str) -> _OpenCall | None:
        """The call that a delta goes on with. Servers omit the index or the id, or reuse one for every call."""
        call = next((call for call in reversed(self._calls) if index is None or index == call.index), None)
        if index is None and given_id:
            call = next((each for each in reversed(self._calls) if each.id == given_id), call)
        if not (call and name and call.name):
            return call
        another = name != call.name or (given_id and call.id and given_id != call.id)
        return None if another else call

    def _tool_calls(self) -> list[ToolCall]:
        if any(call.arguments and not call.name for call in self._calls):
            raise Fault(Kind.GARBLED, "a tool call without a name")
        return [
            ToolCall(call.id, call.name, "".join(call.arguments) or "{}", call.echo)
            for call in self._calls
            if call.name
        ]

    def _echo(self) -> dict[str, Any]:
        echo: dict[str, Any] = {"reasoning_content": "".join(self._reasoning)} if self._reasoning else {}
        if self._reasoning_details:
            echo["reasoning_details"] = self._reasoning_details
        return echo
