"""Requests that read history. None of them waits for a running turn."""

import asyncio
from datetime import datetime
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address, stored_addresses
from repomaster.shared.protocol.requests import ListConversations, Search, Show

_NEVER = float("-inf")


async def every_address(services: Services) -> list[Address]:
    """Those on disk, and those that a full disk has kept in memory only."""
    stored = await asyncio.to_thread(stored_addresses, services.paths.conversations)
    held = (conversation.address for conversation in services.conversations.loaded if conversation.size)
    return list(dict.fromkeys([*stored, *held]))


async def show(request: Show, call: Call, services: Services) -> dict[str, Any]:
    async with services.conversations.reading(request.address) as conversation:
        messages = await conversation.read(call)
    chosen = (
        [message for message in messages if message["role"] == request.role] if request.role else messages
    )
    return {"total": len(messages), "messages": chosen[-request.last :]}


async def list_conversations(request: ListConversations, call: Call, services: Services) -> dict[str, Any]:
    rows, others = [], []
    addresses = await every_address(services)
    for done, address in enumerate(addresses):
        call.progress("Reading conversations", done, len(addresses) if len(addresses) > 200 else 0)
        conversation = services.conversations.peek(address)
        if address.user_id != request.user_id:
            others.append(str(conversation.file))
        elif messages := await conversation.read(call):
            info = conversation.file.stat() if conversation.file.exists() else None
            used = timestamp(max(messages, key=lambda message: message.get("time", ""))) or (
                info.st_mtime if info else 0
            )
            rows.append(
                {
                    "name": address.name,
                    "mode": address.mode,
                    "messages": len(messages),
                    "bytes": info.st_size if info else 0,
                    "last_used": datetime.fromtimestamp(used).astimezone().isoformat(timespec="seconds"),
                    "file": str(conversation.file),
                }
            )
    return {
        "conversations": sorted(rows, key=lambda row: str(row["last_used"]), reverse=True),
        "others": others,
    }


async def search(request: Search, call: Call, services: Services) -> dict[str, Any]:
    if not request.text:
        raise UsageError("Give the text to search for.")
    found: list[dict[str, Any]] = []
    for address in await every_address(services):
        if (
            address.user_id == request.user_id
            and request.mode in (None, address.mode)
            and request.name in (None, address.name)
        ):
            messages = await services.conversations.peek(address).read(call)
            found += await asyncio.to_thread(_matches, request, address, messages)
    found.sort(key=lambda match: timestamp(match) or _NEVER)
    return {"total": len(found), "matches": found[-request.limit :]}


def _matches(request: Search, address: Address, messages: list[Message]) -> list[dict[str, Any]]:
    text = request.text.casefold()

    def in_period(message: Message) -> bool:
        if request.since is None and request.until is None:
            return True
        when = timestamp(message)
        return when is not None and (request.since or _NEVER) <= when < (request.until or -_NEVER)

    return [
        {**message, "conversation": address.name, "mode": address.mode, "number": number}
        for number, message in enumerate(messages, 1)
        if text in message["content"].casefold() and in_period(message)
    ]


def timestamp(message: Message) -> float | None:
    try:
        return datetime.fromisoformat(message["time"]).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None
