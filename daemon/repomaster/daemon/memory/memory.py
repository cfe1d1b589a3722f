"""One conversation's memory: the context for a question, and the upkeep between questions."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from functools import partial

from repomaster.daemon.memory.cache import Cache
from repomaster.daemon.memory.context import Context, Found, compose, fits_whole, recent_start
from repomaster.daemon.memory.database import Database
from repomaster.daemon.memory.encoder import Encoder
from repomaster.daemon.memory.summary import next_step, summarize
from repomaster.daemon.models.protocol import Model
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.recall.index import Scores, settled
from repomaster.shared.recall.ranking import scaled
from repomaster.shared.recall.skim import skim
from repomaster.shared.recall.terms import gist, is_latin, question_terms, refers_back
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.settings import Settings

_INDEXING_SECONDS = 0.5  # that a question spends on the keyword index before it skims the rest
_LOADING_SECONDS = 2.0  # that it waits for the embedding model, when vectors are there to be searched
_EMBEDDED_CHARS = 240  # of a question; each word costs a third of a millisecond
_HEAD_START_SECONDS = 0.05  # for the end of the turn, before upkeep begins
_SUMMARY_RETRY_SECONDS = 300.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Shape:
    """How the latest context was laid out, which is the best guess at the next."""

    budget: int
    steady: bool
    start: int = 0
    summary: str = ""


class Memory:
    def __init__(self, cache: Cache, encoder: Encoder) -> None:
        self._cache = cache
        self._encoder = encoder
        self._messages: list[Message] = []  # the latest that were given; background work follows them
        self._shape: _Shape | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()  # fair, so a question waits for one batch of indexing at the most
        self._embedding = asyncio.Lock()
        self._summarize_after = 0.0
        self._closed = False

    @property
    def file(self) -> object:
        return self._cache.file

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def busy(self) -> bool:
        return any(not task.done() for task in self._tasks.values())

    async def context(
        self,
        messages: list[Message],
        question: str,
        budget: int,
        settings: Settings,
        reporter: Reporter,
        *,
        steady: bool = False,
    ) -> Context:
        """What to send of the history, which does not yet hold the question. `steady` suits a slow model."""
        self._messages = messages
        before, self._shape = self._shape, _Shape(budget, steady)
        if fits_whole(messages, budget):
            return Context("", list(messages), "")

        terms = question_terms(question)
        wants_meaning = settings.embeddings and is_latin(question)
        if wants_meaning and not self._encoder.ready:
            await self._wake_encoder(settings, reporter)
        encoding = None
        if wants_meaning and self._encoder.ready:
            encoding = self._encoder.encode_question(gist(question, _EMBEDDED_CHARS))
        start = recent_start(messages, budget, steady)

        def finish(database: Database, by_words: Scores, vector: bytes) -> tuple[Context, str]:
            summary = database.summary.text if settings.summaries else ""
            if steady and summary and before and before.start == start:
                summary = before.summary  # a new one waits for the window's step, which voids the prefix too
            found = Found(by_words, database.by_meaning(vector) if vector else {})
            if steady and refers_back(question):
                found = Found()  # old passages would cost a slow model seconds, and lead it off the subject
            return compose(messages, terms, budget, found, summary, steady), summary

        async with self._turn:
            by_words, complete = await self._cache.use(messages, partial(_search, messages, terms))
            vector = (await encoding)[0] if encoding else b""
            context, summary = await self._cache.use(messages, lambda db: finish(db, by_words, vector))
        if not complete:
            self._spawn("index", self._index(Silent()))
        self._shape = _Shape(budget, steady, start, summary)
        return context

    def read_ahead(self, work: Coroutine[None, None, None]) -> None:
        """Run work that lays out the next context. It ends with this memory, and the summary waits for it."""
        self._spawn("read ahead", work)

    def after_turn(
        self, messages: list[Message], settings: Settings, model: Model, reporter: Reporter
    ) -> None:
        """Start to bring the indexes and the summary up to date."""
        self._messages = messages
        shape = self._shape or _Shape(settings.history_chars or model.history_chars, steady=False)
        if fits_whole(messages, shape.budget):
            if self._cache.exists:  # it must not outlive a history that another process cleared
                self._spawn("index", self._index(Silent()))
            return
        self._spawn("index", self._index(Silent(), _HEAD_START_SECONDS))
        if settings.embeddings:
            self._encoder.start(settings.network, reporter)
            self._spawn("embed", self._embed_when_ready())
        if settings.summaries and time.monotonic() >= self._summarize_after:
            self._spawn("summarize", self._summarize(shape, model))

    async def reindex(self, messages: list[Message], settings: Settings, reporter: Reporter) -> None:
        """Return when the indexes are complete, and say what is missing from them."""
        self._messages = messages
        if settings.embeddings and settled(messages):
            self._encoder.start(settings.network, reporter, insist=True)
        await self._index(reporter)
        if not settings.embeddings:
            reporter.notice("Embeddings are off, so only keywords are indexed.")
        elif settled(messages):
            reporter.progress("Loading the embedding model")
            if await self._encoder.wait():
                await self._embed(reporter, awaited=True)
            else:
                reporter.notice(f"Only keywords are indexed. {self._encoder.failure}")
        if not self._cache.on_disk:
            reporter.notice(f"Cannot write to {self._cache.file.parent}, so the indexes will not be kept.")

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._cache.close()
        self._messages, self._tasks = [], {}

    async def _wake_encoder(self, settings: Settings, reporter: Reporter) -> None:
        """The first question after a restart should be answered as well as the second."""
        if await self._cache.use(self._messages, lambda database: database.embedded):
            self._encoder.start(settings.network, reporter)
            if self._encoder.downloaded:
                await self._encoder.wait(_LOADING_SECONDS)

    def _spawn(self, name: str, work: Coroutine[None, None, None]) -> None:
        if self._closed or (name in self._tasks and not self._tasks[name].done()):
            work.close()
        else:
            self._tasks[name] = asyncio.create_task(work, name=name)
            self._tasks[name].add_done_callback(_log_failure)

    async def _index(self, reporter: Reporter, delay: float = 0.0) -> None:
        await asyncio.sleep(delay)
        while True:
            async with self._turn:
                messages = self._messages
                done, count = await self._cache.use(messages, lambda db: (db.index_some(), db.indexed))
            if done and messages is self._messages:
                return
            reporter.progress("Indexing keywords", count, settled(messages))

    async def _embed_when_ready(self) -> None:
        if await self._encoder.wait():
            await asyncio.wait([self._tasks["index"]])
            await self._embed(Silent(), awaited=False)

    async def _embed(self, reporter: Reporter, *, awaited: bool) -> None:
        limit = 128 if awaited else 16
        while True:
            async with self._embedding:
                indexed, texts, done, total = await self._cache.use(
                    self._messages,
                    lambda db: (db.index_some(), db.unembedded(limit), db.embedded, db.passages),
                )
                if indexed and not texts:
                    return
                reporter.progress("Embedding", done, total)
                vectors = await self._encoder.encode(texts, awaited=awaited)
                await self._cache.use(
                    self._messages, partial(Database.add_vectors, texts=texts, vectors=vectors)
                )

    async def _summarize(self, shape: _Shape, model: Model) -> None:
        """One call a turn at the most, so a long history cannot run up a bill."""
        await asyncio.wait([task for name, task in self._tasks.items() if name in ("index", "read ahead")])
        messages, shape = self._messages, self._shape or shape
        start = recent_start(messages, shape.budget, shape.steady)
        if shape.steady and start != shape.start:
            return  # the window is about to step, and llama.cpp can reuse only the prompt that it holds now
        previous, step = await self._cache.use(
            messages,
            lambda db: (
                db.summary,
                next_step(messages, db.summary.stop, start, shape.budget, model.prompt_chars),
            ),
        )
        if not step:
            return
        try:
            summary = await summarize(previous, step, shape.budget, model)
        except RepoMasterError as error:
            # Only its kind, as a server may quote the prompt.
            log.warning("The summary was not updated: %s", type(error).__name__)
            self._summarize_after = time.monotonic() + _SUMMARY_RETRY_SECONDS
        else:
            await self._cache.use(self._messages, lambda database: database.set_summary(summary, messages))


def _search(messages: list[Message], terms: list[str], database: Database) -> tuple[Scores, bool]:
    """Keyword scores, and whether the index is complete."""
    deadline = time.monotonic() + _INDEXING_SECONDS
    while not database.index_some():
        if time.monotonic() > deadline:
            skimmed = skim(messages, range(database.indexed, settled(messages)), terms)
            return scaled(database.by_words(terms)) | scaled(skimmed), False
    return database.by_words(terms), True


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and task.exception():
        log.error("Background work (%s) failed", task.get_name(), exc_info=task.exception())
