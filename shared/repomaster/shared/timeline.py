"""When messages were written. The file keeps them in order of arrival, which an import can upset."""

import math
from collections.abc import Sequence
from datetime import datetime

from repomaster.shared.messages import Message


def timestamp(message: Message) -> float | None:
    try:
        return datetime.fromisoformat(message["time"]).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None


def latest_time(messages: Sequence[Message]) -> float | None:
    return max(filter(None, map(timestamp, messages)), default=None)


def in_period(message: Message, since: float | None, until: float | None) -> bool:
    """A message without a time is in no bounded period."""
    if since is None and until is None:
        return True
    when = timestamp(message)
    return when is not None and (since is None or since <= when) and (until is None or when < until)


def time_order(messages: Sequence[Message]) -> list[int]:
    """The messages' places, oldest first. An answer stays with its question.

    A question without a time comes after everything that was stored before it.
    """
    times, latest, current = [], -math.inf, -math.inf
    for place, message in enumerate(messages):
        if message["role"] == "user" or place == 0:
            current = latest if (when := timestamp(message)) is None else when
            latest = max(latest, current)
        times.append(current)
    return sorted(range(len(messages)), key=times.__getitem__)
