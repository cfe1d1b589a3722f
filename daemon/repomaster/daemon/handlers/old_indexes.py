"""Erases the indexes that each conversation has of its own."""

import re
from collections.abc import Sequence

from repomaster.daemon.services import Services
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address, stored_addresses
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Silent


class OldIndexes:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def forget(self, phrase: Phrase) -> None:
        services, pattern = self._services, re.compile(re.escape(phrase.text), re.IGNORECASE)
        for conversation in services.conversations.loaded:
            await conversation.close_memory()
        clean = [
            each.file
            for each in map(services.conversations.peek, stored_addresses(services.paths.conversations))
            if await services.memories.is_free_of(pattern, each.file, await each.read(Silent()))
        ]
        await services.memories.erase_all(but=clean)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        conversation = self._services.conversations.peek(address)
        await conversation.close_memory()
        await self._services.memories.erase(conversation.file)

    async def rename(self, old: Address, new: Address) -> None:
        await self.erase(old, [], [])
