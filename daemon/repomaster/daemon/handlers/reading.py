"""Requests that read history. None of them waits for a running turn, or changes a conversation's file."""

import asyncio
import math
import os
from datetime import datetime
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.handlers import memory
from repomaster.daemon.handlers.catalog import Catalog, Entry
from repomaster.daemon.handlers.scanning import Scan, check_readable
from repomaster.daemon.services import Services
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address, source_of
from repomaster.shared.phrase import Phrase
from repomaster.shared.privacy import private_addresses
from repomaster.shared.protocol.memory import ReindexAll
from repomaster.shared.protocol.requests import ListConversations, Search, Show
from repomaster.shared.sieve import Sieve
from repomaster.shared.store.reading import stat_and_read
from repomaster.shared.timeline import in_period, latest_time, time_order, timestamp

Row = dict[str, Any]

_READING, _SEARCHING = "Reading conversations", "Searching"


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
            entry = Entry("", len(messages), latest_time(messages))
        else:
            entry = catalog.counted(file, info := os.stat(file))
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
    rows = [row async for row in scan.read(_READING, own, describe)]
    await asyncio.to_thread(catalog.save, prune=True)
    scan.warn(catalog.damaged)
    return {
        "conversations": [row for _, row in sorted(rows, key=lambda pair: -pair[0])],
        "others": [scan.file(address) for address in addresses if address.user_id != request.user_id],
    }


async def reindex_all(request: ReindexAll, call: Call, services: Services) -> int:
    """The catalog is an index too, which the first `list` would otherwise have to make."""
    scan, catalog = Scan(services, call), await asyncio.to_thread(Catalog, services.paths)
    entries = scan.read(
        _READING, await scan.addresses(), lambda _, file: catalog.counted(file, os.stat(file))
    )
    async for _ in entries:
        pass
    await asyncio.to_thread(catalog.save, prune=True)
    return await memory.reindex_all(request, call, services)


async def search(request: Search, call: Call, services: Services) -> list[Row]:
    phrase = Phrase(request.text, clipped=False)
    sieve, scan, catalog = (
        Sieve(phrase),
        Scan(services, call),
        await asyncio.to_thread(Catalog, services.paths),
    )
    addresses = [
        address
        for address in await scan.addresses()
        if address.user_id == request.user_id
        and request.mode in (None, address.mode)
        and request.name in (None, address.name)
    ]
    held = {address: await scan.loaded[address].read(call) for address in addresses if address in scan.loaded}
    unsaved = {address for address in held if scan.loaded[address].is_needed}
    found: list[Row] = []
    latest: dict[Address, float] = {}  # of the files whose times are known

    def latest_of(address: Address, file: str) -> tuple[Address, float] | None:
        entry = None if address in unsaved else catalog.known(os.stat(file))
        return (address, entry.latest) if entry and entry.latest else None

    def matches(address: Address, file: str) -> list[Row] | None:
        if 0 < request.limit <= len(found) and latest.get(address, math.inf) < _order(found[0])[0]:
            return None
        if address in unsaved:
            messages = held[address]
        else:
            info, data = stat_and_read(file)
            if not sieve.passes(data, catalog.letters(info, data)):
                return None
            messages = held.get(address) or catalog.messages(file, info, data)
        return [
            {**message, "conversation": address.name, "mode": address.mode, "number": number}
            for number, message in enumerate(messages, 1)
            if _holds(message, phrase) and in_period(message, request.since, request.until)
        ]

    if request.limit:  # the newest files first, so that most of the others need not be read
        latest |= [pair async for pair in scan.read(_SEARCHING, addresses, latest_of)]
        addresses.sort(key=lambda address: -latest.get(address, math.inf))
    async for more in scan.read(_SEARCHING, addresses, matches):
        found += more
        if request.limit and more:
            found = sorted(found, key=_order)[-request.limit :]
    await asyncio.to_thread(catalog.save, prune=False)
    scan.warn(catalog.damaged)
    return sorted(found, key=_order)


def _holds(message: Message, phrase: Phrase) -> bool:
    return phrase.found_in(message["content"]) or (
        "actions" in message and phrase.found_in(message["actions"])
    )


def _order(match: Row) -> tuple[float, str, str, int]:
    return timestamp(match) or -math.inf, match["conversation"], match["mode"], match["number"]
