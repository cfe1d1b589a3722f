"""The part of recall that runs in the cache's thread: what the audience may see, ranking, and the text."""

import contextlib
import functools
import heapq
import itertools
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from repomaster.daemon.memory.audience import Audience, Session
from repomaster.daemon.memory.passages import PassageIndex
from repomaster.daemon.memory.recall import Budget, Question, Recalled
from repomaster.shared.ids import identified
from repomaster.shared.messages import MODES, Message, as_message, fields_of, well_formed
from repomaster.shared.naming import COPIED_PREFIX, Address
from repomaster.shared.projects import project_label
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.recall import retrieval
from repomaster.shared.recall.columns import Array, grown
from repomaster.shared.recall.entries import CUT_BEFORE, Entry, entries_of
from repomaster.shared.recall.hits import format_hits, within
from repomaster.shared.recall.index import Index, project_code
from repomaster.shared.recall.packing import Excerpt, Selection, by_message
from repomaster.shared.recall.passages import beginning
from repomaster.shared.recall.query import Query, Scope
from repomaster.shared.recall.skim import skim_entries, skim_messages
from repomaster.shared.recall.transcript import date_line, transcript
from repomaster.shared.timeline import zone_of

# In log odds: what comes first among equals.
_OWN_BONUS, _SAME_NAME_BONUS, _BRANCH_BONUS, _NAMED_BONUS = 0.8, 0.4, 0.6, 1.5
_HASH_SUFFIX = re.compile(r"-[0-9a-f]{6,}$")
_REMEMBERED_AUDIENCES = 8
_HIT_CHARS = 1500
_JUDGED_AROUND = 30  # messages on each side
_HERE = "this conversation"


class _Found(NamedTuple):
    session: Session
    id: str
    excerpt: Excerpt
    score: float = 0.0


class Finder:
    """It keeps its verdicts on sessions, so that a question judges only those that have changed."""

    def __init__(self, passages: PassageIndex) -> None:
        self.passages, self._tables, self._index = passages, passages.tables, passages.index
        self._verdicts: dict[Audience, tuple[int, Array]] = {}  # with the latest save that they cover
        self._called: dict[str, set[int]] = defaultdict(set)
        self._named_until = 0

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
        scope = self._scope(query, question, audience, outdated)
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
    ) -> tuple[list[_Found], Recalled]:
        """What the question needs, as a transcript within the budget."""

        def choose(
            index: Index, scope: Scope, chars: int, where: Callable[[int], str]
        ) -> tuple[list[Excerpt], int]:
            heading_chars = functools.cache(lambda key: _heading_chars(where(key)))
            selection = Selection(index, chars, heading_chars, query.zone)
            mid_topic = bool(question.recent)
            retrieval.recall(index, query, scope, selection, cautious=budget.cautious, mid_topic=mid_topic)
            return by_message(selection.excerpts()), chars - selection.room

        def where(session: Session) -> str:
            return _where(session) if session.address != audience.own else "" if alone else _HERE

        found, used = [], 0
        entries, origins = self._skim(query, question, audience, indexed)
        if entries:
            with _small_index(entries) as (small, everything):
                share = budget.chars // 2 if indexed or not alone else budget.chars
                excerpts, used = choose(small, everything, share, lambda _: "" if alone else _HERE)
            found = [_Found(*origins[each.number], each) for each in excerpts]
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
        while len(text := _transcript(ordered := _in_time_order(found), where)) > budget.chars:
            found.pop()
        titles = (each.session.title_from for each in found if each.session.is_titled)
        quotes = tuple(dict.fromkeys([*(each.id for each in found), *titles]))
        return found, Recalled(text, list(map(_hit, ordered)), quotes)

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

    def _scope(
        self, query: Query, question: Question, audience: Audience, outdated: Iterable[Address]
    ) -> Scope:
        tables, columns, own = self._tables, self._index.columns, audience.own
        visible, favoured = self._visible(audience), dict.fromkeys(self._on_branch(audience), _BRANCH_BONUS)
        for address in (own._replace(mode=mode) for mode in MODES) if own else ():
            for session in tables.in_conversation.get(address, {}).values():
                visible[session.key] = audience.recalls(session)
                favoured[session.key] = _OWN_BONUS if address == own else _SAME_NAME_BONUS
        favoured |= {key: _NAMED_BONUS for term in query.terms for key in self._sessions_called(term)}
        hidden = [key for address in tables.unindexed for key in tables.listings[address].outdated]
        hidden += (
            each.key for address in outdated for each in tables.in_conversation.get(address, {}).values()
        )
        hidden += () if own else (each.key for each in tables.with_id(audience.session))
        visible[hidden] = False
        allowed = visible.take(columns.conversation[: columns.entries])

        if audience.reach == "project":  # a session can have moved between projects
            said = columns.project[: columns.entries]
            elsewhere = (said != 0) & ~np.isin(said, list(map(project_code, audience.projects)))
            at_home = [
                key
                for key in favoured
                if key in tables.sessions and audience.is_at_home(tables.sessions[key].address)
            ]
            allowed &= ~elsewhere | np.isin(columns.conversation[: columns.entries], at_home)
        if question.since is not None or question.until is not None:
            moment = columns.moment[: columns.entries]
            allowed &= (
                (moment != 0)
                & (moment >= (question.since or -(2**62)))
                & (moment < (question.until or 2**62))
            )

        own_sessions = tables.in_conversation.get(own, {}) if own else {}
        # Of the recent turns, only the later parts of a huge message are not being sent anyway.
        recent, stop = question.recent, question.turn_start
        first = recent[0] if recent else stop
        for session in (each for each in own_sessions.values() if each.stop > first):
            ids = columns.in_conversation(session.key, first)
            is_sent = np.isin(columns.number[ids], recent) & (columns.traits[ids] & CUT_BEFORE == 0)
            is_this_turn = (columns.number[ids] >= stop) & (session.id == audience.session)
            allowed[ids[is_sent | is_this_turn]] = False
        for session, number in itertools.chain(*tables.places(question.left_out).values()):
            ids = columns.in_conversation(session.key, number)
            allowed[ids[columns.number[ids] == number]] = False
        asking = own_sessions.get(audience.session)
        project = [project_code(each) for each in audience.projects if each]
        return Scope(allowed, favoured, project, asking.key if asking else 0)

    def _visible(self, audience: Audience) -> Array:
        """By session key, as if the question came from no conversation."""
        anywhere = replace(audience, own=None, session="")
        judged, visible = self._verdicts.pop(anywhere, (0, np.zeros(1, bool)))
        visible = grown(visible, self._tables.last_key + 1)
        for session in self._tables.saved_since(judged):
            visible[session.key] = anywhere.recalls(session)
        self._verdicts[anywhere] = self._tables.saves, visible
        if len(self._verdicts) > _REMEMBERED_AUDIENCES:
            del self._verdicts[next(iter(self._verdicts))]
        return visible.copy()

    def _on_branch(self, audience: Audience) -> Set[int]:
        """None where most of the project's work is done, since that tells nothing."""
        same = {
            key
            for project in audience.projects
            for key in self._sessions_called(f"{project} {audience.branch}")
        }
        every = self._sessions_called(project_label(audience.project).lower())
        return same if audience.branch and 2 * len(same) < len(every) else set()

    def _sessions_called(self, word: str) -> Set[int]:
        """By what they are called: `ledger` for one in `@codex-ledger-3f2a9c1e`, or a project and branch."""
        for session in self._tables.saved_since(self._named_until):
            name = _HASH_SUFFIX.sub(
                "", session.address.name.removeprefix(f"{COPIED_PREFIX}{session.source}-")
            )
            for each in {
                name.lower(),
                project_label(session.project).lower(),
                f"{session.project} {session.branch}",
            } - {""}:
                self._called[each].add(session.key)
        self._named_until = self._tables.saves
        return self._called.get(word, frozenset())

    def _identify(self, excerpts: Iterable[Excerpt], scores: Iterable[float]) -> list[_Found]:
        found = []
        for excerpt, score in zip(excerpts, scores, strict=False):
            session = self._tables.sessions[excerpt.conversation]
            found.append(_Found(session, self._tables.id_at(session, excerpt.number), excerpt, score))
        return found

    def _as_hits(self, found: list[_Found], notes: list[Hit], budget: Budget) -> Recalled:
        hits = list(heapq.merge(sorted(notes, key=_rank), map(_hit, found), key=_rank))[: budget.hits]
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
                    text=beginning(well_formed(text), _HIT_CHARS),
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


def _hit(found: _Found) -> Hit:
    session, message = found.session, found.excerpt.message
    return Hit(
        text=beginning(well_formed(message["content"]), _HIT_CHARS),
        conversation=session.address.name,
        mode=session.address.mode,
        number=found.excerpt.number + 1,
        time=message.get("time"),
        score=round(found.score, 4),
        id=found.id,
        session=session.id,
        title=session.title,
    )


def _rank(hit: Hit) -> float:
    return -hit["score"]


def _where(session: Session) -> str:
    address, project = session.address, project_label(session.project)
    details = [address.name or "the default conversation"]
    details += [address.mode] if address.mode != "unified" else []
    details += [f"project {project}"] if project not in details[0] else []
    return ", ".join([*details, f'"{session.title}"'] if session.is_titled else details)


def _placed(message: Message, where: str) -> Message:
    return as_message(fields_of(message) | {"where": where}) if where else message


def _heading_chars(where: str) -> int:
    return len(date_line(_placed({"role": "", "content": "", "time": "2000-01-01"}, where)))


def _in_time_order(found: Iterable[_Found]) -> list[_Found]:
    """One session's messages of one day stay together."""
    days: dict[tuple[Address, str, str], list[_Found]] = {}
    for each in sorted(found, key=lambda each: (each.excerpt.moment, each.session.key, each.excerpt.number)):
        day = each.excerpt.message.get("time", "")[:10]
        days.setdefault((each.session.address, each.session.id, day), []).append(each)
    return [each for day in days.values() for each in sorted(day, key=lambda each: each.excerpt.number)]


def _transcript(found: Iterable[_Found], where: Callable[[Session], str]) -> str:
    numbered, place, following = {}, 0, None
    for session, _, excerpt, _ in found:
        place += 1 if (session.address, excerpt.number) == following else 2
        numbered[place] = _placed(excerpt.message, where(session))
        following = session.address, excerpt.number + 1
    return transcript(numbered)
