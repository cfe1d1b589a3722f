"""The daemon's one memory: what may be asked of it, and its upkeep in the background."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from repomaster.daemon.memory.audience import Audience
from repomaster.daemon.memory.encoder import Encoder
from repomaster.daemon.memory.indexer import Indexer
from repomaster.daemon.memory.jobs import Jobs
from repomaster.daemon.memory.paging import page
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.recall.hits import within
from repomaster.shared.recall.terms import is_latin
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.daemon.memory.archive import Archive
    from repomaster.daemon.memory.finding import View
    from repomaster.shared.recall.query import Query

T = TypeVar("T")

_HEAD_START_SECONDS = 0.05  # for the end of the turn, before upkeep begins
_SMALL_ARCHIVE = 10_000  # passages; it is purged in a tenth of a second, so that need not wait for an erasure
_AWAITED_BATCH, _BACKGROUND_BATCH = 256, 16  # passages embedded at a time
_ATTEMPTS = 3


class Memories:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.indexer = Indexer(paths)
        self.model_jobs = Jobs()  # those that show a conversation to a model; an erasure ends them
        self._jobs = Jobs()
        self._cache = self.indexer.cache
        self._encoder = Encoder(Path(paths.cache, "models"))
        self._embedding = asyncio.Lock()
        self._embeddings_on = False  # as the latest request had it

    @property
    def jobs(self) -> int:
        """How much background work is running."""
        return len(self._jobs) + len(self.model_jobs)

    async def consult(
        self,
        audience: Audience,
        needed: int,
        look: Callable[["View"], T],
        places: Callable[[T], Iterable[Address]] = lambda _: (),
    ) -> T:
        """What `look` finds, once the files that it came from are seen to be unchanged.

        `needed` is how many of the audience's own messages should be indexed first.
        """
        indexer = self.indexer

        async def work(archive: "Archive") -> T:
            from repomaster.daemon.memory.finding import View

            for attempt in itertools.count():
                if attempt < _ATTEMPTS:  # after that, a file that keeps changing is left out
                    await indexer.follow_some(archive, audience.own, needed)
                outdated = [each for each in indexer.pending if indexer.is_outdated(archive, each)]
                result = await self._cache.run(
                    archive, functools.partial(look, View(archive, audience, outdated))
                )
                used = set(places(result)) - {audience.own}
                for address in used:
                    indexer.check(address)
                if not any(indexer.is_outdated(archive, address) for address in used):
                    break
            return result

        return await indexer.attempt(work)

    def expect(self, question: str, settings: Settings) -> None:
        """Embedding is the slowest part of recall, so it begins while the question is being stored."""
        if self._embeds(question, settings):
            self._encoder.encode_ahead(question)

    def query(self, question: str, settings: Settings) -> Callable[[], "Query"]:
        """The question starts to be embedded now, if the model is ready. Call the result in the index thread."""
        wanted = self._embeds(question, settings)
        embedding = self._encoder.encode_question(question).result if wanted else None

        def query() -> "Query":
            from repomaster.shared.recall.query import Query

            return Query.of(question, embedding)

        return query

    async def wake(self, settings: Settings, reporter: Reporter) -> None:
        """Wait for the embedding model and the stored vectors, unless that takes a download."""
        if settings.embeddings and self._encoder.downloaded:
            self._encoder.start(settings.network, reporter)
            await self.indexer.attempt(self._read_vectors)
            await self._encoder.wait()

    async def search(
        self,
        audience: Audience,
        text: str,
        settings: Settings,
        reporter: Reporter,
        limit: int,
        chars: int = 0,
        period: tuple[float | None, float | None] = (None, None),
        own_stop: int = 0,
    ) -> list[Hit]:
        """It waits until all is searchable by keywords. `own_stop` is where the asking turn begins."""
        if not text.strip():
            raise UsageError("Give something to search for.")
        await self.indexer.glance()
        if not self.indexer.files:
            return []
        await self.indexer.attempt(lambda archive: self.indexer.follow_all(archive, reporter))
        await self.wake(settings, reporter)
        query = self.query(text, settings)
        found = await self.consult(
            audience,
            own_stop,
            lambda view: view.search(query(), limit, period, own_stop),
            lambda found: (address for address, _ in found),
        )
        self.keep_up(settings, reporter)
        hits = [hit for _, hit in found]
        return within(hits, chars) if chars else hits

    async def read(
        self,
        audience: Audience,
        address: Address,
        messages: Sequence[Message],
        number: int,
        offset: int,
        chars: int,
    ) -> str:
        """A conversation that the audience may not see is answered like one that does not exist."""
        await self.indexer.attempt(lambda archive: self.indexer.follow(archive, address))
        if not (visible := await self.consult(audience, 0, lambda view: view.visible_numbers(address))):
            raise RepoMasterError(
                f"No conversation {address.name!r} in mode {address.mode} can be read from here."
            )
        return page(messages, visible, number, offset, chars)

    def keep_up(
        self, settings: Settings | None = None, reporter: Reporter | None = None, *, begin: bool = False
    ) -> None:
        """Start to bring the archive up to date. Without `begin`, none is made where there is none."""
        if not (begin or self._is_in_use):
            return
        if settings:
            self._embeddings_on = settings.embeddings
            if settings.embeddings:
                self._encoder.start(settings.network, reporter or Silent())
        self._jobs.start("index", self._index_in_background())
        if self._embeddings_on:
            self._jobs.start("embed", self._embed_in_background())

    async def searchable(self, reporter: Reporter) -> None:
        """Return when all that is stored can be found by keywords, whichever program wrote it."""
        await self.indexer.scan()
        if self.indexer.files:
            await self.indexer.attempt(lambda archive: self.indexer.follow_bulk(archive, reporter))
            self.keep_up()

    async def reindex(self, settings: Settings, reporter: Reporter, only: Address | None = None) -> int:
        """Return the number of messages when they are indexed and embedded, and say what is missing."""
        indexer = self.indexer
        await indexer.scan()
        if not (only in indexer.files if only else indexer.files):
            return 0
        if settings.embeddings:
            self._encoder.start(settings.network, reporter, insist=True)

        async def work(archive: "Archive") -> int:
            await (indexer.follow(archive, only, reporter) if only else indexer.follow_all(archive, reporter))
            await self._compact(archive)
            if settings.embeddings:
                reporter.progress("Loading the embedding model")
                if await self._encoder.wait():
                    await self._embed(archive, reporter, only)
            return sum(
                row.total for row in list(archive.directory.rows.values()) if only in (None, row.address)
            )

        count = await indexer.attempt(work)
        if not settings.embeddings:
            reporter.notice("Embeddings are off, so only keywords are indexed.")
        elif not self._encoder.ready:
            reporter.notice(f"Only keywords are indexed. {self._encoder.failure}")
        if not self._cache.on_disk:
            reporter.notice(f"Cannot write to {self._cache.file.parent}, so the index will not be kept.")
        self._embeddings_on = settings.embeddings
        return count

    async def forget(self, phrase: Phrase) -> None:
        await self._erase(self.indexer.scan, lambda archive: archive.forget_summaries(phrase))

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        self.indexer.check(address)
        await self._erase(self.indexer.glance)

    async def rename(self, old: Address, new: Address) -> None:
        async def work(archive: "Archive") -> None:
            await self.indexer.follow_erasure(archive, [])
            await self._cache.run(archive, lambda: archive.rename(old, new))
            for address in (new, old):
                await self.indexer.follow(archive, address)

        await self.model_jobs.cancel()
        if self._is_in_use:
            await self.indexer.attempt(work)

    async def sweep(self) -> None:
        await self._cache.reclaim()

    async def close(self) -> None:
        await self.model_jobs.cancel()
        await self._jobs.cancel()
        await self._encoder.close()
        await self._cache.release()

    @property
    def _is_in_use(self) -> bool:
        return self._cache.archive is not None or self._cache.file.exists()

    def _embeds(self, question: str, settings: Settings) -> bool:
        return settings.embeddings and self._encoder.ready and is_latin(question)

    async def _erase(
        self, look: Callable[[], Awaitable[None]], edit: Callable[["Archive"], None] = lambda _: None
    ) -> None:
        async def work(archive: "Archive") -> None:
            await self.indexer.follow_erasure(archive, self.indexer.pending)
            await self._cache.run(archive, lambda: edit(archive))
            if self._embeddings_on and self._encoder.ready:  # what was redacted has new text
                await self._embed(archive, Silent(), most=_AWAITED_BATCH)
            await self._cache.run(archive, archive.purge)

        await self.model_jobs.cancel()
        if self._is_in_use:
            await look()
            await self.indexer.attempt(work)
        try:
            await self._cache.delete_unused()
        except OSError as error:
            cause = f"Cannot erase the index in {self._cache.file.parent} ({error.strerror})"
            raise RepoMasterError(f"{cause}; delete that folder yourself.") from error
        self.keep_up()

    async def _index_in_background(self) -> None:
        async def work(archive: "Archive") -> None:
            while self.indexer.pending:
                await self.indexer.follow_all(archive, Silent(), yielding=True)
            await self._compact(archive)
            if archive.index.columns.passages < _SMALL_ARCHIVE:
                await self._cache.run(archive, lambda: archive.purge() if archive.has_remains else None)

        await asyncio.sleep(_HEAD_START_SECONDS)
        if self.indexer.scan_is_due:
            await self.indexer.scan()
        await self.indexer.attempt(work)

    async def _embed_in_background(self) -> None:
        if await self._encoder.wait():
            await self.indexer.attempt(self._read_vectors)
            await self._jobs.wait("index")
            await self.indexer.attempt(lambda archive: self._embed(archive, None))

    async def _compact(self, archive: "Archive") -> None:
        while archive.needs_compacting:
            await self._cache.run(archive, archive.compact_some)

    async def _read_vectors(self, archive: "Archive") -> None:
        while archive.has_unread_vectors:
            await self._cache.run(archive, archive.read_vectors)

    async def _embed(
        self, archive: "Archive", reporter: Reporter | None, only: Address | None = None, most: int = 0
    ) -> None:
        """With a reporter somebody waits for it. With `most`, a longer backlog is left alone."""
        total, limit = 0, _AWAITED_BATCH if reporter else _BACKGROUND_BATCH
        while reporter or self._embeddings_on:
            await self._read_vectors(archive)
            async with self._embedding:
                texts, left = await self._cache.run(archive, lambda: archive.unembedded(limit, only))
                if not left or 0 < most < left:
                    return
                total = max(total, left)
                (reporter or Silent()).progress("Embedding", total - left, total)
                distinct = list(dict.fromkeys(texts.values()))
                vectors = dict(
                    zip(distinct, await self._encoder.encode(distinct, awaited=bool(reporter)), strict=True)
                )
                await self._cache.run(archive, functools.partial(archive.add_vectors, list(texts), vectors))
