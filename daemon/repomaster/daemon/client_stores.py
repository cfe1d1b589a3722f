"""Erasing from the stores that the client writes, which the daemon does not keep in memory."""

import asyncio
from collections.abc import Sequence

from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.notes import forget_in_notes
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase


class NoteStore:
    """Notes belong to no conversation, even those that `remember` made, so only `forget` reaches them."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    async def forget(self, phrase: Phrase) -> None:
        await asyncio.to_thread(forget_in_notes, self._paths, phrase)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        pass

    async def rename(self, old: Address, new: Address) -> None:
        pass
