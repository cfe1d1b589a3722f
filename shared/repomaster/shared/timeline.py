"""When messages were written. The file keeps them in order of arrival, which an import can upset."""

import math
import time
from collections.abc import Sequence
from datetime import MAXYEAR, MINYEAR, datetime, timedelta, timezone, tzinfo

from repomaster.shared.messages import Message


def parse_time(text: str) -> datetime | None:
    """None for what is no time. Years 1 and 9999 are how programs write "never", and fit not every zone."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        return None
    return parsed if MINYEAR < parsed.year < MAXYEAR else None


def timestamp(message: Message) -> float | None:
    return parsed.timestamp() if (parsed := parse_time(message.get("time", ""))) else None


def local_time(moment: float) -> str:
    """ISO 8601, from seconds since the epoch."""
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")


def zone_of(zone: tuple[str, int] | None) -> tzinfo | None:
    """From a client's TZ and its present offset in seconds. None where this process's zone will do."""
    if zone is None or (not zone[0] and zone[1] == time.localtime().tm_gmtoff):
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(zone[0].removeprefix(":"))
    except (KeyError, ValueError, OSError):  # TZ can also be a rule, such as PST8
        return timezone(timedelta(seconds=zone[1]))


def in_period(message: Message, since: float | None, until: float | None) -> bool:
    """A message without a time is in no bounded period."""
    if since is None and until is None:
        return True
    when = timestamp(message)
    return when is not None and (since is None or since <= when) and (until is None or when < until)


def time_order(messages: Sequence[Message]) -> list[int]:
    """The messages' places, oldest first. An answer stays with its question.

    A question without a time comes after everything that was stored before it. So does one that has
    its `order`, since the clock of the machine where it was asked may be wrong.
    """
    times, latest, current = [], -math.inf, -math.inf
    for place, message in enumerate(messages):
        if message["role"] == "user" or place == 0:
            current = latest if (when := timestamp(message)) is None else when
            current = max(current, latest) if "order" in message else current
            latest = max(latest, current)
        times.append(current)
    return sorted(range(len(messages)), key=times.__getitem__)
