"""`clear`, `delete` and `forget`: each also reaches every other store that holds a user's words."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.erasing import Erasable
from repomaster.daemon.handlers.old_indexes import OldIndexes
from repomaster.daemon.handlers.reading import every_address
from repomaster.daemon.handlers.traces import InputHistory, SetAsideFiles
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase
from repomaster.shared.protocol.requests import Clear, Delete, Forget

# Ours rather than the user's, and unreadable once edited.
_STRUCTURAL = ("role", "time", "status", "attached", "turn", "project", "images", "topic", "source", "entry")


async def clear(request: Clear, call: Call, services: Services) -> int:
    async with services.conversations.writing(request.address, call) as conversation:
        removed = await conversation.read(call)
        if removed or conversation.file.exists():
            await conversation.rewrite(lambda _: [], call)
        _check(await in_every_store(services, lambda store: store.erase(request.address, removed, [])))
    return len(removed)


async def delete(request: Delete, call: Call, services: Services) -> int:
    def without(messages: list[Message]) -> list[Message]:
        numbered = {str(number): message for number, message in enumerate(messages, 1)}
        if any(numbered.pop(number, None) != seen for number, seen in request.messages.items()):
            raise RepoMasterError("The conversation changed meanwhile, so nothing was deleted; look again.")
        return list(numbered.values())

    async with services.conversations.writing(request.address, call) as conversation:
        await conversation.rewrite(without, call)
        removed, kept = list(request.messages.values()), await conversation.read(call)
        _check(await in_every_store(services, lambda store: store.erase(request.address, removed, kept)))
    return len(request.messages)


async def forget(request: Forget, call: Call, services: Services) -> dict[str, Any]:
    if not request.text.strip():
        raise UsageError("Give the text to forget.")
    phrase = Phrase(request.text)
    counts: Counter[Address] = Counter()
    failures = []
    for address in await every_address(services):
        try:
            counts[address] += await _redact(services.conversations.peek(address), phrase, call)
        except OSError as error:
            failures.append(str(error))
    _check(failures + await in_every_store(services, lambda store: store.forget(phrase)))
    return {
        "messages": sum(counts.values()),
        "conversations": sum(map(bool, counts.values())),
        "names": sorted(
            {f"{services.paths.conversations}/{a.name}" for a in counts if phrase.found_in(a.name)}
        ),
    }


async def in_every_store(services: Services, action: Callable[[Erasable], Awaitable[None]]) -> list[str]:
    """Returns the failures: one store's must not spare the others."""
    own: list[Erasable] = [SetAsideFiles(services.paths), InputHistory(services.paths), OldIndexes(services)]
    failures = []
    for store in (*own, *services.stores):
        try:
            await action(store)
        except (OSError, RepoMasterError) as error:
            failures.append(str(error))
    return failures


def _check(failures: list[str]) -> None:
    if failures:
        raise RepoMasterError(f"The text was not erased everywhere: {'; '.join(failures)}")


async def _redact(conversation: Conversation, phrase: Phrase, call: Call) -> int:
    """Returns how many messages held the text."""

    def is_affected(message: Message) -> bool:
        return any(phrase.found_in(message[key]) for key in message if key not in _STRUCTURAL)

    def redacted(message: Message) -> Message:
        return {key: text if key in _STRUCTURAL else phrase.redact(text) for key, text in message.items()}

    count = await asyncio.to_thread(sum, map(is_affected, await conversation.read(call)))
    # An append that a crash tore is in the file, although in no message.
    if count or (conversation.file.exists() and phrase.may_be_in(conversation.file.read_bytes())):
        await conversation.rewrite(lambda held: [redacted(m) if is_affected(m) else m for m in held], call)
    return count
