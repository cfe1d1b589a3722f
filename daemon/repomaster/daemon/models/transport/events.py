"""A response's body as JSON objects, whether it holds server-sent events, JSON Lines or one document."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx2

from repomaster.daemon.models.faults import MAX_REPLY_SIZE, Fault, Kind, from_error, page_title

Event = dict[str, Any] | None  # None marks the end, as `[DONE]` does

_SSE_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":", b"error:")
_PART_OF_THE_ANSWER = re.compile(r"content|delta|arguments|choices")


async def read_events(response: httpx2.Response) -> AsyncGenerator[Event]:
    """Skips what cannot be part of an answer, and raises the fault for an error that the body carries."""
    chunks = response.aiter_bytes()
    # Gateways omit or mislabel the Content-Type, so the first bytes decide.
    head = b""
    async for chunk in chunks:
        head = (head + chunk).removeprefix(b"\xef\xbb\xbf").lstrip()
        if len(head) > 5 or b"\n" in head:
            break
    if not head:
        return

    async def body() -> AsyncIterator[bytes]:
        yield head
        async for chunk in chunks:
            yield chunk
        yield b"\n\n"  # ends a last event that the server left open

    if head.startswith(_SSE_STARTS):
        headers = {"content-type": "text/event-stream"}
        labelled = httpx2.Response(
            200, headers=headers, content=_name_errors(body()), request=response.request
        )
        try:
            async for sent in httpx2.EventSource(labelled, MAX_REPLY_SIZE):
                for event in _events_in(sent.data, sent.event):
                    yield event
        except httpx2.SSEError:
            raise Fault(Kind.OVERSIZE) from None
    elif "ndjson" in response.headers.get("content-type", ""):
        async for line in _lines(body()):
            for event in _events_in(line.decode(errors="replace")):
                yield event
    else:
        if len(data := await read_at_most(body(), MAX_REPLY_SIZE + 1)) > MAX_REPLY_SIZE:
            raise Fault(Kind.OVERSIZE)
        text = data.decode(errors="replace")
        if not text.startswith(("{", "[")):
            raise Fault(Kind.WRONG_ADDRESS, page_title(text[:8000]))
        for event in (*_events_in(text), None):
            yield event


async def read_at_most(chunks: AsyncIterator[bytes], size: int) -> bytearray:
    data = bytearray()
    async for chunk in chunks:
        data += chunk[: size - len(data)]
        if len(data) == size:
            break
    return data


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytearray]:
    rest = bytearray()
    async for chunk in chunks:
        rest += chunk
        if len(rest) > MAX_REPLY_SIZE:
            raise Fault(Kind.OVERSIZE)
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            for line in lines:
                yield line


async def _name_errors(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Older llama.cpp puts a failure in an `error:` field, which a standard reader skips."""
    before = b"\n"
    async for chunk in chunks:
        yield (before + chunk).replace(b"\nerror:", b"\nevent: error\ndata:")[1:]
        before = chunk[-1:] or before


def _events_in(data: str, name: str = "") -> list[Event]:
    data = data.strip().removeprefix("data:").lstrip()  # a gateway may wrap an event twice
    try:
        # Unlike msgspec, json takes the lone surrogates of an emoji that is split between two events.
        value = json.loads(data)
    except (ValueError, RecursionError):
        return _events_in_other_text(data, name)
    if name == "error":
        raise from_error(value)
    events: list[Event] = []
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, dict):
            if each.get("error") or "error" in (each.get("object"), each.get("type")):
                raise from_error(each)
            events.append(each)
    return events


def _events_in_other_text(data: str, name: str) -> list[Event]:
    if name == "error":
        raise from_error(data)
    if data == "[DONE]":
        return [None]
    if "\n" in data:  # events with no blank line between them
        return [event for line in data.split("\n") for event in _events_in(line)]
    if data.startswith("{") and (not data.endswith("}") or _PART_OF_THE_ANSWER.search(data)):
        raise Fault(Kind.GARBLED, "broken JSON")
    return [{"type": "ping"}] if name == "ping" else []
