"""`history export`, and the way back for the steps and images that it can carry."""

import asyncio
import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from repomaster.daemon.call import Call
from repomaster.daemon.handlers.scanning import check_readable
from repomaster.daemon.journal import Journals
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.exchange import images_of
from repomaster.shared.messages import Message, fields_of
from repomaster.shared.naming import Address
from repomaster.shared.protocol.transfer import IMAGE_DATA, STEPS, Export, carried_keys
from repomaster.shared.store.opcodes import Damaged
from repomaster.shared.store.reading import parse_file, read_bytes


class Carried(NamedTuple):
    steps: dict[str, list[Any]]  # by turn
    images: list[bytes]


async def export(request: Export, call: Call, services: Services) -> Sequence[Mapping[str, Any]]:
    async with services.conversations.reading(request.address) as conversation:
        check_readable(conversation)
        messages = await conversation.read(call)
    if not messages and conversation.file.exists():
        await asyncio.to_thread(_check_really_empty, conversation.file)
    if request.steps:
        return await _with_carried(services.journals, request.address, messages)
    if any("images" in message for message in messages):
        call.notice("The conversation's images are left out; `history export --steps` has them.")
    return messages


def detach(threads: list[list[Message]]) -> Carried:
    """Takes them out of the messages, whose file holds questions and answers alone."""
    carried = Carried({}, [])
    for message in (message for thread in threads for message in thread):
        for key in carried_keys(message):
            try:
                value = json.loads(fields_of(message).pop(key))
                if key == STEPS:
                    carried.steps[message["turn"]] = msgspec.convert(value, list)
                else:
                    carried.images.extend(_images(message, msgspec.convert(value, dict[str, bytes])))
            except (ValueError, RecursionError) as error:
                raise UsageError(f"The {key!r} of a message cannot be used: {str(error)[:200]}") from None
    return carried


async def restore(journals: Journals, address: Address, carried: Carried) -> None:
    await journals.restore(address, carried.steps)
    for image in carried.images:
        await journals.store_image(address, image)


def _check_really_empty(file: Path) -> None:
    """An empty backup of a damaged file would pass for a good one."""
    try:
        if data := read_bytes(file):
            parse_file(data)
    except Damaged:
        raise RepoMasterError(f"Cannot read {file}: it is damaged, and no message is left in it.") from None


async def _with_carried(
    journals: Journals, address: Address, messages: list[Message]
) -> list[dict[str, Any]]:
    steps = await journals.export(address, messages)
    exported: list[dict[str, Any]] = []
    for message in messages:
        images = {
            digest: base64.b64encode(data).decode()
            for digest, _ in images_of(message)
            if (data := await journals.read_image(address, digest))
        }
        extra = {STEPS: steps.pop(message.get("turn", ""), None), IMAGE_DATA: images}
        exported.append(message | {key: value for key, value in extra.items() if value})
    return exported


def _images(message: Message, by_hash: dict[str, bytes]) -> list[bytes]:
    named = dict(images_of(message))
    if any(
        digest not in named or hashlib.sha256(data).hexdigest() != digest for digest, data in by_hash.items()
    ):
        raise ValueError("an image is not the one that the message names")
    return list(by_hash.values())
