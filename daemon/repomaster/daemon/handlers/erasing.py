"""`clear`, `delete` and `forget`: each also removes the copies that we keep elsewhere."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.handlers import traces
from repomaster.daemon.handlers.reading import every_address
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import Message, split_repository_task
from repomaster.shared.naming import Address
from repomaster.shared.protocol.requests import Clear, Delete, Forget

# Ours rather than the user's, and unreadable once edited.
_STRUCTURAL = ("role", "time", "status", "attached")


async def clear(request: Clear, call: Call, services: Services) -> int:
    async with services.conversations.writing(request.address, call) as conversation:
        removed = await conversation.read(call)
        if removed or conversation.file.exists():
            await conversation.rewrite(lambda _: [], call)
        await asyncio.to_thread(traces.remove_set_aside, conversation.file)
        await _erase_copies(conversation, removed, services)
    return len(removed)


async def delete(request: Delete, call: Call, services: Services) -> int:
    def without(messages: list[Message]) -> list[Message]:
        numbered = {str(number): message for number, message in enumerate(messages, 1)}
        if any(numbered.pop(number, None) != seen for number, seen in request.messages.items()):
            raise RepoMasterError("The conversation changed meanwhile, so nothing was deleted; look again.")
        return list(numbered.values())

    async with services.conversations.writing(request.address, call) as conversation:
        await conversation.rewrite(without, call)
        texts = [message["content"] for message in request.messages.values()]
        await asyncio.to_thread(traces.blank_set_aside, conversation.file, texts)
        await _erase_copies(conversation, request.messages.values(), services)
    return len(request.messages)


async def forget(request: Forget, call: Call, services: Services) -> dict[str, Any]:
    if not request.text.strip():
        raise UsageError("Give the text to forget.")
    pattern = re.compile(re.escape(request.text), re.IGNORECASE)
    counts: dict[Address, int] = {}
    failure: OSError | None = None
    clean: list[Path] = []  # their indexes and summaries took minutes and money, and can stay
    try:
        # While we wait for a running turn, a fork can copy the text to a new conversation.
        while waiting := [address for address in await every_address(services) if address not in counts]:
            for address in waiting:
                counts[address] = 0
                try:
                    async with services.conversations.writing(address, call) as conversation:
                        counts[address] = await _redact(conversation, pattern, call)
                        await conversation.close_memory()
                        if not counts[address] and await services.memories.is_free_of(
                            pattern, conversation.file, await conversation.read(call)
                        ):
                            clean.append(conversation.file)
                except OSError as error:
                    failure = error
    finally:
        # Any other index or summary may hold the text, even where its conversation no longer does.
        for conversation in services.conversations.loaded:
            await conversation.close_memory()
        await services.memories.erase_all(but=clean)
        await asyncio.to_thread(traces.drop_inputs, services.paths, lambda entry: bool(pattern.search(entry)))
        await asyncio.to_thread(traces.blank_leftovers, Path(services.paths.conversations), pattern)
    if failure:
        raise RepoMasterError(f"The text was not erased everywhere: {failure}")
    return {
        "messages": sum(counts.values()),
        "conversations": sum(map(bool, counts.values())),
        "names": sorted(
            {f"{services.paths.conversations}/{a.name}" for a in counts if pattern.search(a.name)}
        ),
    }


async def _redact(conversation: Conversation, pattern: re.Pattern[str], call: Call) -> int:
    """Returns how many messages held the text."""

    def is_affected(message: Message) -> bool:
        return any(pattern.search(message[key]) for key in message if key not in _STRUCTURAL)

    def redacted(message: Message) -> Message:
        return {
            key: text if key in _STRUCTURAL else traces.redact(pattern, text) for key, text in message.items()
        }

    count = await asyncio.to_thread(sum, map(is_affected, await conversation.read(call)))
    # An append that a crash tore is in the file, although in no message.
    if count or await asyncio.to_thread(traces.holds, conversation.file, pattern):
        await conversation.rewrite(lambda held: [redacted(m) if is_affected(m) else m for m in held], call)
    return count


async def _erase_copies(conversation: Conversation, removed: Iterable[Message], services: Services) -> None:
    await conversation.close_memory()
    await services.memories.erase(conversation.file)
    typed = {split_repository_task(message["content"])[0] for message in removed if message["role"] == "user"}
    await asyncio.to_thread(traces.drop_inputs, services.paths, lambda entry: entry.strip() in typed)
