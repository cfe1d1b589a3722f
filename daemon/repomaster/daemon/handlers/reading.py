"""Requests that read history. None of them waits for a running turn, or changes a conversation's file."""

import asyncio
import math
import os
from datetime import datetime
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.handlers.catalog import Catalog, Entry
from repomaster.daemon.handlers.scanning import Scan, check_readable
from repomaster.daemon.services import Services
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address, source_of
from repomaster.shared.phrase import Phrase
from repomaster.shared.privacy import private_addresses
from repomaster.shared.protocol.requests import ListConversations, Search, Show
from repomaster.shared.store.reading import read_bytes
from repomaster.shared.timeline import in_period, latest_time, time_order, timestamp

Row = dict[str, Any]


async def show(request: Show, call: Call, services: Services) -> dict[str, Any]:
    def choose(messages: list[Message]) -> list[int]:
        return [
            place
            for place in (time_order(messages) if request.by_time else range(len(messages)))
            if request.role in ("", messages[place]["role"])
            and in_period(messages[place], request.since, request.until)
        ][-request.last :]

    async with services.conversations.reading(request.address) as conversation:
        check_readable(conversation)
        messages = await conversation.read(call)
    places = await asyncio.to_thread(choose, messages)
    return {
        "total": len(messages),
        "messages": [messages[place] for place in places],
        "numbers": [place + 1 for place in places],
    }


async def list_conversations(request: ListConversations, call: Call, services: Services) -> dict[str, Any]:
    scan, catalog = Scan(services, call), await asyncio.to_thread(Catalog, services.paths)
    addresses, private = await scan.addresses(), private_addresses(services.paths)
    held = {address: await conversation.read(call) for address, conversation in scan.loaded.items()}

    def describe(address: Address, file: str) -> tuple[float, Row] | None:
        if messages := held.get(address):
            info = os.stat(file) if os.path.exists(file) else None
            entry = Entry(len(messages), latest_time(messages))
        else:
            entry = catalog.entry(file, info := os.stat(file))
        used = entry.latest or (info.st_mtime if info else 0)
        row = {
            "name": address.name,
            "mode": address.mode,
            "messages": entry.messages,
            "bytes": info.st_size if info else 0,
            "last_used": datetime.fromtimestamp(used).astimezone().isoformat(timespec="seconds"),
            "file": file,
            "private": address in private,
            "source": source_of(address.name) or None,
        }
        return (used, row) if entry.messages else None

    own = [address for address in addresses if address.user_id == request.user_id]
    rows = [row async for row in scan.read("Reading conversations", own, describe)]
    await asyncio.to_thread(catalog.save, prune=True)
    scan.warn(catalog.damaged)
    return {
        "conversations": [row for _, row in sorted(rows, key=lambda pair: -pair[0])],
        "others": [scan.file(address) for address in addresses if address.user_id != request.user_id],
    }


async def search(request: Search, call: Call, services: Services) -> dict[str, Any]:
    phrase = Phrase(request.text, clipped=False)
    scan, catalog = Scan(services, call), await asyncio.to_thread(Catalog, services.paths)
    addresses = [
        address
        for address in await scan.addresses()
        if address.user_id == request.user_id
        and request.mode in (None, address.mode)
        and request.name in (None, address.name)
    ]
    held = {address: await scan.loaded[address].read(call) for address in addresses if address in scan.loaded}
    unsaved = {address for address in held if scan.loaded[address].is_needed}

    def matches(address: Address, file: str) -> list[Row] | None:
        if address in unsaved:
            messages = held[address]
        else:
            info, data = os.stat(file), read_bytes(file)
            if not phrase.may_be_in(data):
                return None
            messages = held.get(address) or catalog.parse(file, info, data)
        return [
            {**message, "conversation": address.name, "mode": address.mode, "number": number}
            for number, message in enumerate(messages, 1)
            if (
                phrase.found_in(message["content"])
                or ("actions" in message and phrase.found_in(message["actions"]))
            )
            and in_period(message, request.since, request.until)
        ]

    found: list[Row] = []
    total = 0
    async for more in scan.read("Searching", addresses, matches):
        total += len(more)
        found += more
        if request.limit and len(found) > 2 * request.limit:
            found = _latest(found, request.limit)
    await asyncio.to_thread(catalog.save, prune=False)
    scan.warn(catalog.damaged)
    return {"total": total, "matches": _latest(found, request.limit)}


def _latest(matches: list[Row], limit: int) -> list[Row]:
    return sorted(matches, key=lambda match: timestamp(match) or -math.inf)[-limit:]
