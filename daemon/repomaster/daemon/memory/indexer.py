"""Keeps keywords and vectors in step with the catalog: in the background, or for whoever waits."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from repomaster.daemon.background import BackgroundTasks
from repomaster.daemon.memory.cache import restarting
from repomaster.daemon.memory.catalog import Catalog
from repomaster.daemon.memory.encoder import Encoder
from repomaster.daemon.memory.files import NO_FILE
from repomaster.daemon.memory.tables import Listing, Tables
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.daemon.memory.passages import PassageIndex

# What a question waits for, in bytes to index. The first is about half a second; a long backlog gets it once.
_AWAITED_BYTES, _AWAITED_AGAIN_BYTES = 1_000_000, 50_000
_AWAITED_BY_COMMANDS_BYTES = 4_000_000  # by an import or an erasure
_BYTES_A_FILE = 2000  # what opening one costs, in the same measure
_BULK_PAUSE_SECONDS = 2  # longer than the pause between two batches of one sync
_HEAD_START_SECONDS = 0.05  # for the end of the turn, before background work begins
_SMALL_INDEX = 10_000  # passages; it is purged in a tenth of a second, so that need not wait for an erasure
_AWAITED_BATCH, _BACKGROUND_BATCH = 256, 16  # passages embedded at a time
_INDEXING = "Indexing keywords"


class Indexer:
    def __init__(self, paths: Paths, catalog: Catalog) -> None:
        self.catalog, self._cache, self._files = catalog, catalog.cache, catalog.files
        self.encoder = Encoder(Path(paths.cache, "models"))
        self.model_jobs = BackgroundTasks()  # those that show a conversation to a model; an erasure ends them
        self._jobs = BackgroundTasks()
        self._passages: PassageIndex | None = None
        self._embedding = asyncio.Lock()
        self._embeddings_on = False  # as the latest request had it
        self._has_waited = False
        self._bulk_runs, self._bulk_until = 0, 0.0

    @property
    def jobs(self) -> int:
        """How much background work is running."""
        return len(self._jobs) + len(self.model_jobs)

    async def open(self) -> "PassageIndex":
        """The index as it is, which may be behind the files."""
        tables = await self.catalog.open()
        if self._passages and self._passages.tables is tables:
            return self._passages
        return await self._cache.run(tables, self._open, tables)

    async def follow_some(self, passages: "PassageIndex", own: Address | None, needed: int) -> None:
        """What a question can wait for: its conversation's first `needed` messages, then the newest others."""
        tables, pending = passages.tables, self._pending(passages.tables)
        is_in_bulk = self._bulk_runs > 0 or time.monotonic() < self._bulk_until
        room = _AWAITED_AGAIN_BYTES if self._has_waited or is_in_bulk else _AWAITED_BYTES
        order = sorted(pending - {own}, key=self.catalog.modified, reverse=True)
        if own in pending and self.indexed(tables, own) < needed:
            order.insert(0, own)
        self._has_waited = False
        for address in order[: room // _BYTES_A_FILE + 1]:
            if (cost := self._cost(tables, address)) <= room:
                room -= cost
                await self._follow(passages, address)
            else:
                self._has_waited = True

    async def follow_all(
        self, passages: "PassageIndex", reporter: Reporter, *, yielding: bool = False
    ) -> None:
        """The oldest first, so that higher ids are later passages."""
        await self.catalog.follow_all(passages.tables, reporter, yielding=yielding)
        order = sorted(self._pending(passages.tables), key=self.catalog.modified)
        for done, address in enumerate(order):
            if done:
                reporter.progress(_INDEXING, done, len(order))
            await self._follow(passages, address, reporter if len(order) == 1 else None, yielding=yielding)
        if order:
            await self._cache.run(passages.tables, passages.index.columns.sort)

    def indexed(self, tables: Tables, address: Address) -> int:
        """How many of a conversation's first messages can be found."""
        listing = tables.listings.get(address)
        if not listing or listing.outdated or self.catalog.is_outdated(tables, address):
            return 0
        return listing.indexed

    def index_in_background(
        self, settings: Settings | None = None, reporter: Reporter | None = None, *, begin: bool = False
    ) -> None:
        """Without `begin`, only if this daemon has used the index."""
        if not (begin or self._passages):
            return
        if settings:
            self._embeddings_on = settings.embeddings
            if settings.embeddings:
                self.encoder.start(settings.network, reporter or Silent())
        self._jobs.start("index", self._index_quietly())
        if self._embeddings_on:
            self._jobs.start("embed", self._embed_quietly())

    @restarting
    async def searchable(self, reporter: Reporter) -> None:
        """After an import: wait for its keywords, unless that would take long."""
        await self._files.scan()
        tables = await self.catalog.open()
        cost = sum(self._cost(tables, address) for address in self._pending(tables))
        if cost <= _AWAITED_BY_COMMANDS_BYTES:
            await self.index_all(reporter)
        self.index_in_background(begin=bool(self._files.stamps))

    @restarting
    async def index_all(self, reporter: Reporter) -> None:
        """Return when all that is stored can be found by keywords. Questions meanwhile do not wait for it."""
        await self._files.scan()
        if self._files.stamps:
            self._bulk_runs += 1
            try:
                await self.follow_all(await self.open(), reporter)
            finally:
                self._bulk_runs -= 1
                self._bulk_until = time.monotonic() + _BULK_PAUSE_SECONDS
            self.index_in_background()

    async def load_vectors(self, passages: "PassageIndex", settings: Settings, reporter: Reporter) -> None:
        """Wait for the embedding model and the stored vectors, unless that takes a download."""
        if settings.embeddings and self.encoder.downloaded:
            self.encoder.start(settings.network, reporter)
            await self._read_vectors(passages)
            await self.encoder.wait()

    @restarting
    async def reindex(self, settings: Settings, reporter: Reporter, only: Address | None = None) -> int:
        """Return the number of messages when they are indexed and embedded, and say what is missing."""
        await self._files.scan()
        if not (only in self._files.stamps if only else self._files.stamps):
            return 0
        if settings.embeddings:
            self.encoder.start(settings.network, reporter, insist=True)
        passages = await self.open()
        await (self._follow(passages, only, reporter) if only else self.follow_all(passages, reporter))
        await self._compact(passages)
        if not settings.embeddings:
            reporter.notice("Embeddings are off, so only keywords are indexed.")
        else:
            reporter.progress("Loading the embedding model")
            if await self.encoder.wait():
                await self._embed(passages, reporter, only)
            else:
                reporter.notice(f"Only keywords are indexed. {self.encoder.failure}")
        if not self._cache.on_disk:
            reporter.notice(f"Cannot write to {self._cache.file.parent}, so the index will not be kept.")
        self._embeddings_on = settings.embeddings
        return sum(
            each.messages for each in list(passages.tables.listings.values()) if only in (None, each.address)
        )

    async def forget(self, phrase: Phrase) -> None:
        await self._files.scan()
        await self._erase(phrase)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        self._files.check(address)
        await self._files.refresh()
        await self._erase(None)

    async def purge(self) -> None:
        """Of whatever has left the conversations."""
        await self._files.scan()
        await self._erase(None)

    @restarting
    async def rename(self, old: Address, new: Address) -> None:
        await self.model_jobs.cancel()
        if self._cache.exists:
            await self.catalog.rename(await self.catalog.open(), old, new)

    async def sweep(self) -> None:
        await self._cache.reclaim()

    async def close(self) -> None:
        await self.model_jobs.cancel()
        await self._jobs.cancel()
        await self.encoder.close()
        await self._cache.release()

    def _open(self, tables: Tables) -> "PassageIndex":
        from repomaster.daemon.memory.passages import PassageIndex  # loads numpy

        if not self._passages or self._passages.tables is not tables:
            self._passages, self._has_waited = PassageIndex(tables), False
        return self._passages

    def _purge(self, tables: Tables) -> None:
        if tables.has_index and tables.has_deleted_rows:
            self._open(tables).purge()
        tables.purge()

    def _pending(self, tables: Tables) -> set[Address]:
        return self._files.changed | tables.unindexed

    def _cost(self, tables: Tables, address: Address) -> int:
        listing = tables.listings.get(address) or Listing(0, address)
        size, known = self._files.stamps.get(address, NO_FILE).size, (listing.stamp or NO_FILE).size
        unread = max(size, known) if self.catalog.is_outdated(tables, address) else size - known
        return unread + listing.backlog + _BYTES_A_FILE

    async def _follow(
        self,
        passages: "PassageIndex",
        address: Address,
        reporter: Reporter | None = None,
        *,
        yielding: bool = False,
        only_removals: bool = False,
    ) -> None:
        tables = passages.tables
        await self.catalog.follow(tables, address, reporter, commit=False, yielding=yielding)
        while (listing := tables.listings.get(address)) and not listing.is_indexed:
            if only_removals and not listing.outdated:
                return
            if reporter and listing.indexed:
                reporter.progress(_INDEXING, listing.indexed, listing.messages)
            await self.catalog.pace(yielding)
            if listing.stamp is None:
                await self.catalog.follow(tables, address)
            await self._cache.run(tables, passages.step, address, commit=False)

    @restarting
    async def _erase(self, phrase: Phrase | None) -> None:
        await self.model_jobs.cancel()
        if self._cache.exists:
            tables = await self.catalog.open()
            for address in list(self._files.changed):
                if address in tables.listings or self.catalog.is_following(address):
                    await self.catalog.follow(tables, address)
            if tables.has_index:
                passages = await self.open()
                for listing in [each for each in list(tables.listings.values()) if each.outdated]:
                    is_long = listing.backlog > _AWAITED_BY_COMMANDS_BYTES
                    await self._follow(passages, listing.address, only_removals=is_long)
                if self._embeddings_on and self.encoder.ready:  # what was redacted has new text
                    await self._embed(passages, Silent(), max_pending=_AWAITED_BATCH)
            if phrase:
                await self._cache.run(tables, tables.forget_summaries, phrase)
            await self._cache.run(tables, self._purge, tables)
        try:
            await self._cache.delete_unused()
        except OSError as error:
            cause = f"Cannot erase the index in {self._cache.file.parent} ({error.strerror})"
            raise RepoMasterError(f"{cause}; delete that folder yourself.") from error
        self.index_in_background()

    @restarting
    async def _index_quietly(self) -> None:
        await asyncio.sleep(_HEAD_START_SECONDS)
        if self._files.scan_is_due:
            await self._files.scan()
        passages = await self.open()
        while self._pending(tables := passages.tables):
            await self.follow_all(passages, Silent(), yielding=True)
        await self._compact(passages)
        if passages.index.columns.passages < _SMALL_INDEX:
            await self._cache.run(tables, lambda: self._purge(tables) if tables.has_deleted_rows else None)

    @restarting
    async def _embed_quietly(self) -> None:
        if await self.encoder.wait():
            await self._read_vectors(passages := await self.open())
            await self._jobs.wait("index")
            await self._embed(passages, None)

    async def _compact(self, passages: "PassageIndex") -> None:
        while passages.needs_compacting:
            await self._cache.run(passages.tables, passages.compact_some)

    async def _read_vectors(self, passages: "PassageIndex") -> None:
        while passages.has_unread_vectors:
            await self._cache.run(passages.tables, passages.read_vectors)

    async def _embed(
        self,
        passages: "PassageIndex",
        reporter: Reporter | None,
        only: Address | None = None,
        max_pending: int = 0,
    ) -> None:
        """With a reporter somebody waits for it. It is skipped if more than `max_pending` passages wait."""
        total, limit = 0, _AWAITED_BATCH if reporter else _BACKGROUND_BATCH
        while reporter or self._embeddings_on:
            await self._read_vectors(passages)
            async with self._embedding:
                texts, left = await self._cache.run(passages.tables, passages.unembedded, limit, only)
                if not left or 0 < max_pending < left:
                    return
                total = max(total, left)
                (reporter or Silent()).progress("Embedding", total - left, total)
                distinct = list(dict.fromkeys(texts.values()))
                encoded = await self.encoder.encode(distinct, awaited=bool(reporter))
                vectors = dict(zip(distinct, encoded, strict=True))
                await self._cache.run(passages.tables, passages.add_vectors, list(texts), vectors)
