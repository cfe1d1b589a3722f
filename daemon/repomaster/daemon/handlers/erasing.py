"""`clear`, `delete` and `forget`: each also reaches every other store that holds a user's words."""

import asyncio
import operator
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.erasing import Erasable
from repomaster.daemon.handlers.scanning import Scan, abridged, check_readable
from repomaster.daemon.handlers.traces import InputHistory, SetAsideFiles
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import Message, as_message, fields_of
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase
from repomaster.shared.protocol.requests import Clear, Delete, Forget, digest_of
from repomaster.shared.store.reading import read_bytes

# Ours rather than the user's, and unreadable once edited. `model` decides what may be recalled to whom.
_STRUCTURAL = frozenset(
    {"role", "time", "status", "model", "turn", "project", "images", "source", "entry"}
    | {"id", "session", "parent", "revision", "hosted", "asides", "during"}
    | {"attached", "named", "local", "wordless", "command", "topic", "recall"}  # flags
)
_WRITERS = 8  # conversations rewritten side by side, so that a locked one holds up no other


async def clear(request: Clear, call: Call, services: Services) -> int:
    async with services.conversations.writing(request.address, call) as conversation:
        check_readable(conversation)
        removed = await conversation.read(call)
        if removed or conversation.file.exists():
            await conversation.rewrite(lambda _: [], call)
        _check(await in_every_store(services, lambda store: store.erase(request.address, removed, [])))
    return len(removed)


async def delete(request: Delete, call: Call, services: Services) -> int:
    removed: list[Message] = []

    def without(messages: list[Message]) -> list[Message]:
        kept = dict(enumerate(messages, 1))
        removed[:] = [kept.pop(number) for number in request.numbers if number in kept]
        if digest_of(removed) != request.digest:
            raise RepoMasterError("The conversation changed meanwhile, so nothing was deleted; look again.")
        return list(kept.values())

    async with services.conversations.writing(request.address, call) as conversation:
        await conversation.rewrite(without, call)
        kept = await conversation.read(call)
        _check(await in_every_store(services, lambda store: store.erase(request.address, removed, kept)))
    return len(removed)


async def forget(request: Forget, call: Call, services: Services) -> dict[str, Any]:
    """Takes no conversation's turn: the journal's `forget` reaches into the turns that are running."""
    if not request.text.strip():
        raise UsageError("Give the text to forget.")
    phrase = Phrase(request.text)
    services.running.keep_out(phrase)
    forgetting = _Forgetting(phrase, call, services)
    try:
        await forgetting.in_conversations()
    finally:  # after Ctrl-C too, as some conversations may have changed
        await forgetting.in_stores()
    # Until the stores knew, a turn, a fork or a sync could write the text again.
    if await forgetting.in_conversations():
        await forgetting.in_stores()
    counts = forgetting.counts
    _check(forgetting.failures, f"It was erased from {counts.total():,} of the messages, but not everywhere.")
    return {"messages": counts.total(), "conversations": len(+counts), "names": sorted(forgetting.names)}


async def in_every_store(services: Services, action: Callable[[Erasable], Awaitable[None]]) -> list[str]:
    """Returns the failures. A store that fails, or waits for a lock, holds up no other."""
    own: list[Erasable] = [SetAsideFiles(services.paths), InputHistory(services.paths)]
    failures = []

    async def attempt(store: Erasable) -> None:
        try:
            await action(store)
        except (OSError, RepoMasterError) as error:
            failures.append(_describe(error))

    await asyncio.gather(*map(attempt, (*own, *services.stores)))
    return failures


def _check(failures: list[str], outcome: str = "It was not erased everywhere.") -> None:
    if failures:
        raise RepoMasterError(" ".join([outcome, *abridged(failures)]))


def _describe(error: Exception, path: object = None) -> str:
    if isinstance(error, OSError) and (path := error.filename or path):
        return f"Cannot change {path} ({error.strerror})."
    return str(error)


class _Forgetting:
    def __init__(self, phrase: Phrase, call: Call, services: Services) -> None:
        self._phrase, self._call, self._services = phrase, call, services
        self.counts: Counter[Address] = Counter()  # of the messages that held the text
        self.names: set[str] = set()
        self.failures: list[str] = []

    async def in_stores(self) -> None:
        self.failures += await in_every_store(self._services, lambda store: store.forget(self._phrase))

    async def in_conversations(self) -> bool:
        """Whether any held the text."""
        scan, before = Scan(self._services, self._call), self.counts.total()
        addresses = await scan.addresses()
        self.names = {address.name for address in addresses if self._phrase.found_in(address.name)}
        # By their bytes: an append that a crash tore is in the file, although in no message.
        suspects = dict([pair async for pair in scan.read("Searching", addresses, self._suspect)])
        self.failures += scan.problems
        waiting = [a for a in addresses if a in suspects or (a in scan.loaded and scan.loaded[a].is_needed)]
        total = len(waiting)

        async def work() -> None:
            while waiting:
                if total > _WRITERS:
                    self._call.progress("Erasing", total - len(waiting), total)
                conversation = self._services.conversations.peek(waiting.pop())
                try:
                    await self._redact(conversation, suspects.get(conversation.address, False))
                except OSError as error:
                    self.failures.append(_describe(error, conversation.file))

        await asyncio.gather(*(work() for _ in range(_WRITERS)))
        return self.counts.total() > before

    def _suspect(self, address: Address, file: str) -> tuple[Address, bool] | None:
        """With True if the bytes may hold the text, and False if only an unfinished answer may end in it."""
        if self._phrase.may_be_in(data := read_bytes(file)):
            return address, True
        return (address, False) if b"\x06status" in data and self._phrase.start.may_be_in(data) else None

    async def _redact(self, conversation: Conversation, in_file: bool) -> None:
        changed = 0

        def redact_all(messages: list[Message]) -> list[Message]:
            nonlocal changed
            redacted = list(map(self._redacted, messages))
            changed = sum(map(operator.is_not, messages, redacted))
            return redacted

        if in_file or await asyncio.to_thread(any, map(self._is_in, await conversation.read(self._call))):
            await conversation.rewrite(redact_all, self._call)
            self.counts[conversation.address] += changed

    def _is_in(self, message: Message) -> bool:
        return self._redacted(message) is not message

    def _redacted(self, message: Message) -> Message:
        """The same object when it lacks the text."""
        texts = {
            key: self._phrase.redact(text)
            for key, text in fields_of(message).items()
            if key not in _STRUCTURAL
        }
        if "status" in message:
            texts["content"] = self._phrase.redact_unfinished(message["content"])
        return message if texts.items() <= message.items() else as_message(fields_of(message) | texts)
