"""Erasing from the stores that the client writes, which the daemon does not keep in memory."""

import asyncio
import logging
import time
from collections.abc import Sequence

from repomaster.shared.checkpoints import erasing
from repomaster.shared.checkpoints.records import Store
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.notes import forget_in_notes
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase

_EXPIRY_INTERVAL_SECONDS = 6 * 3_600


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


class CheckpointStore:
    def __init__(self, paths: Paths) -> None:
        self._store = Store(paths)
        self._last_expiry = 0.0

    async def forget(self, phrase: Phrase) -> None:
        await asyncio.to_thread(erasing.forget, self._store, phrase)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        """A turn's checkpoint goes with either of its messages."""
        turns = {each.get("turn", "") for each in kept} - {each.get("turn", "") for each in removed}
        await asyncio.to_thread(erasing.erase, self._store, address, turns)

    async def rename(self, old: Address, new: Address) -> None:
        await asyncio.to_thread(erasing.rename, self._store, old, new)

    async def sweep(self) -> None:
        if time.time() - self._last_expiry < _EXPIRY_INTERVAL_SECONDS:
            return
        self._last_expiry = time.time()
        try:
            await asyncio.to_thread(erasing.expire, self._store)
        except OSError:
            logging.getLogger(__name__).exception("Old checkpoints could not be removed")
