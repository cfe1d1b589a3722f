"""The passages that may serve a question, and the chance that each does.

Two linear models weigh the features: "answer" is fitted on the passages that answer questions about an agent's
work, and "evidence" on the messages that questions about a long chat need. `tests/benchmarks/recall_fit.py`
writes their weights, for passages with vectors and without.
"""

from dataclasses import dataclass

import numpy as np

from repomaster.shared.recall import entries
from repomaster.shared.recall.columns import Array, largest, look_up
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.intent import weighed, weights
from repomaster.shared.recall.matching import Matches, match
from repomaster.shared.recall.query import Query, Scope

_BY_KEYWORDS, _BY_PERIOD = 200, 60  # the candidates that each brings
_WITH_NEIGHBOURS = 50  # how many of the best matches bring the messages around them
_SAMPLED = 100  # passages, for what the candidates have in common
_REACH = 2
_REMARK_CHARS = 300  # a message of this length is half made of what was said around it
_LINKED = 0.3  # a cosine at which a passage matches without a word in common
# In log odds.
_UNDONE_PENALTY = 1.0
_CONTEXT_WEIGHT = 6.0  # about what a passage's own match weighs
_LATEST_BONUS, _PROJECT_BONUS, _PERIOD_BONUS, _AS_TYPED_BONUS, _QUOTE_BONUS = 0.1, 0.4, 2.0, 1.0, 5.0


@dataclass(frozen=True)
class Candidates:
    """Every array has one value for each passage."""

    matches: Matches
    features: dict[str, Array]
    passage: Array
    entry: Array
    kind: Array
    match: Array  # its score by keywords and meaning, of which the best is 1
    cosine: Array  # 0 without a vector
    embedded: Array
    linked: Array  # whether it matches in its own right
    quotes: Array
    bonus: Array  # in log odds
    terms_held: Array  # how many of the question's terms its message has
    context: Array  # how well the remarks around it match, if it is a remark itself
    sitting: Array  # a number for each day of each conversation

    def chances(self, model: str) -> Array:
        """They add up to 1. The model is "answer" or "evidence"."""
        odds, best = weighed(weights()[f"{model} by keywords"], self.features), self.match.argmax()
        if self.embedded.any():  # the two scales are made to meet at the best match
            by_both = weighed(weights()[model], self.features)
            odds = np.where(self.embedded, by_both - by_both[best], odds - odds[best])
        odds += self.bonus + (_CONTEXT_WEIGHT * self.context if model == "evidence" else 0)
        chances: Array = np.exp(odds - odds.max())
        return chances / float(chances.sum())


def find_candidates(index: Index, query: Query, scope: Scope, during: Array | None) -> Candidates | None:
    """`during` marks the entries of the period that the question names."""
    columns, matches = index.columns, match(index, query, scope)

    def bonus(ids: Array) -> Array:
        favoured = sorted(scope.favoured)
        bonuses = np.array([scope.favoured[conversation] for conversation in favoured])
        of_project = (columns.project[ids] == scope.project) * (_PROJECT_BONUS if scope.project else 0.0)
        best: Array = np.maximum(look_up(np.array(favoured), bonuses, columns.conversation[ids]), of_project)
        return best if during is None else best + _PERIOD_BONUS * during[ids]

    preferred = matches.scores * (1 + bonus(columns.entry_of[matches.passages]) + matches.quotes)
    found = np.concatenate([matches.passages[largest(preferred, _BY_KEYWORDS)], matches.nearest])
    dated = found[:0] if during is None else np.flatnonzero(during)[-_BY_PERIOD:]
    if not len(seeds := np.union1d(columns.entry_of[found], dated)):
        return None
    scorer = _Scorer(index, query, matches)
    scored = scorer.passages_of(seeds)
    near = np.unique(
        columns.around(columns.entry_of[scored[0][largest(scored[1], _WITH_NEIGHBOURS)]], _REACH)
    )
    near = np.setdiff1d(near[scope.allowed[near]], seeds, assume_unique=True)
    passages, score, cosine = map(np.append, scored, scorer.passages_of(near))
    kind, score = columns.kind[passages], _of_best(score)

    # From here on, `ids` are the messages, and `owner` is each passage's place among them.
    ids, owner = np.unique(columns.entry_of[passages], return_inverse=True)
    around, chars, traits = columns.around(ids, _REACH), columns.chars[ids], columns.traits[ids]
    of_message, by_user = _greatest(score, owner), traits & entries.USER > 0
    of_turn = np.maximum(of_message, look_up(ids, of_message, around[:, _REACH - 1]) * ~by_user)
    sitting = np.unique(columns.sitting(ids), return_inverse=True)[1]
    held = _terms_held(matches, ids, columns.entries)
    coverage = (held * matches.weights).sum(axis=1) / max(matches.weights.sum(), 1e-9)
    # A remark such as "Yes, the second" takes its meaning from the remarks around it.
    brevity = 1 / (1 + (chars / _REMARK_CHARS) ** 4)
    two_before, before, _, after, two_after = look_up(ids, of_message * brevity, around).T
    context = brevity * (0.5 * np.maximum(before, after) + 0.25 * np.maximum(two_before, two_after))

    closes = (kind == entries.SAID) & (passages > _greatest(passages * (kind == entries.ASIDE), owner)[owner])
    features = {
        "keywords": _of_best(matches.of(matches.scores, passages)),
        "coverage": coverage[owner],
        "turn": of_turn[owner],
        "that_day": _greatest(of_message, sitting)[sitting][owner],
        "concludes": np.where(by_user[owner], traits[owner] & entries.DURING > 0, closes),
        "aside": kind == entries.ASIDE,
        "passage_length": np.log(columns.passage_chars[passages] + 20.0),
        "length": np.log(np.clip(chars, _REMARK_CHARS, 6000))[owner],
        "long_reply": (np.log(np.clip(chars / _REMARK_CHARS, 1, 5)) * ~by_user)[owner],
    }
    embedded = index.vectors.present(columns.passages)[passages] & (query.vector is not None)
    if query.vector is not None and embedded.any():
        # What all the candidates share, such as names and the general subject, does not tell them apart.
        common = index.vectors.matrix(passages[embedded][:: embedded.sum() // _SAMPLED + 1]).mean(axis=0)
        own = query.vector - (query.vector * common).sum() * common / (common**2).sum()
        distinctive = index.vectors.cosines(own / (np.sqrt((own**2).sum()) or 1.0), passages) * embedded
        features |= {"meaning": cosine, "distinctive_meaning": distinctive}

    entry, quotes = ids[owner], matches.of(matches.quotes, passages) > 0
    linked = (features["keywords"] > 0) | (cosine >= min(_LINKED, 0.8 * cosine.max() + 0.05))
    bonuses = bonus(ids)[owner] + _AS_TYPED_BONUS * matches.of(matches.as_typed, passages)
    bonuses += _QUOTE_BONUS * quotes * (1 + (kind == entries.FAILURE))
    bonuses += _LATEST_BONUS * np.argsort(np.argsort(columns.moment[ids], kind="stable"))[owner] / len(ids)
    bonuses -= _UNDONE_PENALTY * (traits & entries.UNDONE > 0)[owner]
    by_message = (values[owner] for values in (held.sum(axis=1), context, sitting))
    return Candidates(
        matches,
        features,
        passages,
        entry,
        kind,
        score,
        cosine,
        embedded,
        linked,
        quotes,
        bonuses,
        *by_message,
    )


class _Scorer:
    """Adds keywords and meaning, each on a scale that its first use sets."""

    def __init__(self, index: Index, query: Query, matches: Matches) -> None:
        self._index, self._vector, self._matches = index, query.vector, matches
        self._cosine_range: tuple[float, float] | None = None

    def passages_of(self, ids: Array) -> tuple[Array, Array, Array]:
        """These entries' passages, with their scores and their cosines."""
        index, matches = self._index, self._matches
        passages = index.columns.passages_of(ids)[0]
        scores = matches.of(matches.scores, passages) / matches.scores.max(initial=1e-9)
        if self._vector is None or not len(matches.nearest) or not len(ids):
            return passages, scores, np.zeros(len(passages))
        embedded = index.vectors.present(index.columns.passages)[passages]
        cosines = index.vectors.cosines(self._vector, passages) * embedded
        if self._cosine_range is None:
            # Even unrelated texts are a little similar, so the middle of those found sets the floor.
            floor = float(np.median(cosines[embedded]))
            self._cosine_range = floor, max(float(cosines.max()) - floor, 0.1)
        floor, span = self._cosine_range
        both = (scores + np.maximum((cosines - floor) / span, 0)) / 2
        return passages, np.where(embedded, both, scores * 0.9), cosines


def _terms_held(matches: Matches, ids: Array, entry_count: int) -> Array:
    """A row for each of these entries, with whether it has each term."""
    row = np.zeros(entry_count, np.int16)
    row[ids] = np.arange(1, len(ids) + 1)
    held = np.zeros((len(ids) + 1, len(matches.terms)), bool)
    held[row[matches.entry], matches.term] = True
    return held[1:]


def _greatest(values: Array, groups: Array) -> Array:
    greatest = np.zeros(groups.max() + 1, values.dtype)
    np.maximum.at(greatest, groups, values)
    return greatest


def _of_best(values: Array) -> Array:
    shares: Array = values / (values.max() or 1.0)
    return shares
