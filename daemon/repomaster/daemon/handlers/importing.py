"""Requests that fill a conversation: `fork` and `import`."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.handlers import exporting
from repomaster.daemon.handlers.scanning import check_readable
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import ROLES, Fields, Message
from repomaster.shared.naming import Address, check_name
from repomaster.shared.privacy import is_private, set_private
from repomaster.shared.protocol.requests import Batch, Fork, Import
from repomaster.shared.transfer import merging, portions


async def fork(request: Fork, call: Call, services: Services) -> int:
    async with services.conversations.reading(request.address) as source:
        check_readable(source)
        messages = await source.read(call)
    if not messages:
        raise RepoMasterError("This conversation is empty, so there is nothing to fork.")

    address = request.address._replace(name=check_name(request.name))
    async with services.conversations.writing(address, call) as target:
        if await target.read(call):
            raise RepoMasterError(f"The conversation {request.name!r} exists already; choose another name.")
        if is_private(services.paths, request.address):
            set_private(services.paths, address, True)  # before there is anything to recall
        await target.rewrite(lambda held: [*held, *messages], call)
        await services.journals.copy(request.address, address, messages)
    await services.memories.searchable(call)
    return len(messages)


async def import_threads(request: Import, call: Call, services: Services) -> list[dict[str, Any]]:
    """All or nothing: what was added is taken out again when a later conversation cannot be written."""
    targets = await _receive(request, call)
    carried = {address: await asyncio.to_thread(exporting.detach, each) for address, each in targets.items()}
    added: dict[Address, list[Message]] = {}
    total, done = sum(len(thread) for threads in targets.values() for thread in threads), 0
    try:
        for address, threads in targets.items():
            call.progress("Importing", done, total)
            async with services.conversations.writing(address, call) as conversation:
                check_readable(conversation)
                new = await asyncio.to_thread(merging.not_yet_in, await conversation.read(call), threads)
                added[address] = [message for thread in new for message in thread]
                await exporting.restore(services.journals, address, carried[address])
                if added[address]:
                    await conversation.rewrite(functools.partial(merging.merged_by_time, threads=new), call)
            done += sum(map(len, threads))
    except (OSError, RepoMasterError, asyncio.CancelledError):
        for address, messages in added.items():
            with contextlib.suppress(OSError):
                async with services.conversations.writing(address, call) as conversation:
                    if messages and messages[-1] in await conversation.read(call):
                        await conversation.rewrite(functools.partial(merging.without, added=messages), call)
                    await services.journals.erase(address, [], await conversation.read(call))
        raise
    await services.memories.searchable(call)
    return [
        {"name": address.name, "added": len(new), "present": sum(map(len, targets[address])) - len(new)}
        for address, new in added.items()
    ]


async def _receive(request: Import, call: Call) -> dict[Address, list[list[Message]]]:
    threads: dict[tuple[str, int], list[Fields]] = defaultdict(list)
    for _ in range(request.batches):
        batch = await call.receive(Batch)
        threads[batch.name and check_name(batch.name), batch.thread] += batch.messages
    targets: dict[Address, list[list[Message]]] = defaultdict(list)
    for (name, _), items in threads.items():
        messages = await asyncio.to_thread(portions.join, items)
        if not all(message.get("role") in ROLES and message.get("content") for message in messages):
            raise UsageError("Each message needs content and the role user or assistant.")
        targets[request.address._replace(name=name)].append(messages)
    return targets
