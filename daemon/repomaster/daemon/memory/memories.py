"""What all conversations' memories share: the cache folder and the embedding model."""

import asyncio
import hashlib
import os
import shutil
import weakref
from pathlib import Path

from repomaster.daemon.memory.cache import Cache, delete
from repomaster.daemon.memory.encoder import Encoder
from repomaster.daemon.memory.memory import Memory
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths


class Memories:
    def __init__(self, paths: Paths) -> None:
        self._folder = Path(paths.cache, "memory")
        self._encoder = Encoder(Path(paths.cache, "models"))
        self._open: weakref.WeakSet[Memory] = weakref.WeakSet()

    def open(self, file: Path) -> Memory:
        """The memory of the conversation stored in that file. Nothing is read yet."""
        memory = Memory(Cache(self._cache_file(file)), self._encoder)
        self._open.add(memory)
        return memory

    async def erase(self, file: Path) -> None:
        """Remove all that is cached about a conversation. Close its memory first."""
        await asyncio.to_thread(self._erase, self._cache_file(file))

    async def erase_all(self) -> None:
        await asyncio.to_thread(self._erase, None)

    async def close(self) -> None:
        await asyncio.gather(*(memory.close() for memory in self._open))
        await self._encoder.close()

    def _cache_file(self, conversation: Path) -> Path:
        name = hashlib.sha256(os.fsencode(conversation)).hexdigest()[:24]
        return self._folder / f"{name}.sqlite"

    def _erase(self, cache_file: Path | None) -> None:
        try:
            if cache_file:
                delete(cache_file)
            elif self._folder.is_dir():
                shutil.rmtree(self._folder)
        except OSError as error:
            raise RepoMasterError(
                f"Cannot erase the indexes in {self._folder} ({error.strerror}); delete that folder yourself."
            ) from error
