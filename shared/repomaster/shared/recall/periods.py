"""The stretch of time that a question names, such as "last week" or "on 9 March"."""

import calendar
import re
from datetime import date, timedelta
from typing import NamedTuple

_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
_WEEKDAY = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_NUMBER = "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_MONTHS, _WEEKDAYS, _COUNTS = (words.split("|") for words in (_MONTH, _WEEKDAY, _NUMBER))
_ROUGH_COUNTS = {"a": (1, 1), "an": (1, 1), "couple": (2, 3), "few": (2, 5), "several": (3, 7)}
_YEARS_BACK = 12  # in which a date without a year is looked for

_COUNT = rf"(?:a (?=couple|few))?(?P<count>\d{{1,3}}|{'|'.join([*_COUNTS, *_ROUGH_COUNTS])})(?: of)?"
_UNIT = r"(?P<unit>day|week|month|year)s?"
_DAY = r"\d\d?(?=(?:st|nd|rd|th)?\b)"
_FORMS = {
    "iso": r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
    "spoken": (
        rf"(?:(?P<lead>in|during|last|this(?! (?-i:may))|of|early|late) )?(?:(?P<day>{_DAY})\w* (?:of )?)?"
        rf"(?P<month>{_MONTH})\b(?: (?P<day_after>{_DAY})\w*)?(?:,? ?(?P<year>\d{{4}}))?"
    ),
    "ago": rf"{_COUNT} {_UNIT} (?:ago|back)",
    "rolling": rf"(?:the (?:last|past)|(?:last|past)(?= \w+ \w+s\b)|this past) (?:{_COUNT} )?{_UNIT}(?! of)",
    "calendar": r"(?P<which>last|this|previous) (?P<unit>weekend|week|month|year)",
    "weekday": rf"(?:last|on|this past) (?P<weekday>{_WEEKDAY})",
    "near": r"(?P<before>day before yesterday)|(?P<one>yesterday|last night)|today|this (?:morning|afternoon)",
    "lately": r"recently|lately",
    "year": r"(?:in|during) (?P<year>(?:19|20)\d\d)",
}
_PATTERNS = {form: re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE) for form, pattern in _FORMS.items()}
# A question in the past tense that runs on, in one clause, to the period.
_ASKS_ABOUT = re.compile(
    r"\b(?:did|was|were|have|had) (?:I|we|you)\b(?:(?!\b(?:is|are|s|that|which)\b)[^,.;?!])*$", re.I
)

Days = tuple[date, date]  # the first and the last


class Period(NamedTuple):
    """With no year named it has several readings, the latest first. Each is a range of ordinals of dates."""

    readings: list[range]
    rest: str  # the question without the expression
    is_asked_about: bool  # as in "What did I say yesterday?", and not in "It is back today"


def find_period(question: str, today: date) -> Period | None:
    for form, pattern in _PATTERNS.items():
        for match in pattern.finditer(question):
            words = {key: value.lower() for key, value in match.groupdict().items() if value}
            before = question[: match.start()]
            words |= {"since": "yes"} if before.lower().endswith("since ") else {}
            try:
                found = _readings(form, words, today)
            except (ValueError, OverflowError):  # such as 31 June
                continue
            if found:
                readings = [range(first.toordinal(), last.toordinal() + 1) for first, last in found]
                if "since" in words:
                    readings = [range(days.start, today.toordinal() + 1) for days in readings]
                after = question[match.end() :]
                is_asked_about = _ASKS_ABOUT.search(before) or (
                    len(before) < 10 and _ASKS_ABOUT.search(after.rstrip("?"))
                )
                return Period(readings, f"{before} {after}", bool(is_asked_about))
    return None


def _readings(form: str, words: dict[str, str], today: date) -> list[Days]:
    match form:
        case "iso":
            return [_unit_around(date(int(words["year"]), int(words["month"]), int(words["day"])), "day")]
        case "spoken":
            return _spoken(words, today)
        case "ago":
            unit, (fewest, most) = words["unit"], _count(words["count"])
            first, last = _back(today, most, unit), _back(today, fewest, unit)
            return [(_unit_around(first, unit)[0], _unit_around(last, unit)[1])]
        case "rolling":
            return [(_back(today, _count(words.get("count", "1"))[1], words["unit"]), today)]
        case "calendar" if words["unit"] == "weekend":
            saturday = today - timedelta((today.weekday() - 5) % 7)
            saturday -= timedelta(7 if today.weekday() >= 5 and words["which"] != "this" else 0)
            return [(saturday, saturday + timedelta(1))]
        case "calendar":
            return [_unit_around(_back(today, words["which"] != "this", words["unit"]), words["unit"])]
        case "weekday":
            back = (today.weekday() - _WEEKDAYS.index(words["weekday"]) - 1) % 7 + 1
            return [_unit_around(today - timedelta(back), "day")]
        case "near":
            return [_unit_around(today - timedelta(2 if "before" in words else "one" in words), "day")]
        case "lately":
            return [(today - timedelta(14), today)]
        case _:
            return [_unit_around(date(int(words["year"]), 1, 1), "year")]


def _spoken(words: dict[str, str], today: date) -> list[Days]:
    if words.keys() == {"month"} and words["month"] in ("may", "march", "august"):  # these are words too
        return []
    month, day = _MONTHS.index(words["month"]) + 1, int(words.get("day") or words.get("day_after") or 0)
    latest = today.year - (words.get("lead") == "last" and month == today.month)
    years = [int(words["year"])] if "year" in words else range(latest, latest - _YEARS_BACK, -1)
    starts = [
        date(year, month, day or 1) for year in years if (month, day) != (2, 29) or calendar.isleap(year)
    ]
    return [
        _unit_around(start, "day" if day else "month")
        for start in starts
        if start <= today or "year" in words
    ]


def _count(word: str) -> tuple[int, int]:
    """The least and the most that it can mean."""
    if word in _ROUGH_COUNTS:
        return _ROUGH_COUNTS[word]
    number = _COUNTS.index(word) if word in _COUNTS else int(word)
    return number, number


def _back(today: date, count: int, unit: str) -> date:
    if unit in ("day", "week"):
        return today - timedelta(count * (7 if unit == "week" else 1))
    year, month = divmod(today.year * 12 + today.month - 1 - count * (12 if unit == "year" else 1), 12)
    return date(year, month + 1, min(today.day, 28))


def _unit_around(day: date, unit: str) -> Days:
    if unit == "day":
        return day, day
    if unit == "week":
        monday = day - timedelta(day.weekday())
        return monday, monday + timedelta(6)
    if unit == "month":
        return day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])
    return date(day.year, 1, 1), date(day.year, 12, 31)
