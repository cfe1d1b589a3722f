"""The passages that may serve a question, and the chance that each does.

Two linear models weigh the features: "answer" is fitted on the passages that answer questions about an agent's
work, and "evidence" on the messages that questions about a long chat need. `tests/benchmarks/recall_fit.py`
writes their weights, for passages with vectors and without.
"""

import functools
from dataclasses import dataclass

import numpy as np

from repomaster.shared.recall import entries
from repomaster.shared.recall.columns import Array, largest, look_up
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.intent import weighed, weights
from repomaster.shared.recall.matching import Matches, match
from repomaster.shared.recall.query import Query, Scope

_BY_KEYWORDS = 200  # candidates, and as many by meaning
_BY_PERIOD = 60
_WITH_NEIGHBOURS = 30  # the best by keywords, and by meaning, that bring the messages around them
_SAMPLED = 100  # passages, for what the candidates have in common
_REACH = 2
_REMARK_CHARS = 300  # a message of this length is half made of what was said around it
_LINKED, _SAME_MEANING = 0.3, 0.7  # cosines: the first is a match without a word in common
# How much of a passage's chance comes from the model "answer", and not from "evidence".
_WORK_SHARE, _SEARCH_SHARE, _CHAT_SHARE = 0.95, 0.4, 0.01
# In log odds.
_MATCH_WEIGHT = 6.0  # about what a whole match weighs in either model
_UNDONE_PENALTY, _ASIDE_PENALTY = 1.0, 4.0
_NAMES_BONUS = 1.5
_LATEST_BONUS, _PROJECT_BONUS, _PERIOD_BONUS, _AS_TYPED_BONUS, _QUOTE_BONUS = 0.1, 1.0, 2.0, 1.0, 5.0


@dataclass(frozen=True)
class Candidates:
    """Every array has one value for each passage."""

    matches: Matches
    features: dict[str, Array]
    passage: Array
    kind: Array
    match: Array  # its score by keywords and meaning, of which the best is 1
    cosine: Array  # 0 without a vector
    embedded: Array
    linked: Array  # whether it matches in its own right
    quotes: Array
    bonus: Array  # in log odds
    entry: Array
    terms_held: Array  # how many of the question's terms its message has
    is_work: Array  # whether it is from a day of an agent's work, rather than of a chat

    def chances(self, *, searching: bool = False) -> Array:
        """Whoever searches a chat may want a passage of a long reply, which is seldom worth sending unasked."""
        share = np.where(self.is_work, _WORK_SHARE, _SEARCH_SHARE if searching else _CHAT_SHARE)
        chances: Array = share * self._as_answer + (1 - share) * self._as_evidence
        return chances

    def scores(self, chances: Array) -> Array:
        """In their order, and about in proportion to the match, down from how fully the best covers the question."""
        strength = np.clip(max(self.features["coverage"].max(), self.cosine.max() / _SAME_MEANING), 0.1, 1.0)
        scores: Array = strength * _of_best(chances) ** (1 / _MATCH_WEIGHT)
        return scores

    def best_of(self, entry: int) -> list[int]:
        """Its passage that is likeliest to answer, or else its first. None if it is no candidate."""
        inside = np.flatnonzero(self.entry == entry)
        chances = (self._as_answer * self.linked)[inside]
        return [int(self.passage[inside[chances.argmax()]])] if len(inside) else []

    @functools.cached_property
    def _as_answer(self) -> Array:
        return self._chances("answer")

    @functools.cached_property
    def _as_evidence(self) -> Array:
        return self._chances("evidence")

    def _chances(self, model: str) -> Array:
        odds, best = weighed(weights()[f"{model} by keywords"], self.features), self.match.argmax()
        if self.embedded.any():  # the two scales are made to meet at the best match
            by_both = weighed(weights()[model], self.features)
            odds = np.where(self.embedded, by_both - by_both[best], odds - odds[best])
        odds += self.bonus + (_MATCH_WEIGHT * self.features["context"] if model == "evidence" else 0)
        # With no match at all, the candidates are those of a period.
        may_serve = self.linked | (self.features["context"] > 0.1) | (self.match[best] == 0)
        chances: Array = np.exp(odds - odds.max()) * may_serve
        return chances / float(chances.sum() or 1.0)


def find_candidates(index: Index, query: Query, scope: Scope, during: Array | None) -> Candidates | None:
    """`during` marks the entries of the period that the question names."""
    columns, matches = index.columns, match(index, query, scope)

    def bonus(ids: Array) -> Array:
        favoured = sorted(scope.favoured)
        bonuses = np.array([scope.favoured[conversation] for conversation in favoured])
        of_project = np.isin(columns.project[ids], scope.project) * _PROJECT_BONUS
        best: Array = np.maximum(look_up(np.array(favoured), bonuses, columns.conversation[ids]), of_project)
        return best if during is None else best + _PERIOD_BONUS * during[ids]

    preferred = matches.scores * (1 + bonus(columns.entry_of[matches.passages]) + matches.quotes)
    vector = query.vector
    nearest = (
        matches.passages[:0]
        if vector is None
        else index.vectors.nearest(vector, matches.allowed, _BY_KEYWORDS)
    )
    found, leaders = (
        columns.entry_of[np.append(matches.passages[largest(preferred, count)], nearest[:count])]
        for count in (_BY_KEYWORDS, _WITH_NEIGHBOURS)
    )
    dated = found[:0] if during is None else np.flatnonzero(during)[-_BY_PERIOD:]
    ids = np.unique(np.concatenate([found, dated, columns.around(leaders, _REACH).ravel()]))
    if not len(ids := ids[scope.allowed[ids]]):
        return None
    # `ids` are the messages, and `owner` is each passage's place among them.
    passages, owner = columns.passages_of(ids), np.repeat(np.arange(len(ids)), columns.count[ids])
    around, chars, traits = columns.around(ids, _REACH), columns.chars[ids], columns.traits[ids]
    embedded = index.vectors.present(columns.passages)[passages] & (query.vector is not None)
    keywords, kind = _of_best(matches.of(matches.scores, passages)), columns.kind[passages]
    cosine, distinctive, score = _add_meaning(index, query, passages, embedded, keywords)

    by_user, is_aside = traits & entries.USER > 0, kind == entries.ASIDE
    of_message = _greatest(score * np.where(is_aside, 0.7, 1), owner)
    of_turn = np.maximum(of_message, look_up(ids, of_message, around[:, _REACH - 1]) * ~by_user)
    sitting = np.unique(columns.sitting(ids), return_inverse=True)[1]
    held = _terms_held(matches, ids, columns.entries)
    coverage = (held * matches.weights).sum(axis=1) / max(matches.weights.sum(), 1e-9)
    # In a dialogue, a remark such as "Yes, the second" takes its meaning from the remarks around it.
    brevity = 1 / (1 + (chars / _REMARK_CHARS) ** 4)
    two_before, before, _, after, two_after = look_up(ids, of_message * brevity, around).T
    by_other = (around > 0) & ((columns.traits[around] & entries.USER > 0) != by_user[:, None])
    context = brevity * (0.5 * np.maximum(before, after) + 0.25 * np.maximum(two_before, two_after))
    context *= by_other.any(axis=1)

    closes = (kind == entries.SAID) & (passages > _greatest(passages * is_aside, owner)[owner])
    features = {
        "keywords": keywords,
        "meaning": cosine,
        "distinctive_meaning": distinctive,
        "context": context[owner],
        "coverage": coverage[owner],
        "turn": of_turn[owner],
        "that_day": _greatest(of_message, sitting)[sitting][owner],
        "concludes": np.where(by_user[owner], traits[owner] & entries.DURING > 0, closes),
        "passage_length": np.log(np.maximum(columns.passage_chars[passages], 150.0)),
        "length": np.log(np.clip(chars, _REMARK_CHARS, 6000))[owner],
        "long_reply": (np.log(np.clip(chars / _REMARK_CHARS, 1, 5)) * ~by_user)[owner],
    }
    linked = (keywords > 0) | (cosine >= min(_LINKED, 0.8 * cosine.max() + 0.05))
    is_work = np.isin(sitting, sitting[owner[kind != entries.SAID]])
    lateness = np.argsort(np.argsort(columns.moment[ids], kind="stable")) / len(ids)
    only_asks = (
        by_user & ~by_other[:, _REACH + 1] & (traits & (entries.ASKS | entries.DURING) == entries.ASKS)
    )
    penalties = _UNDONE_PENALTY * (traits & entries.UNDONE > 0) + _MATCH_WEIGHT * only_asks
    # A name says whom or what the question is about, even one so frequent that it counts little as a keyword.
    named = held[:, np.isin(matches.terms, list(query.names)) & (matches.frequencies > 0)]
    names = named.sum(axis=1) / max(named.shape[1], 1)
    bonuses = (bonus(ids) + _LATEST_BONUS * lateness + _NAMES_BONUS * names - penalties)[owner]
    quotes = matches.of(matches.quotes, passages) > 0
    bonuses += _QUOTE_BONUS * quotes * (1 + (kind == entries.FAILURE))
    bonuses += _AS_TYPED_BONUS * matches.of(matches.as_typed, passages) - _ASIDE_PENALTY * is_aside
    by_passage = (passages, kind, score, cosine, embedded, linked, quotes, bonuses)
    return Candidates(matches, features, *by_passage, ids[owner], held.sum(axis=1)[owner], is_work[owner])


def _add_meaning(
    index: Index, query: Query, passages: Array, embedded: Array, keywords: Array
) -> tuple[Array, Array, Array]:
    """The cosines; those with what sets the question apart from the passages; and keywords and meaning in one."""
    if (asked := query.vector) is None or not embedded.any():
        return np.zeros(len(passages)), np.zeros(len(passages)), keywords
    # What all the candidates share, such as names and the general subject, does not tell them apart.
    common = index.vectors.matrix(passages[embedded][:: embedded.sum() // _SAMPLED + 1]).mean(axis=0)
    own = asked - (asked * common).sum() * common / (common**2).sum()
    own /= np.sqrt((own**2).sum()) or 1.0
    cosine, distinctive = index.vectors.cosines(np.array([asked, own]), passages) * embedded
    # Even unrelated texts are a little similar, so the middle of those found sets the floor.
    floor = float(np.median(cosine[embedded]))
    meaning = np.maximum(cosine - floor, 0) / max(cosine.max() - floor, 0.1)
    return cosine, distinctive, _of_best(np.where(embedded, (keywords + meaning) / 2, keywords * 0.9))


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
