"""What all conversations' memories share: the cache folder and the embedding model."""

import asyncio
import hashlib
import os
import re
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path

from repomaster.daemon.memory.cache import Cache, delete
from repomaster.daemon.memory.encoder import Encoder
from repomaster.daemon.memory.memory import Memory
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Reporter


class Memories:
    def __init__(self, paths: Paths) -> None:
        self._folder = Path(paths.cache, "memory")
        self._conversations = paths.conversations
        self._encoder = Encoder(Path(paths.cache, "models"))
        self._open: weakref.WeakSet[Memory] = weakref.WeakSet()

    def open(self, file: Path) -> Memory:
        """The memory of the conversation stored in that file. Nothing is read yet."""
        memory = Memory(Cache(self._cache_file(file)), self._encoder)
        self._open.add(memory)
        return memory

    @property
    def jobs(self) -> int:
        """How much background work is running."""
        return sum(memory.busy for memory in self._open)

    async def searchable(self, reporter: Reporter) -> None:
        """Return when all that is stored can be found by keywords. A conversation's first question sees to it."""

    async def forget(self, phrase: Phrase) -> None:
        await asyncio.gather(*(memory.close() for memory in self._open))
        await self.erase_all()

    async def erase(
        self, address: Address | Path, removed: Sequence[Message] = (), kept: Sequence[Message] = ()
    ) -> None:
        file = address if isinstance(address, Path) else Path(self._conversations, address.relative_path)
        cache = self._cache_file(file)
        await asyncio.gather(*(memory.close() for memory in self._open if memory.file == cache))
        await asyncio.to_thread(self._erase, [cache])

    async def rename(self, old: Address, new: Address) -> None:
        await self.erase(old)

    async def is_free_of(self, pattern: re.Pattern[str], file: Path, messages: list[Message]) -> bool:
        """Whether a cache was made from these very messages, and holds no match. Close its memory first."""
        cache = Cache(self._cache_file(file))
        if not cache.exists:
            return False
        try:
            summary = await cache.use(messages, lambda database: database.summary.text)
        finally:
            await cache.close()
        if not cache.on_disk or pattern.search(summary):
            return False
        # Free pages can hold earlier summaries.
        return not await asyncio.to_thread(
            lambda: pattern.search(cache.file.read_bytes().decode("utf-8", "replace"))
        )

    async def erase_all(self, but: Iterable[Path] = ()) -> None:
        """Remove every cache, of conversations that are gone too, except those of the files named."""
        spared = {self._cache_file(file) for file in but}
        await asyncio.to_thread(
            self._erase,
            (path for path in self._folder.glob("*") if path.with_suffix(".sqlite") not in spared),
        )

    async def close(self) -> None:
        await asyncio.gather(*(memory.close() for memory in self._open))
        await self._encoder.close()

    def _cache_file(self, conversation: Path) -> Path:
        name = hashlib.sha256(os.fsencode(conversation)).hexdigest()[:24]
        return self._folder / f"{name}.sqlite"

    def _erase(self, cache_files: Iterable[Path]) -> None:
        try:
            for file in cache_files:
                delete(file)
        except OSError as error:
            raise RepoMasterError(
                f"Cannot erase the indexes in {self._folder} ({error.strerror}); delete that folder yourself."
            ) from error
