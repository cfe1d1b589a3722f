"""A response's body as JSON values, whether it holds server-sent events, JSON Lines or one document."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx2

from repomaster.daemon.models.faults import Fault, Kind, from_error, page_title

_MAX_EVENT_BYTES = 32 * 2**20
_SSE_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":", b"error:")


async def read_events(response: httpx2.Response) -> AsyncGenerator[dict[str, Any] | None]:
    """Yields None for `[DONE]`, and raises the fault for an error that the body carries."""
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
        async for event in httpx2.EventSource(labelled, _MAX_EVENT_BYTES):
            data = event.data.strip()
            if data == "[DONE]":
                yield None
            elif event.event == "error":
                raise from_error(_parse(data) if data.startswith("{") else data)
            elif data not in ("", "null") and event.event != "ping":
                yield _checked(_parse(data))
    elif "ndjson" in response.headers.get("content-type", ""):
        rest = b""
        async for chunk in body():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(bytes.strip, lines):
                yield _checked(_parse(line.decode(errors="replace")))
    else:
        text = b"".join([chunk async for chunk in body()]).decode(errors="replace")
        if not text.startswith(("{", "[")):
            raise Fault(Kind.WRONG_ADDRESS, page_title(text))
        yield _checked(_parse(text))
        yield None


async def _name_errors(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Older llama.cpp puts a failure in an `error:` field, which a standard reader skips."""
    before = b"\n"
    async for chunk in chunks:
        yield (before + chunk).replace(b"\nerror:", b"\nevent: error\ndata:")[1:]
        before = chunk[-1:] or before


def _parse(text: str) -> object:
    # Unlike msgspec, json takes the lone surrogates of an emoji that is split between two events.
    try:
        return json.loads(text)
    except ValueError:
        raise Fault(Kind.GARBLED, "broken JSON") from None


def _checked(value: object) -> dict[str, Any]:
    if not isinstance(value, dict) or value.get("error") or value.get("object") == "error":
        raise from_error(value)
    return value
