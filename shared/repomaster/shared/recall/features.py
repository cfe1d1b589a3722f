"""The candidates for a question, each described by the features that ranking weighs."""

from dataclasses import dataclass

import numpy as np

from repomaster.shared.recall import entries
from repomaster.shared.recall.columns import Array, Columns, largest, look_up
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.matching import Matches, match, saturated
from repomaster.shared.recall.query import Query, Scope

_WITH_NEIGHBOURS = 50  # how many of the best matches bring the messages around them
_REACH = 2
_LEADERS = 5
_TOLD_WITHIN_DAYS = 10  # people tell of a day some time after it
_PROJECT_BONUS = 0.4
_BONUS_IN_SCORE = 0.1


@dataclass(frozen=True)
class Candidates:
    """Every array has one value for each candidate."""

    matches: Matches
    entries: Array
    passage: Array  # the entry's best
    match: Array  # that passage's score by keywords and meaning, of which the best is 1
    cosine: Array  # that passage's; 0 without a vector
    embedded: Array
    terms_held: Array  # how many of the question's terms the entry has
    around: Array  # a row with the entry between its neighbours
    bonus: Array  # for its conversation and project, in log odds
    features: dict[str, Array]


def find_candidates(index: Index, query: Query, scope: Scope, days: range) -> Candidates | None:
    columns, matches = index.columns, match(index, query, scope)

    def bonus(ids: Array) -> Array:
        favoured = sorted(scope.favoured)
        bonuses = np.array([scope.favoured[conversation] for conversation in favoured])
        of_project = (columns.project[ids] == scope.project) * (_PROJECT_BONUS if scope.project else 0.0)
        best: Array = np.maximum(look_up(np.array(favoured), bonuses, columns.conversation[ids]), of_project)
        return best

    def in_period(ids: Array) -> Array:
        return (columns.day[ids] >= days.start) & (columns.day[ids] < days.stop)

    holders = columns.entry_of[matches.passages]
    found = matches.best_passages(1 + bonus(holders) + in_period(holders))
    seeds = np.unique(columns.entry_of[found])
    if days:
        seeds = np.union1d(seeds, np.flatnonzero(scope.allowed & in_period(np.arange(columns.entries)))[-60:])
    if not len(seeds):
        return None
    scorer = _Scorer(index, query, matches)
    passage, score, cosine = scorer.best_passages(seeds)
    near = np.unique(columns.around(seeds[largest(score, _WITH_NEIGHBOURS)], _REACH))
    near = np.setdiff1d(near[scope.allowed[near]], seeds, assume_unique=True)
    rising = np.argsort(np.concatenate([seeds, near]))
    ids, passage, score, cosine = (
        np.concatenate(parts)[rising]
        for parts in zip((seeds, passage, score, cosine), (near, *scorer.best_passages(near)), strict=True)
    )
    bonuses = bonus(ids)
    score = _of_best(score * (1 + _BONUS_IN_SCORE * bonuses))
    embedded = index.vectors.present(columns.passages)[passage] & (query.vector is not None)

    rank = np.empty(len(ids))
    rank[np.lexsort((-ids, -columns.moment[ids], -score))] = np.arange(len(ids))
    around = columns.around(ids, _REACH)
    two_before, before, _, after, two_after = look_up(ids, score, around).T
    traits, day = columns.traits[ids], columns.day[ids]
    terms_held, keyword_context = _keyword_context(columns, matches, ids, around, score)
    led_by_name = np.isin(passage, matches.led_by_name)
    features = {
        "rank": np.log1p(rank),
        "match": score,
        "keywords": _of_best(matches.keyword_scores(passage)),
        **keyword_context,
        "match_before": before,
        "match_after": after,
        "match_two_away": np.maximum(two_before, two_after),
        "answers_a_match": before * (columns.traits[around[:, _REACH - 1]] & entries.ASKS > 0),
        "led_by_name": led_by_name,
        "not_led_by_name": ~led_by_name & led_by_name.any(),
        "opens_its_day": around[:, 0] == 0,
        "in_period": in_period(ids),
        "just_after_period": (day >= days.stop) & (day < days.stop + _TOLD_WITHIN_DAYS) & bool(days),
        "length": np.log(np.clip(columns.chars[ids], 20, 6000)),
        "by_user": traits & entries.USER > 0,
        "asks": traits & entries.ASKS > 0,
        "first_person": traits & entries.FIRST_PERSON > 0,
        "says_when": traits & entries.SAYS_WHEN > 0,
    }
    if query.vector is not None and embedded.any():
        features |= _meaning(index.vectors.matrix(passage) * embedded[:, None], query.vector, cosine, rank)
    return Candidates(matches, ids, passage, score, cosine, embedded, terms_held, around, bonuses, features)


class _Scorer:
    """Adds keywords and meaning, each on a scale that its first use sets."""

    def __init__(self, index: Index, query: Query, matches: Matches) -> None:
        self._index, self._vector, self._matches = index, query.vector, matches
        self._top_keywords = matches.scores.max(initial=1e-9)
        self._cosine_range: tuple[float, float] | None = None

    def best_passages(self, ids: Array) -> tuple[Array, Array, Array]:
        """Each entry's best passage, with its score and its cosine."""
        index = self._index
        passages, starts = index.columns.passages_of(ids)
        scores = self._matches.keyword_scores(passages) / self._top_keywords
        cosines = np.zeros(len(passages))
        if not len(ids):
            return passages, scores, cosines
        if self._vector is not None and len(self._matches.nearest):
            embedded = index.vectors.present(index.columns.passages)[passages]
            cosines = index.vectors.cosines(self._vector, passages) * embedded
            if self._cosine_range is None:
                # Even unrelated texts are a little similar, so the middle of those found sets the floor.
                floor = float(np.median(cosines[embedded]))
                self._cosine_range = floor, max(float(cosines.max()) - floor, 0.1)
            floor, span = self._cosine_range
            scores = np.where(embedded, (scores + np.maximum((cosines - floor) / span, 0)) / 2, scores * 0.9)
        owner = np.repeat(np.arange(len(ids)), index.columns.count[ids])
        best = np.lexsort((-scores, owner))[starts]
        return passages[best], scores[best], cosines[best]


def _keyword_context(
    columns: Columns, matches: Matches, ids: Array, around: Array, score: Array
) -> tuple[Array, dict[str, Array]]:
    """The question's terms in a message, in the five messages around it, and in its whole day."""
    terms, weights = len(matches.terms), matches.weights

    def term_counts(wanted: Array, holders: Array, size: int) -> Array:
        distinct = np.unique(wanted)
        slot = np.zeros(size, np.int16)
        slot[distinct] = np.arange(1, len(distinct) + 1)
        cells = slot[holders].astype(np.int64) * terms + matches.term
        counts = np.bincount(cells, minlength=(len(distinct) + 1) * terms).reshape(len(distinct) + 1, terms)
        return counts[slot[wanted]]

    def bm25(counts: Array, sizes: Array) -> Array:
        return _of_best((saturated(counts, (sizes / sizes.mean())[:, None]) * weights).sum(axis=1))

    nearby = term_counts(around, matches.entry, columns.entries)
    held = nearby[:, _REACH] > 0
    sessions, session = np.unique(columns.session[ids], return_inverse=True)
    daily = term_counts(sessions, columns.session[matches.entry], len(columns.session_size))
    day_best = np.zeros(len(sessions))
    np.maximum.at(day_best, session, score)
    return held.sum(axis=1), {
        "coverage": (held * weights).sum(axis=1) / max(weights.sum(), 1e-9),
        "terms_held": _of_best(held.sum(axis=1)),
        "keywords_nearby": bm25(nearby.sum(axis=1), columns.chars[around].sum(axis=1) + 1),
        "keywords_that_day": bm25(daily, columns.session_size[sessions])[session],
        "best_that_day": day_best[session],
    }


def _meaning(vectors: Array, asked: Array, cosine: Array, rank: Array) -> dict[str, Array]:
    def along(direction: Array) -> Array:
        # einsum, because a matrix product would wake a BLAS thread for every core.
        cosines: Array = np.einsum("ij,j->i", vectors, direction / (np.sqrt((direction**2).sum()) or 1.0))
        return cosines

    # What all the candidates share, such as names and the general subject, does not tell them apart.
    common = vectors.mean(axis=0)
    common /= np.sqrt((common**2).sum())
    distinctive = along(asked - (asked * common).sum() * common)
    leaders = vectors[rank < _LEADERS].mean(axis=0)
    return {
        "meaning": cosine - cosine.max(),
        "distinctive_meaning": distinctive - distinctive.max(),
        "like_the_best": along(leaders - (leaders * common).sum() * common),
        "commonplace": along(common),
    }


def _of_best(values: Array) -> Array:
    shares: Array = values / (values.max() or 1.0)
    return shares
