"""`recall`: the one way from a question to passages of the history, for `ask`, `memory search`, MCP and hooks."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from repomaster.daemon.memory.audience import Audience
from repomaster.daemon.memory.cache import restarting
from repomaster.daemon.memory.indexer import Indexer
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.recall.entries import ENTRY_CHARS
from repomaster.shared.recall.intent import is_plainly_general
from repomaster.shared.recall.terms import is_latin
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.daemon.memory.finding import Finder
    from repomaster.shared.recall.relevance import Verdict

_ATTEMPTS = 3


class Question(NamedTuple):
    text: str
    settings: Settings
    since: float | None = None  # seconds since the epoch
    until: float | None = None
    left_out: Sequence[str] = ()  # the ids of messages that are no answer to it
    notes: Sequence[tuple[int, str]] = ()  # that a search may find too, with their numbers
    # Of one of our own turns.
    conversation: Sequence[Message] = ()  # with all its sessions
    recent: Sequence[int] = ()  # the numbers of the messages that are in the prompt already
    turn_start: int = 0  # the asking session's messages from this number on are this turn's

    def recallable(self, session: str) -> Iterator[int]:
        """The numbers of the conversation's messages that recall has to cover, the latest first.

        A huge recent one is among them, since it is sent cut.
        """
        sent = {number for number in self.recent if len(self.conversation[number]["content"]) <= ENTRY_CHARS}
        for number in reversed(range(len(self.conversation))):
            is_this_turn = number >= self.turn_start and self.conversation[number].get("session") == session
            if number not in sent and not is_this_turn:
                yield number


class Budget(NamedTuple):
    """With `hits` it is a search, which always looks. Otherwise only what the question needs is recalled."""

    chars: int = 0  # 0 is no limit to a search
    hits: int = 0
    cautious: bool = False  # only a few clear matches, for a slow or small model
    judges: bool = False  # nothing is quoted, and only the verdict is wanted


class Recalled(NamedTuple):
    text: str = ""  # for a model, within the budget
    hits: Sequence[Hit] = ()  # in the order of the text; those of a search best first
    quotes: tuple[str, ...] = ()  # the ids of all the messages that the text has words of
    verdict: "Verdict | None" = None  # None for a plainly general question, and when nothing is stored


class Memory:
    def __init__(self, indexer: Indexer) -> None:
        self.indexer, self.catalog = indexer, indexer.catalog
        self._finder: Finder | None = None

    def expect(self, question: str, settings: Settings) -> None:
        """Embedding is the slowest part of recall, so it begins while the question is being stored."""
        if self._embeds(question, settings) and not is_plainly_general(question):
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
        catalog.make_way()
        if budget.hits or not audience.is_our_turn:  # a turn has just looked, to lay out its context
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
                await indexer.follow_some(passages, own, next(question.recallable(audience.session), -1) + 1)
            outdated = [address for address in files.changed if catalog.is_outdated(tables, address)]
            indexed = indexer.indexed(tables, own) if own else 0
            alone = audience.is_alone(files.stamps)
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
