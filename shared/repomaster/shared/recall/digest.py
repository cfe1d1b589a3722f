"""A question about a period gets the openings of the user's messages on each of its topics."""

import heapq
from collections import Counter

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.entries import USER
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Selection
from repomaster.shared.recall.query import Query
from repomaster.shared.recall.terms import is_personal, question_terms

_ABOUT_ACTIVITY = """
    work worked working talk talked talking discuss discussed discussing chat chatted say said tell told ask
    asked asking cover covered decide decided accomplish accomplished achieve achieved learn learned learnt
    happen happened done get got go going went spend spent busy focus focused touch touched deal dealt
    summarize summarise summary recap overview digest review remind list give show write draft brief short quick
    standup stand-up status report update everything anything things thing stuff topics topic tasks projects
    questions conversations conversation sessions chats activity decisions main time across since earlier back
"""
_ACTIVITY_TERMS = frozenset(_ABOUT_ACTIVITY.split())
_ASKS_FOR_DIGEST = frozenset(["happened", "summarize", "summarise", "summary", "recap", "digest", "standup"])
_READ = 500  # messages
_LONGEST, _SHORTEST = 400, 120  # of one opening
_FRAME_CHARS = 30


def asks_only_about_period(query: Query) -> bool:
    """As "What did I work on last week?" does, and "What did I say about caching last week?" does not."""
    if query.period is None:
        return False
    terms = set(question_terms(query.period.rest))
    is_about_history = is_personal(query.period.rest) or bool(terms & _ASKS_FOR_DIGEST)
    return terms <= _ACTIVITY_TERMS and (is_about_history or not query.period.rest.strip(" ?.").count(" "))


def add_digest(index: Index, ids: Array, selection: Selection) -> None:
    """`ids` are the period's entries. Replies come only where room is left."""
    columns = index.columns
    is_question = columns.traits[ids] & USER > 0
    questions = _spread_over_sessions(ids[is_question], columns.session[ids[is_question]])
    chars = min(max(selection.room // max(len(questions), 1) - _FRAME_CHARS, _SHORTEST), _LONGEST)
    stored = index.passages(columns.first[questions].tolist())
    words = {int(id): set(question_terms(stored[columns.first[id]].text[:chars])) for id in questions}
    for entry in _new_topics_first(words, dict(zip(words, columns.session[questions].tolist(), strict=True))):
        selection.add_opening(entry, chars)
    for entry in _spread_over_sessions(ids[~is_question], columns.session[ids[~is_question]]).tolist():
        selection.add_opening(entry, chars)


def _spread_over_sessions(ids: Array, sessions: Array) -> Array:
    """Every session's first message, then messages spaced evenly through each."""
    order = np.argsort(sessions, kind="stable")
    _, starts, counts = np.unique(sessions[order], return_index=True, return_counts=True)
    place = np.arange(len(ids)) - np.repeat(starts, counts)
    # Reversing the bits of 0, 1, 2, … visits a range evenly, at ever finer steps.
    evenly = sum((place >> bit & 1) / 2 ** (bit + 1) for bit in range(24)) * np.repeat(counts, counts)
    chosen: Array = ids[order][np.argsort(evenly, kind="stable")[:_READ]]
    return chosen


def _new_topics_first(words: dict[int, set[str]], sessions: dict[int, int]) -> list[int]:
    """Greedily, by the words that no earlier choice had. A session counts less each time it is chosen."""
    seen: set[str] = set()
    chosen: Counter[int] = Counter()

    def novelty(entry: int) -> float:
        new = len(words[entry] - seen) / (len(words[entry]) + 2)
        return new + 1 / (1 + chosen[sessions[entry]]) ** 2

    # A novelty can only fall, so one that is still the highest after an update is the highest.
    heap = [(-novelty(entry), entry) for entry in words]
    heapq.heapify(heap)
    order = []
    while heap:
        before, entry = heapq.heappop(heap)
        if -novelty(entry) > before:
            heapq.heappush(heap, (-novelty(entry), entry))
        else:
            order.append(entry)
            seen |= words[entry]
            chosen[sessions[entry]] += 1
    return order
