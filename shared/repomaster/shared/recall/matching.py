"""The first pass: which passages share the question's words or lie near its meaning."""

from dataclasses import dataclass

import numpy as np

from repomaster.shared.recall.columns import Array, largest, look_up
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.keywords import quoted
from repomaster.shared.recall.query import Query, Scope

_POSTINGS = 48_000  # read for all the terms together, at about a quarter of a microsecond each
_FEWEST_POSTINGS, _MOST_POSTINGS = 1500, 8000  # for one term. Of a commoner one only the latest count
_BEST = 200
_LEADING_NAMES = 4


@dataclass(frozen=True)
class Matches:
    terms: list[str]
    weights: Array  # by term: its IDF, times how often it was asked for
    frequencies: Array  # by term: the passages in scope that hold it
    size: int  # the passages in scope
    term: Array  # with `entry`, one pair for each passage that holds a term
    entry: Array
    passages: Array  # sorted
    scores: Array  # their BM25
    nearest: Array  # passages, by meaning
    led_by_name: Array  # passages that open with a name from the question, as their subject or speaker

    def keyword_scores(self, passages: Array) -> Array:
        return look_up(self.passages, self.scores, passages)

    def best_passages(self, preference: Array) -> Array:
        """`preference` multiplies the score of each of `passages`."""
        return np.concatenate([self.passages[largest(self.scores * preference, _BEST)], self.nearest])


def saturated(frequency: Array | float, relative_length: Array) -> Array:
    """BM25's term frequency part."""
    result: Array = frequency * 2.2 / (frequency + 1.2 * (0.5 + 0.5 * relative_length))
    return result


def match(index: Index, query: Query, scope: Scope) -> Matches:
    columns, terms = index.columns, list(query.terms)
    allowed = scope.allowed.take(columns.entry_of[: columns.passages])
    size = int(np.count_nonzero(allowed))
    first, last = int(allowed.argmax()), len(allowed) - 1 - int(allowed[::-1].argmax())
    limit = min(max(_POSTINGS // max(len(terms), 1), _FEWEST_POSTINGS), _MOST_POSTINGS)

    postings, frequencies = [np.zeros(0, np.int64)], np.zeros(len(terms))
    for number, term in enumerate(terms):
        ids = index.holders(quoted(term), limit, first, last)
        postings.append(ids[allowed[ids]])
        share_read = (last + 1 - ids[-1]) / (last + 1 - first) if len(ids) == limit else 1.0
        frequencies[number] = min(len(postings[-1]) / share_read, size)
    # In a small history a term that is absent would outweigh several that are there.
    idf = np.log((size + 1) / (np.maximum(frequencies, min(size, 1)) + 0.5))
    weights = idf * np.array(list(query.terms.values()))

    held = np.concatenate(postings)
    term_of = np.repeat(np.arange(len(terms)), [len(ids) for ids in postings[1:]])
    passages, position = np.unique(held, return_inverse=True)
    # Passages are short, so a term counts once in each.
    scores = np.bincount(position, weights[term_of], len(passages))
    chars = columns.passage_chars[passages]
    scores = scores * saturated(1.0, chars / chars.mean() if len(chars) else chars)
    nearest = held[:0] if query.vector is None else index.vectors.nearest(query.vector, allowed, _BEST)
    leading = " OR ".join(f"^{quoted(name)}" for name in query.names[:_LEADING_NAMES])
    led = index.holders(leading, _FEWEST_POSTINGS * 2, first, last) if leading else held[:0]
    return Matches(
        terms, weights, frequencies, size, term_of, columns.entry_of[held], passages, scores, nearest, led
    )
