"""Which incoming messages a conversation has already, and where in it the others go. All are pure."""

import bisect
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from repomaster.shared.ids import derived_id, identified
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.phrase import MARK
from repomaster.shared.timeline import timestamp

Threads = list[list[Message]]
_Position = tuple[int, float, str, bool, str]


def with_ids(held: Sequence[Message], threads: Threads, address: Address, *, by_text: bool) -> Threads:
    """Gives ids to threads that came without any: a held message's where it is the same, or else derived ones.

    `by_text` also compares those that have ids, since an earlier release imported the same file without.
    """
    places: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    if by_text or not all(map(_has_ids, threads)):
        named = {message.get("id") for thread in threads for message in thread} if held else set()
        for place, message in enumerate(held):
            if message["id"] not in named:
                places[_said(message)].append(place)
    sessions, result = {message["session"] for message in held}, []
    for thread in threads:
        known = {at: held[place] for at, place in _recognised(thread, places).items()} if places else {}
        thread = [known.get(at, message) for at, message in enumerate(thread)]
        if "session" not in thread[0]:
            session = next(iter(known.values()), next(identified(thread, address)))["session"]
            if not known and session in sessions:  # it only opens alike
                session = derived_id(session, *(message["content"] for message in thread[:2]))
            sessions.add(session)
            thread[0] = thread[0] | {"session": session}
        result.append(list(identified(thread, address)))
    return result


def merged(held: list[Message], threads: Threads) -> list[Message]:
    """A higher revision takes the place of a lower. Whatever is new goes into its session, or in by time."""
    by_id = {message["id"]: message for message in held}
    held_ids = set(by_id)
    before: dict[str, list[Message]] = defaultdict(list)  # what goes ahead of the held message with that id
    unplaced: dict[str, list[tuple[_Position, Message]]] = defaultdict(list)  # by session
    for thread in threads:
        new: list[tuple[_Position, Message]] = []
        for position, message in zip(_positions(thread), thread, strict=True):
            if not (same := by_id.get(message["id"])):
                by_id[message["id"]] = message
                (unplaced[message["session"]] if "order" in message else new).append((position, message))
                continue
            if message != same and version(message) > version(same):
                by_id[same["id"]] = message | {"session": same["session"]}
            if new and same["id"] in held_ids:  # the thread itself says where they go
                before[same["id"]] += (each for _, each in new)
                new = []
        for position, message in new:
            unplaced[message["session"]].append((position, message))
    sessions: dict[str, list[Message]] = defaultdict(list)
    for message in held:
        sessions[message["session"]].append(message)
    endings = {
        session: _place_in_session(sessions[session], new, before) for session, new in unplaced.items()
    }
    kept = [by_id[each["id"]] for message in held for each in (*before.get(message["id"], ()), message)]
    return _merged_by_time(
        kept, {s: [by_id[m["id"]] for m in ending] for s, ending in endings.items() if ending}
    )


def _has_ids(thread: list[Message]) -> bool:
    return all("id" in message and "session" in message for message in thread)


def _said(message: Message) -> tuple[str, str, str]:
    return message["role"], message["content"], message.get("time", "")


def _recognised(thread: list[Message], places: dict[tuple[str, str, str], list[int]]) -> dict[int, int]:
    """Where those of its messages are that an earlier import of the same file, perhaps since grown, brought.

    A message with a time is known by it. Without one, a lone "yes" proves nothing, so a thread's start
    counts as present only when at least two of its messages, or all of them, are there in order.
    """
    found: dict[int, int] = {}
    for at, message in enumerate(thread):
        candidates = [] if "order" in message else places.get(_said(message), [])
        if (later := bisect.bisect(candidates, found.get(at - 1, -1))) == len(candidates):
            break
        found[at] = candidates[later]
    found = found if len(found) >= min(2, len(thread)) else {}
    used = set(found.values())
    for at, message in enumerate(thread):
        if at not in found and "time" in message and "order" not in message:
            for place in itertools.islice((p for p in places.get(_said(message), ()) if p not in used), 1):
                found[at] = place
                used.add(place)
    return found


def version(message: Message) -> tuple[int, int]:
    """Of two forms of one revision, the one that more was erased from holds."""
    return _number(message.get("revision", "")), sum(str(text).count(MARK) for text in message.values())


def _number(digits: str) -> int:
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else 0


def _positions(messages: list[Message]) -> Iterator[_Position]:
    """Where each stands in its session, the same on every machine.

    Our turns go by their `order`, which a turn's messages share, so that turns made apart stay whole. A copy
    goes by its transcript's time. Of the rest, nothing is known but the order in which they come.
    """
    latest = -math.inf
    for message in messages:
        if order := _number(message.get("order", "")):
            turn = message.get("turn") or message["id"]
            yield order, 0.0, turn, message["role"] != "user", message.get("time", "")
        else:
            latest = max(latest, timestamp(message) or latest) if "source" in message else latest
            yield 0, latest, "", False, ""


def _place_in_session(
    session: list[Message], new: list[tuple[_Position, Message]], before: dict[str, list[Message]]
) -> list[Message]:
    """Adds to `before` those that belong ahead of a held message, and returns the rest."""
    highest = list(itertools.accumulate(_positions(session), max))
    last_copied = max((position for position in highest if not position[0]), default=None)
    ending: list[Message] = []
    for position, message in sorted(new, key=lambda pair: pair[0]):
        is_late = last_copied and -math.inf < position[1] < last_copied[1] and "during" not in message
        at = bisect.bisect(highest, position) if position[0] or is_late else len(session)
        (before[session[at]["id"]] if at < len(session) else ending).append(message)
    return ending


def _merged_by_time(held: list[Message], endings: dict[str, list[Message]]) -> list[Message]:
    """Each keeps its own order and follows what its session has. A new session with no time goes last."""
    if len(endings) <= 1 and (not held or endings.keys() <= {held[-1]["session"]}):
        return [*held, *itertools.chain(*endings.values())]
    turns = list(_timed_turns(held, -math.inf))
    reached = {message["session"]: time for time, turn in turns for message in turn}
    others = (
        _timed_turns(ending, max(reached.get(session, -math.inf), _first_time(ending, math.inf)))
        for session, ending in endings.items()
    )
    return [message for _, turn in heapq.merge(turns, *others, key=lambda pair: pair[0]) for message in turn]


def _timed_turns(messages: list[Message], time: float) -> Iterator[tuple[float, list[Message]]]:
    """A turn with no time, or an earlier one, counts as being as old as the turn before it."""
    starts = [at for at, message in enumerate(messages) if not at or message["role"] == "user"]
    for start, end in itertools.pairwise([*starts, len(messages)]):
        time = max(time, _first_time(messages[start:end], time))
        yield time, messages[start:end]


def _first_time(messages: list[Message], default: float) -> float:
    return next((time for time in map(timestamp, messages) if time is not None), default)
