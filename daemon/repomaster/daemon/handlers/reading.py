"""Requests that read history. None of them waits for a running turn, or changes a conversation's file."""

import asyncio
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.memory.files import NO_FILE
from repomaster.daemon.services import Services
from repomaster.shared.errors import abridged
from repomaster.shared.ids import identified
from repomaster.shared.messages import Message
from repomaster.shared.naming import source_of
from repomaster.shared.protocol.requests import ListConversations, Search, Show
from repomaster.shared.timeline import in_period, local_time, time_order


async def show(request: Show, call: Call, services: Services) -> dict[str, Any]:
    def choose(messages: list[Message]) -> list[int]:
        return [
            place
            for place in (time_order(messages) if request.by_time else range(len(messages)))
            if request.role in ("", messages[place]["role"])
            and in_period(messages[place], request.since, request.until)
        ][-request.last :]

    async with services.conversations.reading(request.address) as conversation:
        conversation.check_readable()
        messages = await conversation.read(call)
    messages = await asyncio.to_thread(list, identified(messages, request.address))
    places = await asyncio.to_thread(choose, messages)
    return {
        "total": len(messages),
        "messages": [messages[place] for place in places],
        "numbers": [place + 1 for place in places],
    }


async def list_conversations(request: ListConversations, call: Call, services: Services) -> dict[str, Any]:
    catalog = services.catalog
    await _reread_unsaved(call, services)
    listed, problems = await catalog.conversations(call)
    _warn(problems, call)
    privacy, rows = services.marks.privacy(), []
    for listing, sessions, latest in listed:
        if (address := listing.address).user_id == request.user_id and listing.messages:
            used, source = latest or catalog.modified(address), source_of(address.name)
            row = {
                "name": address.name,
                "mode": address.mode,
                "messages": listing.messages,
                "bytes": (listing.stamp or NO_FILE).size,
                "last_used": local_time(used),
                "file": catalog.files.path(address),
                "private": all(privacy.covers(address, each.id, each.project) for each in sessions),
                "source": source or None,
                "title": max(sessions, key=lambda each: each.moment).title if source else None,
            }
            rows.append((used, row))
    others = sorted(address for address in catalog.files.stamps if address.user_id != request.user_id)
    return {
        "conversations": [row for _, row in sorted(rows, key=lambda pair: -pair[0])],
        "others": list(map(catalog.files.path, others)),
    }


async def search(request: Search, call: Call, services: Services) -> list[dict[str, Any]]:
    await _reread_unsaved(call, services)
    matches, problems = await services.catalog.search(request, call)
    _warn(problems, call)
    return matches


async def _reread_unsaved(call: Call, services: Services) -> None:
    """Messages that a full disk keeps in memory follow whatever another program has put in their file."""
    for conversation in services.conversations.loaded:
        if (stamp := conversation.snapshot.stamp) and stamp.unsaved:
            await conversation.view(call)


def _warn(problems: list[str], call: Call) -> None:
    for line in abridged(problems):
        call.notice(f"Warning: {line}")
