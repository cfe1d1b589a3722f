"""The part of recall that runs in the cache's thread: it searches the index and what is not in it yet."""

import contextlib
import functools
import heapq
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from repomaster.daemon.memory.audience import Audience, Session
from repomaster.daemon.memory.found import (
    Found,
    as_hit,
    as_transcript,
    heading_length,
    in_time_order,
    origin_label,
)
from repomaster.daemon.memory.passages import PassageIndex
from repomaster.daemon.memory.recall import Budget, Question, Recalled
from repomaster.daemon.memory.scopes import Scopes
from repomaster.shared.ids import identified
from repomaster.shared.messages import Message, well_formed
from repomaster.shared.naming import Address
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.recall import retrieval
from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.entries import CUT_BEFORE, Entry, entries_of
from repomaster.shared.recall.hits import format_hits, within
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Excerpt, Selection, by_message
from repomaster.shared.recall.passages import beginning
from repomaster.shared.recall.query import Query, Scope
from repomaster.shared.recall.skim import skim_entries, skim_messages
from repomaster.shared.timeline import zone_of

_JUDGED_AROUND = 30  # messages on each side
_HERE = "this conversation"


class Finder:
    def __init__(self, passages: PassageIndex) -> None:
        self.passages, self._tables, self._index = passages, passages.tables, passages.index
        self._scopes = Scopes(self._tables, self._index)

    def find(
        self,
        question: Question,
        audience: Audience,
        budget: Budget,
        embedding: Callable[[], Array] | None,
        outdated: Sequence[Address],
        indexed: int,
        alone: bool,
    ) -> tuple[Recalled, set[Address]]:
        """With the conversations that it quotes. `indexed` is how much of the asking one can be found."""
        query = Query.of(question.text, embedding, zone_of(question.settings.zone))
        scope = self._scopes.of(query, question, audience, outdated)
        if budget.judges:
            return Recalled(verdict=retrieval.judge(self._index, query, scope)), set()
        if budget.hits:
            scored = retrieval.search(self._index, query, scope, budget.hits)
            found = self._identify([excerpt for excerpt, _ in scored], [score for _, score in scored])
            recalled = self._as_hits(found, _note_hits(query, dict(question.notes)), budget)
        else:
            found, recalled = self._needed(query, scope, question, audience, budget, indexed, alone)
        return recalled, {each.session.address for each in found}

    def _needed(
        self,
        query: Query,
        scope: Scope,
        question: Question,
        audience: Audience,
        budget: Budget,
        indexed: int,
        alone: bool,
    ) -> tuple[list[Found], Recalled]:
        """What the question needs, as a transcript within the budget."""

        def choose(
            index: Index, scope: Scope, chars: int, where: Callable[[int], str]
        ) -> tuple[list[Excerpt], int]:
            heading_chars = functools.cache(lambda key: heading_length(where(key)))
            selection = Selection(index, chars, heading_chars, query.zone)
            mid_topic = bool(question.recent)
            retrieval.recall(index, query, scope, selection, cautious=budget.cautious, mid_topic=mid_topic)
            return by_message(selection.excerpts()), chars - selection.room

        def where(session: Session) -> str:
            return origin_label(session) if session.address != audience.own else "" if alone else _HERE

        found, used = [], 0
        entries, origins = self._skim(query, question, audience, indexed)
        if entries:
            with _small_index(entries) as (small, everything):
                share = budget.chars // 2 if indexed or not alone else budget.chars
                excerpts, used = choose(small, everything, share, lambda _: "" if alone else _HERE)
            found = [Found(*origins[each.number], each) for each in excerpts]
        excerpts, _ = choose(
            self._index, scope, budget.chars - used, lambda key: where(self._tables.sessions[key])
        )
        # A fork's recent turns are in the conversation that it came from too.
        sent = {question.conversation[number]["content"] for number in question.recent}
        found += [
            each
            for each in self._identify(excerpts, itertools.repeat(0.0))
            if each.session.address == audience.own or each.excerpt.message["content"] not in sent
        ]
        while len(text := as_transcript(ordered := in_time_order(found), where)) > budget.chars:
            found.pop()
        titles = (each.session.title_from for each in found if each.session.is_titled)
        quotes = tuple(dict.fromkeys([*(each.id for each in found), *titles]))
        return found, Recalled(text, list(map(as_hit, ordered)), quotes)

    def _skim(
        self, query: Query, question: Question, audience: Audience, indexed: int
    ) -> tuple[list[Entry], dict[int, tuple[Session, str]]]:
        """The likeliest of the asking conversation's entries that are not indexed yet, and whose they are."""
        messages, own, recent = question.conversation, audience.own, set(question.recent)
        unindexed = itertools.takewhile(
            lambda number: number >= indexed, question.recallable(audience.session)
        )
        likely = entries_of(messages, skim_messages(messages, unindexed, query.terms))
        unsent = (each for each in likely if each.number not in recent or each.traits & CUT_BEFORE)
        if not own or not (entries := skim_entries(unsent, query.terms)):
            return [], {}
        numbers = [entry.number for entry in entries]
        origins = self._catalogued(own, messages, numbers) or _uncatalogued(own, messages, numbers)
        origins = {number: origin for number, origin in origins.items() if audience.recalls(origin[0])}
        return [entry for entry in entries if entry.number in origins], origins

    def _catalogued(
        self, address: Address, messages: Sequence[Message], numbers: list[int]
    ) -> dict[int, tuple[Session, str]]:
        """The session and id of each of these messages, if the catalog has them all."""
        listing, origins = self._tables.listings.get(address), {}
        for number in numbers if listing and listing.messages > max(numbers) else ():
            stored = self._tables.message(self._tables.listings[address].key, number)
            if not messages[number].items() <= stored.items():
                return {}
            origins[number] = self._tables.in_conversation[address][stored["session"]], stored["id"]
        return origins

    def _identify(self, excerpts: Iterable[Excerpt], scores: Iterable[float]) -> list[Found]:
        found = []
        for excerpt, score in zip(excerpts, scores, strict=False):
            session = self._tables.sessions[excerpt.conversation]
            found.append(Found(session, self._tables.id_at(session, excerpt.number), excerpt, score))
        return found

    def _as_hits(self, found: list[Found], notes: list[Hit], budget: Budget) -> Recalled:
        hits = list(heapq.merge(sorted(notes, key=_rank), map(as_hit, found), key=_rank))[: budget.hits]
        hits = within(hits, budget.chars) if budget.chars else hits
        quotes, shown = [], {hit["id"] for hit in hits}
        for session, id, excerpt, _ in (each for each in found if each.id in shown):
            # A hit shows the answer under its request.
            quotes += [
                id,
                session.title_from,
                *(m["id"] for _, m in self._tables.turn(session, excerpt.number)),
            ]
        return Recalled(format_hits(hits), hits, tuple(dict.fromkeys(filter(None, quotes))))


@contextlib.contextmanager
def _small_index(entries: Iterable[Entry]) -> Iterator[tuple[Index, Scope]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        (index := Index(db)).add(1, entries)
        yield index, Scope(index.columns.conversation[: index.columns.entries] > 0, own=1)


def _note_hits(query: Query, notes: Mapping[int, str]) -> list[Hit]:
    hits = []
    for number, text in notes.items():  # each alone, since one is not the next one's request
        if skim_entries(entries := list(entries_of([{"role": "user", "content": text}], [0])), query.terms):
            with _small_index(entries) as (index, everything):
                scores = [score for _, score in retrieval.search(index, query, everything, 1)]
            hits += [
                Hit(
                    text=beginning(well_formed(text), retrieval.HIT_CHARS),
                    number=number,
                    time=None,
                    score=round(s, 4),
                    title="Note",
                    conversation="",
                    mode="",
                    id="",
                    session="",
                )
                for s in scores
            ]
    return hits


def _uncatalogued(
    address: Address, messages: Sequence[Message], numbers: list[int]
) -> dict[int, tuple[Session, str]]:
    """The session and id of each of these messages. The session is judged by the messages around it."""
    if not all("id" in messages[number] and "session" in messages[number] for number in numbers):
        messages = list(itertools.islice(identified(messages, address), max(numbers) + _JUDGED_AROUND))
    origins = {}
    for number in numbers:
        id, first = messages[number]["session"], max(number - _JUDGED_AROUND, 0)
        near = enumerate(messages[first : number + _JUDGED_AROUND], first)
        session = Session(id, address).having(pair for pair in near if pair[1].get("session", id) == id)
        origins[number] = session, messages[number]["id"]
    return origins


def _rank(hit: Hit) -> float:
    return -hit["score"]
