"""`history fork`, `export`, `import`, `backup` and `restore`."""

import asyncio
import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from repomaster.daemon.call import Call
from repomaster.daemon.history import backup
from repomaster.daemon.history.intake import Incoming
from repomaster.daemon.journal.events import Event, from_json
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.exchange import images_of
from repomaster.shared.marks import PRIVATE, conversation_key
from repomaster.shared.messages import ROLES, Fields, fields_of
from repomaster.shared.naming import Address, check_name
from repomaster.shared.protocol.requests import Batch, Fork, Import
from repomaster.shared.protocol.transfer import IMAGE_DATA, STEPS, BackUp, Export, Restore, carried_keys
from repomaster.shared.store.opcodes import Damaged
from repomaster.shared.store.reading import parse_file, read_bytes
from repomaster.shared.transfer import portions


async def fork(request: Fork, call: Call, services: Services) -> int:
    intake, address = services.intake, request.address._replace(name=check_name(request.name))
    if not (messages := await intake.stored(request.address, call)):
        raise RepoMasterError("This conversation is empty, so there is nothing to fork.")
    if await intake.stored(address, call):
        raise RepoMasterError(f"The conversation {request.name!r} exists already; choose another name.")
    if services.marks.privacy().covers(request.address):  # before there is anything to recall
        await asyncio.to_thread(services.marks.add, PRIVATE, [conversation_key(address)])
    whole = await intake.with_steps(request.address, messages)
    await intake.add([replace(whole, address=address, if_elsewhere="fork")], call, deliberate=True)
    await services.indexer.searchable(call)
    return len(messages)


async def export(request: Export, call: Call, services: Services) -> Sequence[Mapping[str, Any]]:
    """The messages as they are stored, so that an import gives the same file."""
    async with services.conversations.reading(request.address) as conversation:
        conversation.check_readable()
        messages = await conversation.read(call)
    if not messages and conversation.file.exists():
        await asyncio.to_thread(_check_really_empty, conversation.file)
    if not request.steps:
        if any("images" in message for message in messages):
            call.notice("The conversation's images are left out; `history export --steps` has them.")
        return messages
    whole = await services.intake.with_steps(request.address, messages)
    steps, exported = msgspec.to_builtins(whole.steps), []
    for message in messages:
        names = (name for name, _ in images_of(message) if name in whole.images)
        images = {name: base64.b64encode(whole.images[name]).decode() for name in names}
        extra = {STEPS: steps.pop(message.get("turn", ""), None), IMAGE_DATA: images}
        exported.append({**message, **{key: value for key, value in extra.items() if value}})
    return exported


async def import_threads(request: Import, call: Call, services: Services) -> list[dict[str, Any]]:
    received: dict[tuple[str, int, bool], list[Fields]] = defaultdict(list)
    for _ in range(request.batches):
        batch = await call.receive(Batch)
        received[batch.name and check_name(batch.name), batch.thread, batch.is_copy] += batch.messages
    threads = await asyncio.to_thread(
        lambda: [
            _imported(request.address._replace(name=name), items, is_copy)
            for (name, _, is_copy), items in received.items()
        ]
    )
    results = await services.intake.add(threads, call, deliberate=True)
    await services.indexer.searchable(call)
    return [
        {
            "name": to.name,
            "added": len(each.ids),
            "present": each.present,
            "brought_back": len(each.brought_back),
        }
        for to, each in results.items()
    ]


async def back_up(request: BackUp, call: Call, services: Services) -> dict[str, int]:
    await services.upgrade_copies(call)
    return await backup.back_up(services.eraser, request.user_id, request.path, call)


async def restore(request: Restore, call: Call, services: Services) -> dict[str, int]:
    counts = await backup.restore(services.eraser, request.user_id, request.path, call)
    await services.indexer.searchable(call)
    return counts


def _imported(address: Address, items: list[Fields], is_copy: bool) -> Incoming:
    """With the steps and images taken out of the messages, whose file holds questions and answers alone."""
    messages, steps, images = portions.join(items), dict[str, list[Event]](), dict[str, bytes]()
    for message in messages:
        if message.get("role") not in ROLES or not message.get("content"):
            raise UsageError("Each message needs content and the role user or assistant.")
        for key in carried_keys(message) if STEPS in message or IMAGE_DATA in message else ():
            try:
                value = json.loads(fields_of(message).pop(key))
                if key == STEPS:
                    steps[message["turn"]] = [from_json(event) for event in msgspec.convert(value, list)]
                    continue
                for name, data in msgspec.convert(value, dict[str, bytes]).items():
                    if name not in dict(images_of(message)) or hashlib.sha256(data).hexdigest() != name:
                        raise ValueError("an image is not the one that the message names")
                    images[name] = data
            except (ValueError, TypeError, RecursionError) as error:
                raise UsageError(f"The {key!r} of a message cannot be used: {str(error)[:200]}") from None
    is_copy = is_copy and all("id" in message and "session" in message for message in messages)
    return Incoming(address, messages, is_copy, "join" if is_copy else "fork", steps, images)


def _check_really_empty(file: Path) -> None:
    """An empty export of a damaged file would pass for a good one."""
    try:
        if data := read_bytes(file):
            parse_file(data)
    except Damaged:
        raise RepoMasterError(f"Cannot read {file}: it is damaged, and no message is left in it.") from None
