"""A question as the index is searched for it, and where it may look."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, tzinfo

from repomaster.shared.recall.columns import Array, Columns
from repomaster.shared.recall.periods import Period, find_period
from repomaster.shared.recall.terms import gist, question_terms

# Capitalized inside a sentence, or camelCase. In Chinese no space ends a name, but its script does.
_NAME = re.compile(r"(?:(?<![.?!] )(?<=[^A-Za-z0-9\n])[A-Z]|\b[a-z]+[A-Z])[A-Za-z0-9\xc0-\u024f]+")


@dataclass(frozen=True)
class Query:
    text: str
    terms: Counter[str]
    period: Period | None
    embedding: Callable[[], Array] | None = None  # may wait for another thread, so it is asked for late
    zone: tzinfo | None = None  # the user's, if it is not this process's

    @property
    def vector(self) -> Array | None:
        return self.embedding() if self.embedding else None

    @property
    def names(self) -> set[str]:
        return {name.lower() for name in _NAME.findall(self.text)}.intersection(self.terms)

    @staticmethod
    def of(
        question: str, embedding: Callable[[], Array] | None = None, zone: tzinfo | None = None
    ) -> "Query":
        text = gist(question)
        period = find_period(text, datetime.now(zone).date())
        return Query(text, Counter(question_terms(text)), period, embedding, zone)


@dataclass(frozen=True)
class Scope:
    allowed: Array  # by entry id
    # What comes first among equals: a bonus for some conversations, and the codes of the current project.
    favoured: dict[int, float] = field(default_factory=dict)
    project: Sequence[int] = ()
    own: int = 0  # the conversation that asks


def in_period(query: Query, columns: Columns, scope: Scope) -> Array | None:
    """By entry id, what was said in the question's period: in the latest reading of it that has anything."""
    moments, during = columns.moment[: columns.entries], None
    for days in query.period.readings if query.period else ():
        start, stop = (
            datetime.combine(date.fromordinal(day), time(), query.zone).timestamp()
            for day in (days.start, days.stop)
        )
        if (during := scope.allowed & (moments >= start) & (moments < stop)).any():
            break
    return during
