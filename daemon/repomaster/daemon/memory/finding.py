"""Questions and searches put to the archive, and their results with where and when they are from."""

import contextlib
import functools
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from repomaster.daemon.memory.archive import Archive
from repomaster.daemon.memory.audience import Audience
from repomaster.daemon.memory.directory import Row
from repomaster.shared.messages import Message, well_formed
from repomaster.shared.naming import Address
from repomaster.shared.projects import project_label
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.recall import retrieval
from repomaster.shared.recall.entries import CUT_BEFORE, entries_of
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Excerpt, Selection, by_message
from repomaster.shared.recall.query import Query, Scope
from repomaster.shared.recall.skim import skim_entries
from repomaster.shared.recall.transcript import date_line, transcript

_DATE = {"time": "2000-01-01"}


class Recalled(NamedTuple):
    text: str
    sources: list[tuple[Address, int, str | None]]  # with each message's number from 1, and its time

    @property
    def places(self) -> list[Address]:
        return [address for address, _, _ in self.sources]


@dataclass(frozen=True)
class View:
    """What an audience may see of the archive. Its methods run in the archive's thread."""

    archive: Archive
    audience: Audience
    outdated: Sequence[Address]

    def recall(
        self, query: Query, earlier: Sequence[Message], start: int, chars: int, *, alone: bool, cautious: bool
    ) -> Recalled:
        """From other conversations, and from `earlier` up to the recent turns, which begin at `start`."""
        index, own = self.archive.index, self.audience.own
        assert own
        row = self.archive.directory.rows.get(own)
        own_id, indexed = (row.id, 0 if own in self.outdated else row.indexed) if row else (0, 0)

        @functools.cache
        def where(conversation: int) -> Message:
            if conversation != own_id:
                return {"where": _where(self.archive.directory.by_id[conversation])}
            return {} if alone else {"where": "this conversation"}

        def chosen(index: Index, scope: Scope, room: int, as_own: bool) -> tuple[list[Excerpt], int]:
            selection = Selection(
                index, room, lambda id: len(date_line(_DATE | where(own_id if as_own else id)))
            )
            retrieval.recall(
                index, query, scope, selection, cautious=cautious, mid_topic=start < len(earlier)
            )
            return selection.excerpts(), room - selection.room

        skimmed, used = [], 0
        unindexed = entries_of(earlier, reversed(range(indexed, len(earlier))))
        if found := skim_entries(
            (e for e in unindexed if e.number < start or e.traits & CUT_BEFORE), query.terms
        ):
            with contextlib.closing(sqlite3.connect(":memory:")) as db:
                (small := Index(db)).add(1, found)
                everything = Scope(small.columns.conversation[: small.columns.entries] > 0)
                excerpts, used = chosen(
                    small, everything, chars // 2 if indexed or not alone else chars, True
                )
            skimmed = [excerpt._replace(conversation=own_id) for excerpt in excerpts]

        scope = self._scope(query, len(earlier))
        if own_id:  # of the recent turns, only the later parts of a huge message are not being sent anyway
            recent = index.columns.in_conversation(own_id, start)
            scope.allowed[recent[index.columns.traits[recent] & CUT_BEFORE == 0]] = False
        excerpts = by_message([*skimmed, *chosen(index, scope, chars - used, False)[0]])
        # A fork's recent turns are in the conversation that it came from too.
        sent = {message["content"] for message in earlier[start:]}
        excerpts = [
            each for each in excerpts if each.conversation == own_id or each.message["content"] not in sent
        ]
        for excerpt in excerpts:
            excerpt.message.update(where(excerpt.conversation))
        while len(text := _transcript(ordered := _in_time_order(excerpts))) > chars:
            excerpts.pop()
        places = [
            (
                own if each.conversation == own_id else self._address(each),
                each.number + 1,
                each.message.get("time"),
            )
            for each in ordered
        ]
        return Recalled(text, places)

    def search(
        self, query: Query, limit: int, period: tuple[float | None, float | None], own_stop: int
    ) -> list[tuple[Address, Hit]]:
        columns, scope, (since, until) = self.archive.index.columns, self._scope(query, own_stop), period
        if since is not None or until is not None:
            moment = columns.moment[: columns.entries]
            scope.allowed[(moment == 0) | (moment < (since or -(2**62))) | (moment >= (until or 2**62))] = (
                False
            )
        hits = []
        for excerpt, score in retrieval.search(self.archive.index, query, scope, limit):
            address, message = self._address(excerpt), excerpt.message
            hit = Hit(
                text=well_formed(message["content"]),
                conversation=address.name,
                mode=address.mode,
                number=excerpt.number + 1,
                time=message.get("time"),
                score=round(score, 4),
            )
            hits.append((address, hit))
        return hits

    def visible_numbers(self, address: Address) -> list[int]:
        if not (row := self.archive.directory.rows.get(address)):
            return []
        columns = self.archive.index.columns
        ids = columns.in_conversation(row.id)
        allowed = self.archive.directory.scope(columns, self.audience, self.outdated).allowed
        return list(dict.fromkeys(columns.number[ids[allowed[ids]]].tolist()))

    def _scope(self, query: Query, own_stop: int) -> Scope:
        """Without the question itself, which is stored by now."""
        directory, columns, own = self.archive.directory, self.archive.index.columns, self.audience.own
        scope = directory.scope(columns, self.audience, self.outdated, query.terms)
        if own in directory.rows:
            scope.allowed[columns.in_conversation(directory.rows[own].id, own_stop)] = False
        return scope

    def _address(self, excerpt: Excerpt) -> Address:
        return self.archive.directory.by_id[excerpt.conversation].address


def _where(row: Row) -> str:
    name, project = row.address.name or "the default conversation", project_label(row.project)
    details = [row.address.mode] if row.address.mode != "unified" else []
    details += [f"project {project}"] if project not in name else []
    return ", ".join([name, *details])


def _in_time_order(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    """One conversation's messages of one day stay together."""
    days: dict[tuple[int, str], list[Excerpt]] = {}
    for excerpt in sorted(excerpts, key=lambda each: (each.moment, each.conversation, each.number)):
        days.setdefault((excerpt.conversation, excerpt.message.get("time", "")[:10]), []).append(excerpt)
    return [excerpt for day in days.values() for excerpt in sorted(day, key=lambda each: each.number)]


def _transcript(excerpts: Iterable[Excerpt]) -> str:
    numbered, place, previous = {}, 0, (0, 0)
    for excerpt in excerpts:
        place += 1 if (excerpt.conversation, excerpt.number - 1) == previous else 2
        numbered[place], previous = excerpt.message, (excerpt.conversation, excerpt.number)
    return transcript(numbered)
