"""Requests that fill a conversation or its indexes."""

import asyncio
import bisect
import contextlib
from collections import Counter, defaultdict
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import ROLES, Message
from repomaster.shared.naming import Address, check_name
from repomaster.shared.protocol.requests import Batch, Fork, Import, Reindex

Threads = list[list[Message]]


async def fork(request: Fork, call: Call, services: Services) -> int:
    async with services.conversations.reading(request.address) as source:
        messages = await source.read(call)
    if not messages:
        raise RepoMasterError("This conversation is empty, so there is nothing to fork.")

    def copy(held: list[Message]) -> list[Message]:
        if held:
            raise RepoMasterError(f"The conversation {request.name!r} exists already; choose another name.")
        return messages

    async with services.conversations.writing(
        request.address._replace(name=check_name(request.name)), call
    ) as target:
        await target.rewrite(copy, call)
    return len(messages)


async def reindex(request: Reindex, call: Call, services: Services) -> int:
    async with services.conversations.reading(request.address) as conversation:
        messages = await conversation.read(call)
        await conversation.memory.reindex(messages, request.settings, call)
    return len(messages)


async def import_threads(request: Import, call: Call, services: Services) -> list[dict[str, Any]]:
    """All or nothing: what was added is taken out again when a later conversation cannot be written."""
    targets = await _receive(request, call)
    added: dict[Address, list[Message]] = {}
    total, done = sum(len(thread) for threads in targets.values() for thread in threads), 0
    try:
        for address, threads in targets.items():
            call.progress("Importing", done, total)
            async with services.conversations.writing(address, call) as conversation:
                new = await asyncio.to_thread(not_yet_in, await conversation.read(call), threads)
                added[address] = new
                if new:
                    await conversation.rewrite(lambda held, new=new: held + new, call)  # type: ignore[misc]
            done += sum(map(len, threads))
    except (OSError, asyncio.CancelledError):
        for address, new in added.items():
            with contextlib.suppress(OSError):
                await _take_out(address, new, call, services)
        raise
    return [
        {"name": address.name, "added": len(new), "present": sum(map(len, targets[address])) - len(new)}
        for address, new in added.items()
    ]


def not_yet_in(held: list[Message], threads: Threads) -> list[Message]:
    """The messages that an earlier import of the same file, perhaps since grown, has not brought.

    A message with a time is known by it. Without one, a lone "yes" proves nothing, so a thread's start
    counts as present only when at least two of its messages, or all of them, are there in order.
    """
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, message in enumerate(held):
        places[_key(message)].append(place)
    unmatched = Counter({key: len(found) for key, found in places.items()})
    new = []
    for thread in threads:
        known, place = 0, -1
        for message in thread:
            found = places.get(_key(message), [])
            if (at := bisect.bisect(found, place)) == len(found):
                break
            known, place = known + 1, found[at]
        known = known if known >= min(2, len(thread)) else 0
        for number, message in enumerate(thread):
            unmatched[_key(message)] -= 1
            if number >= known and not ("time" in message and unmatched[_key(message)] >= 0):
                new.append(message)
    return new


def _key(message: Message) -> tuple[str, ...]:
    return message["role"], message["content"], message.get("time", "")


async def _receive(request: Import, call: Call) -> dict[Address, Threads]:
    threads: dict[tuple[str, int], list[Message]] = defaultdict(list)
    for _ in range(request.batches):
        batch = await call.receive(Batch)
        if not all(message.get("role") in ROLES and message.get("content") for message in batch.messages):
            raise UsageError("Each message needs content and the role user or assistant.")
        threads[batch.name and check_name(batch.name), batch.thread] += batch.messages
    targets: dict[Address, Threads] = defaultdict(list)
    for (name, _), messages in threads.items():
        targets[request.address._replace(name=name)].append(messages)
    return targets


async def _take_out(address: Address, added: list[Message], call: Call, services: Services) -> None:
    unwanted = Counter(map(_key, added))

    def without(held: list[Message]) -> list[Message]:
        kept = []
        for message in reversed(held):
            unwanted[_key(message)] -= 1
            if unwanted[_key(message)] < 0:
                kept.append(message)
        return kept[::-1]

    async with services.conversations.writing(address, call) as conversation:
        if added and added[-1] in await conversation.read(call):
            await conversation.rewrite(without, call)
