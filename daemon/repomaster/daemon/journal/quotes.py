"""Events that hold other messages' words name their ids, and are withheld once one of those may not be seen."""

from collections.abc import Iterable, Set

from msgspec.structs import replace

from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Event, Finished, Summarized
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


def unrecorded_look_ups(journal: Journal) -> list[Finished]:
    """Nothing says whose words they hold."""
    calls = {call.number for call in progress.calls(journal) if call.name in _QUOTING_TOOLS}
    return [each for each in journal.of(Finished) if each.call in calls and each.ok and each.quotes is None]


def readable(journal: Journal, hidden: Set[str]) -> Journal:
    """A copy for a model, from which the messages with the `hidden` ids are withheld."""
    copy, unrecorded = Journal(journal.turn), unrecorded_look_ups(journal)
    copy.events = [
        Finished(event.call, WITHHELD)
        if isinstance(event, Finished) and event in unrecorded
        else without_quotes(event, hidden)
        for event in journal.events
    ]
    return copy
