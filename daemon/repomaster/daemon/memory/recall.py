"""`recall`: the one way from a question to passages of the history, for `ask`, `memory search`, MCP and hooks."""

import functools
from typing import TYPE_CHECKING

from repomaster.daemon.memory.audience import Audience
from repomaster.daemon.memory.cache import restarting
from repomaster.daemon.memory.indexer import Indexer
from repomaster.daemon.memory.question import Budget, Question, Recalled
from repomaster.shared.errors import UsageError
from repomaster.shared.recall.entries import ENTRY_CHARS
from repomaster.shared.recall.intent import is_plainly_general
from repomaster.shared.recall.terms import is_latin
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.daemon.memory.finding import Finder

_ATTEMPTS = 3


class Memory:
    def __init__(self, indexer: Indexer) -> None:
        self.indexer, self.catalog = indexer, indexer.catalog
        self._finder: Finder | None = None

    def expect(self, question: str, settings: Settings) -> None:
        """Embedding is the slowest part of recall, so it begins while the question is being stored."""
        if self._embeds(question, settings):
            self.indexer.encoder.encode_ahead(question)

    @restarting
    async def recall(
        self, question: Question, audience: Audience, budget: Budget, reporter: Reporter | None = None
    ) -> Recalled:
        """With a reporter somebody is ready to wait: for the embedding model, and in a search for all keywords."""
        indexer, catalog, files = self.indexer, self.catalog, self.catalog.files
        if budget.hits and not question.text.strip():
            raise UsageError("Give something to search for.")
        if not budget.hits and is_plainly_general(question.text):
            return Recalled()
        indexer.make_way()
        await files.refresh()
        if not (files.stamps or question.notes):
            return Recalled()

        passages = await indexer.open()
        from repomaster.daemon.memory.finding import Finder  # numpy is loaded by now

        tables, own = passages.tables, audience.own
        if not self._finder or self._finder.passages is not passages:
            self._finder = Finder(passages)
        finder = self._finder
        if reporter and (budget.hits or budget.judges):
            await indexer.follow_all(passages, reporter)
        if reporter:
            await indexer.load_vectors(passages, question.settings, reporter)
        embeds = self._embeds(question.text, question.settings)
        embedding = indexer.encoder.encode_question(question.text).result if embeds else None

        for attempt in range(_ATTEMPTS + 1):
            if attempt < _ATTEMPTS:  # after that, a file that keeps changing is left out
                await indexer.follow_some(passages, own, _needed(question))
            outdated = [address for address in files.changed if catalog.is_outdated(tables, address)]
            indexed = indexer.indexed(tables, own) if own else 0
            alone = not any(map(audience.may_reach, files.stamps))
            find = functools.partial(
                finder.find, question, audience, budget, embedding, outdated, indexed, alone
            )
            recalled, quoted = await catalog.cache.run(tables, find)
            # Another program may have changed a file that it quotes.
            if all(files.check(each) and not catalog.is_outdated(tables, each) for each in quoted - {own}):
                break
        else:
            recalled = Recalled()
        if reporter:
            indexer.index_in_background(question.settings, reporter)
        return recalled

    def _embeds(self, question: str, settings: Settings) -> bool:
        return settings.embeddings and self.indexer.encoder.ready and is_latin(question)


def _needed(question: Question) -> int:
    """How many of the asking conversation's messages should be indexed first. A huge recent one is sent cut."""
    is_cut = any(
        len(message["content"]) > ENTRY_CHARS for message in question.earlier[question.recent_start :]
    )
    stop = len(question.earlier) if is_cut else question.recent_start
    return question.numbers[stop - 1] + 1 if stop else 0
