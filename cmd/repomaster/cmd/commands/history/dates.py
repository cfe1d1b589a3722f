"""`--since` and `--until`, and their values."""

import re
from datetime import date, datetime, time, timedelta

import click

from repomaster.shared.errors import UsageError
from repomaster.shared.transfer.faults import Fault
from repomaster.shared.transfer.times import iso_time

_HOURS = {"h": 1, "d": 24, "w": 24 * 7, "mo": 24 * 30, "y": 24 * 365}
_AGE = re.compile(
    r"(\d{1,4})\s*(?:(h)(?:ours?)?|(d)(?:ays?)?|(w)(?:eeks?)?|(mo)(?:nths?)?|(y)(?:ears?)?)(?: ago)?"
)
_DAYS_BACK = {"today": 0, "yesterday": 1}

since_option = click.option(
    "--since", metavar="WHEN", help="From a date such as 2026-03-01, or an age such as 12h, 7d, 2w."
)
until_option = click.option(
    "--until", metavar="WHEN", help="Up to and including that date, or up to that age."
)


def parse_period(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    return parse_moment(since) if since else None, parse_moment(until, end=True) if until else None


def parse_moment(typed: str, end: bool = False) -> float:
    """Seconds since the epoch. A day without a time stands for its start, or with `end` for its end."""
    text = typed.strip().lower()
    if age := _AGE.fullmatch(text):
        return datetime.now().timestamp() - int(age[1]) * _HOURS[age[age.lastindex or 0]] * 3600
    try:
        if text in _DAYS_BACK:
            moment = datetime.combine(date.today() - timedelta(_DAYS_BACK[text]), time())
        else:
            moment = datetime.fromisoformat(iso_time(typed.strip()) or "")
        return (moment + timedelta(1) if end and ":" not in text else moment).timestamp()
    except Fault as fault:
        raise UsageError(f"Cannot use that date: {fault}.") from None
    except (ValueError, OverflowError):
        raise UsageError(
            f"{typed!r} is no date; write it as 2026-03-01, or give an age such as 7d."
        ) from None
