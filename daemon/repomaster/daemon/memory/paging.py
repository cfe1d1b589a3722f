"""Whole messages of a conversation or a session, a page at a time."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from repomaster.daemon.memory.audience import Audience, Session
from repomaster.daemon.memory.cache import restarting
from repomaster.daemon.memory.catalog import Catalog
from repomaster.daemon.memory.tables import Tables
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import Message, to_the_minute, well_formed
from repomaster.shared.naming import Address
from repomaster.shared.recall.entries import recallable_text
from repomaster.shared.recall.transcript import label
from repomaster.shared.report import Reporter

_FOOTER_CHARS = 80
_READ_AT_ONCE = 20  # messages


class MessagePage(NamedTuple):
    text: str
    quotes: tuple[str, ...]  # the ids of its messages


@restarting
async def read_page(
    catalog: Catalog, audience: Audience, address: Address, id: str, number: int, offset: int, chars: int
) -> MessagePage:
    """From `offset` characters into the message with that `number`, which counts from 1.

    An `id` names a session, or a message to begin with in its session. So may the name of a conversation that
    does not exist. What the audience may not see is answered like what does not exist.
    """
    tables = await catalog.open()
    sessions, first = [], 1
    if not id and address.relative_path:  # which checks the name
        await catalog.follow(tables, address)
        sessions = list(filter(audience.recalls, list(tables.in_conversation.get(address, {}).values())))
    if not sessions and (wanted := id or address.name):
        # Both only bring the catalog up to date with the files that may hold it.
        await catalog.sessions_holding([wanted])
        await catalog.session(wanted)
        sessions, first = await catalog.cache.run(tables, _named, tables, audience, wanted)
    if not sessions:
        what = f"message or session {id!r}" if id else f"conversation {address.name!r} in mode {address.mode}"
        raise RepoMasterError(f"No {what} can be read from here.")
    if not 1 <= number <= (last := max(each.stop for each in sessions)) or offset < 0:
        raise UsageError(f"Give a number from 1 to {last}, and an offset of 0 or more.")
    start = (number if number > 1 else first) - 1
    return await catalog.cache.run(tables, _page, _messages(tables, sessions, start), start, offset, chars)


@restarting
async def last_turn(
    catalog: Catalog, is_wanted: Callable[[Session], bool], reporter: Reporter
) -> list[Message]:
    """Of the latest among the sessions that are wanted."""

    def look() -> list[Message]:
        sessions = sorted(tables.sessions.values(), key=operator.attrgetter("moment"), reverse=True)
        latest = next(filter(is_wanted, sessions), None)
        return [message for _, message in tables.turn(latest, latest.stop - 1)] if latest else []

    tables = await catalog.refreshed(reporter)
    return await catalog.cache.run(tables, look)


def _named(tables: Tables, audience: Audience, id: str) -> tuple[list[Session], int]:
    """The latest session that is or holds it, and the number to begin with."""
    places = [*((each, 0) for each in tables.with_id(id)), *tables.places([id]).get(id, ())]
    visible = [place for place in places if audience.recalls(place[0])]
    session, number = max(visible, key=lambda place: place[0].moment, default=(None, 0))
    return [session] if session else [], number + 1


def _messages(tables: Tables, sessions: Sequence[Session], start: int) -> Iterator[tuple[int, Message]]:
    while some := tables.in_sessions(sessions, start, _READ_AT_ONCE):
        yield from some
        start = some[-1][0] + 1


def _page(messages: Iterator[tuple[int, Message]], start: int, offset: int, chars: int) -> MessagePage:
    parts: list[str] = []
    room, quotes = chars - _FOOTER_CHARS, []
    for at, message in messages:
        skipped = offset if at == start else 0
        when = to_the_minute(message.get("time", "undated"))
        heading, text = f"[message {at + 1}, {when}]\n{label(message)}", recallable_text(message)[skipped:]
        room -= len(heading) + 2
        # A message that would fit a page of its own is not cut.
        is_left_whole = parts and room < len(text) < chars // 2
        if shown := 0 if is_left_whole else min(len(text), max(room, 0 if parts else 1)):
            parts.append(heading + text[:shown])
            quotes.append(message["id"])
        if shown < len(text):
            parts.append(f"[More follows: go on with number={at + 1}, offset={skipped + shown}.]")
            break
        room -= len(text)
    else:
        parts.append("[End of the conversation.]")
    return MessagePage(well_formed("\n\n".join(parts)), tuple(quotes))
