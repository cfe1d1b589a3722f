"""Times in any spelling, as ISO 8601."""

import re
import warnings
from datetime import UTC, datetime

from repomaster.shared.transfer.faults import Fault, quote

_ISO = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?", re.ASCII)
_EPOCH = re.compile(r"\d{9,19}(\.\d*)?", re.ASCII)
_COMPACT = re.compile(r"(19|20)\d{10}(\d\d)?")  # 202503011430, which as an epoch would be far from today
_ADVICE = "write it like 2025-03-01T14:30:00Z"


def iso_time(value: object, utc: bool = False) -> str:
    """The time, or "" for none. One that names no zone stays so, unless the format says that it is `utc`."""
    if value is None or not (text := str(value).strip()):
        return ""
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            if moment.tzinfo or not utc:
                return text
        elif _EPOCH.fullmatch(text) and not _COMPACT.fullmatch(text):
            moment = _from_epoch(float(text))
        elif isinstance(value, str) or _COMPACT.fullmatch(text):
            moment = _from_words(text)
        else:
            raise ValueError(text)
        return (moment.replace(tzinfo=UTC) if utc and not moment.tzinfo else moment).isoformat()
    except (ValueError, ArithmeticError):
        raise Fault(f"{quote(value)} is not a time; {_ADVICE}") from None


def time_or_none(value: object) -> str:
    """For transcripts, whose words matter more than their time."""
    try:
        return iso_time(value)
    except Fault:
        return ""


def epoch_seconds(value: object) -> float | None:
    """None for anything that is no time. One without a zone is local."""
    try:
        return datetime.fromisoformat(iso_time(value)).timestamp()
    except (Fault, ValueError, OverflowError):
        return None


def _from_epoch(number: float) -> datetime:
    while number >= 1e11:  # milliseconds or finer, since as seconds it would be past the year 5000
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _from_words(text: str) -> datetime:
    from dateutil import parser

    if len(text) > 100:
        raise ValueError(text)
    # dateutil reads "UTC+2" as POSIX does, two hours west; people mean east.
    # JavaScript follows the offset with the zone's name in brackets.
    spelling = re.sub(r"\b(?:UTC|GMT) ?([+-][\d:]+)(?: \(.*\))?", r"\1", text)
    year_first = bool(re.match(r"\d{4}", spelling))
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        try:
            one = parser.parse(spelling, default=datetime(2000, 1, 1))
            other = parser.parse(spelling, default=datetime(2004, 3, 3))
            day_first = parser.parse(spelling, default=datetime(2000, 1, 1), dayfirst=not year_first)
        except parser.UnknownTimezoneWarning:
            raise Fault(f"the time zone in {quote(text)} is ambiguous; {_ADVICE}") from None
    if one != other:
        raise Fault(f"{quote(text)} lacks a year, a month or a day; {_ADVICE}")
    if one != day_first:
        raise Fault(f"{quote(text)} is ambiguous ({one:%Y-%m-%d} or {day_first:%Y-%m-%d}); {_ADVICE}")
    return one
