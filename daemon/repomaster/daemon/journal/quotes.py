"""Events that hold other messages' words name their ids, and are withheld once one of those may not be seen."""

from collections.abc import Iterable, Sequence, Set

from msgspec.structs import replace

from repomaster.daemon.journal.events import Event, Finished, Replied, Summarized
from repomaster.daemon.journal.journal import Journal

WITHHELD = (
    "[Withheld: this quoted history that may have been erased or made private since. Look it up again.]"
)
_QUOTING_TOOLS = ("search_memory", "read_conversation", "read_output")  # format 2 did not record their quotes


def quoted_in(journals: Iterable[Journal]) -> set[str]:
    events = (event for journal in journals for event in journal.events)
    return {id for event in events if isinstance(event, Finished | Summarized) for id in event.quotes or ()}


def without_quotes(event: Event, ids: Set[str]) -> Event:
    """The same object if it quotes none of these messages."""
    if not isinstance(event, Finished | Summarized) or ids.isdisjoint(event.quotes or ()):
        return event
    return replace(event, quotes=(), **{"output": WITHHELD} if isinstance(event, Finished) else {"text": ""})


def withheld(events: Sequence[Event], ids: Set[str]) -> list[Event]:
    """Without these messages' words, and without the look-ups that do not say whose words they hold."""
    replies = (event for event in events if isinstance(event, Replied))
    calls = {call.number for reply in replies for call in reply.calls if call.name in _QUOTING_TOOLS}
    return [
        Finished(event.call, WITHHELD, quotes=())
        if isinstance(event, Finished) and event.call in calls and event.ok and event.quotes is None
        else without_quotes(event, ids)
        for event in events
    ]


def may_quote(data: bytes) -> bool:
    """Whether a journal's file is worth reading for that."""
    return any(name.encode() in data for name in (*_QUOTING_TOOLS, "quotes"))


def readable(journal: Journal, hidden: Set[str]) -> Journal:
    """A copy for a model, from which the messages with the `hidden` ids are withheld."""
    copy = Journal(journal.turn)
    copy.events = withheld(journal.events, hidden)
    return copy
