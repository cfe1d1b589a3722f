"""Which imported messages are new to a conversation, and where in it they go."""

import bisect
import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from repomaster.shared.messages import Message
from repomaster.shared.transfer.times import epoch_seconds

Threads = list[list[Message]]


def not_yet_in(held: list[Message], threads: Threads) -> Threads:
    """The messages that an earlier import of the same file, perhaps since grown, has not brought.

    A message with a time is known by it. Without one, a lone "yes" proves nothing, so a thread's start
    counts as present only when at least two of its messages, or all of them, are there in order.
    """
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, message in enumerate(held):
        places[_key(message)].append(place)
    unmatched = Counter({key: len(found) for key, found in places.items()})
    new: Threads = []
    for thread in threads:
        known, place = 0, -1
        for message in thread:
            found = places.get(_key(message), [])
            if (at := bisect.bisect(found, place)) == len(found):
                break
            known, place = known + 1, found[at]
        known = known if known >= min(2, len(thread)) else 0
        new.append([])
        for number, message in enumerate(thread):
            unmatched[_key(message)] -= 1
            if number >= known and not ("time" in message and unmatched[_key(message)] >= 0):
                new[-1].append(message)
    return new


def _key(message: Message) -> tuple[str, ...]:
    return message["role"], message["content"], message.get("time", "")


def merged_by_time(held: list[Message], threads: Threads) -> list[Message]:
    """Each keeps its own order, and an answer stays with its question. A thread with no time goes last."""
    timed_turns = [
        _timed_turns(held, -math.inf),
        *(_timed_turns(t, _first_time(t, math.inf)) for t in threads),
    ]
    return [message for _, turn in heapq.merge(*timed_turns, key=lambda pair: pair[0]) for message in turn]


def without(held: list[Message], added: list[Message]) -> list[Message]:
    unwanted = Counter(map(_key, added))
    kept = []
    for message in reversed(held):
        unwanted[_key(message)] -= 1
        if unwanted[_key(message)] < 0:
            kept.append(message)
    return kept[::-1]


def _timed_turns(messages: list[Message], time: float) -> Iterator[tuple[float, list[Message]]]:
    """A turn with no time, or an earlier one, counts as being as old as the turn before it."""
    starts = [at for at, message in enumerate(messages) if not at or message["role"] == "user"]
    for start, end in itertools.pairwise([*starts, len(messages)]):
        time = max(time, _first_time(messages[start:end], time))
        yield time, messages[start:end]


def _first_time(messages: list[Message], default: float) -> float:
    times = (epoch_seconds(message["time"]) for message in messages if "time" in message)
    return next((time for time in times if time is not None), default)
