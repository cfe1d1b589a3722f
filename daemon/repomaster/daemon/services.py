"""Everything that the daemon keeps warm."""

import time

from repomaster.daemon.conversations import Conversations
from repomaster.daemon.erasing import Erasable
from repomaster.daemon.memory import Memories
from repomaster.daemon.models.registry import Models
from repomaster.daemon.repository import Repositories
from repomaster.shared.paths import Paths


class Services:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.started = time.monotonic()
        self.last_model: str | None = None
        self.models = Models(paths)
        self.memories = Memories(paths)
        self.repositories = Repositories(paths)
        self.conversations = Conversations(paths, self.memories)
        self.stores: list[Erasable] = []  # all that hold a user's words, beside the conversations' files

    async def sweep(self) -> None:
        """Let go of what has been idle."""
        await self.conversations.sweep()
        await self.repositories.sweep()
        await self.models.sweep()

    async def close(self) -> None:
        await self.conversations.close()
        await self.memories.close()
        await self.repositories.close()
        await self.models.close()
