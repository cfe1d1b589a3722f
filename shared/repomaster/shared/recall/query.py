"""A question as the index is searched for it, and where it may look."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

import numpy as np

from repomaster.shared.recall.columns import Array, Columns
from repomaster.shared.recall.periods import Period, find_period
from repomaster.shared.recall.terms import gist, names_in, question_terms


@dataclass(frozen=True)
class Query:
    text: str
    terms: Counter[str]
    names: list[str]  # among the terms
    period: Period | None
    embedding: Callable[[], Array] | None = None  # may wait for another thread, so it is asked for late
    zone: tzinfo | None = None  # the user's, if it is not this process's

    @property
    def vector(self) -> Array | None:
        return self.embedding() if self.embedding else None

    @staticmethod
    def of(
        question: str, embedding: Callable[[], Array] | None = None, zone: tzinfo | None = None
    ) -> "Query":
        text = gist(question)
        period = find_period(text, datetime.now(zone).date())
        return Query(text, Counter(question_terms(text)), names_in(text), period, embedding, zone)


@dataclass(frozen=True)
class Scope:
    allowed: Array  # by entry id
    # What comes first among equals: a bonus for some conversations, and the code of the current project.
    favoured: dict[int, float] = field(default_factory=dict)
    project: int = 0
    own: int = 0  # the conversation that asks


def days_asked_for(query: Query, columns: Columns, scope: Scope) -> range:
    """The latest reading of the question's period in which anything was said. Empty if it names none."""
    if query.period is None:
        return range(0)
    if len(query.period.readings) == 1:
        return query.period.readings[0]
    days = columns.day[: columns.entries][scope.allowed]
    found = (each for each in query.period.readings if np.any((days >= each.start) & (days < each.stop)))
    return next(found, query.period.readings[0])
