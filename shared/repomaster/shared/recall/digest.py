"""Questions on the work as a whole: a period gets each of its topics, and "Where was I?" the latest ending."""

import heapq
from collections import Counter

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.entries import ACTION, SAID, USER
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Selection
from repomaster.shared.recall.query import Scope
from repomaster.shared.recall.terms import question_terms

_READ = 500  # messages
_LONGEST, _SHORTEST = 400, 120  # of one opening
_FRAME_CHARS = 30
_LAST_TURNS, _CLOSING_PASSAGES = 3, 6


def latest_session(index: Index, scope: Scope, among: Array | bool = True) -> Array:
    """The entries of this project's latest session, other than the one that asks if there is another."""
    columns = index.columns
    is_here = np.isin(columns.project[: columns.entries], scope.project) | (not scope.project)
    ids = np.flatnonzero(scope.allowed & is_here & among)[::-1]
    ids = others if len(others := ids[columns.conversation[ids] != scope.own]) else ids
    if len(ids):
        ids = columns.in_conversation(int(columns.conversation[ids[columns.moment[ids].argmax()]]))
    return ids[scope.allowed[ids]]


def add_endings(index: Index, scope: Scope, selection: Selection) -> None:
    """Of the latest session and, since that may have been a quick question, of the latest that did something."""
    columns = index.columns
    acts = columns.kind[(columns.first + columns.count - 1)[: columns.entries]] >= ACTION
    for among in (True, acts):
        _add_ending(index, latest_session(index, scope, among), selection)


def _add_ending(index: Index, ids: Array, selection: Selection) -> None:
    """Its last request, how that ended, what it was begun for, and the turns before the last."""
    columns = index.columns
    requests, replies = (ids[(columns.traits[ids] & USER > 0) == by_user] for by_user in (True, False))
    for entry in requests[-1:].tolist():
        selection.add_opening(entry, _LONGEST)
    for age, entry in enumerate(replies[::-1][:_LAST_TURNS].tolist()):
        passages = columns.passages_of(np.array([entry]))[::-1]
        kinds = columns.kind[passages]
        said = passages[kinds == SAID] if np.any(kinds == SAID) else passages[kinds < ACTION]
        for passage in (*said[: 2 if age else _CLOSING_PASSAGES], *passages[kinds >= ACTION][: not age]):
            selection.add_passage(int(passage))
        for request in (*requests[:1].tolist(), *requests[::-1][age : age + 1].tolist()):
            selection.add_opening(request, _LONGEST)


def add_digest(index: Index, ids: Array, selection: Selection) -> None:
    """`ids` are the period's entries. Replies come only where room is left."""
    columns = index.columns
    is_question = columns.traits[ids] & USER > 0
    questions = _spread_over_sessions(ids[is_question], columns.sitting(ids[is_question]))
    chars = min(max(selection.room // max(len(questions), 1) - _FRAME_CHARS, _SHORTEST), _LONGEST)
    stored = index.passages(columns.first[questions].tolist())
    words = {int(id): set(question_terms(stored[columns.first[id]].text[:chars])) for id in questions}
    for entry in _new_topics_first(words, dict(zip(words, columns.sitting(questions).tolist(), strict=True))):
        selection.add_opening(entry, chars)
    for entry in _spread_over_sessions(ids[~is_question], columns.sitting(ids[~is_question])).tolist():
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
