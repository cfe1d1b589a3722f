"""The first pass: which passages share the question's words, or quote it."""

import re
from dataclasses import dataclass

import numpy as np

from repomaster.shared.recall.columns import Array, largest, look_up
from repomaster.shared.recall.entries import ACTION, FAILURE
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.query import Query, Scope
from repomaster.shared.recall.terms import quoted, reads_as_english, word_forms

_POSTINGS = 48_000  # read for all the terms together, at about a quarter of a microsecond each
_FEWEST_POSTINGS, _MOST_POSTINGS = 1500, 8000  # for one term. Of a commoner one only the latest count
_COMPARED = 30  # the best passages, and as many of actions, whose text is compared with the question's

_VARYING = re.compile(r"\x1b?\[[\d;]*m|\b[\da-f]*\d[\da-f]*\b|\d")  # colours, hashes and numbers
_LETTERS = re.compile(r"[^\W_]+")
_QUOTE_WORDS, _QUOTE_CHARS = 3, 160  # the least of a line that is a quotation, and the most that is compared
_WITH_SYMBOLS = re.compile(r"[.@$_-]*\w+(?:[-_./:]+\w+)+|(?<![\w.])[.@$_-]+\w+")


@dataclass(frozen=True)
class Matches:
    terms: list[str]
    weights: Array  # by term: its IDF, times how often it was asked for
    frequencies: Array  # by term: the passages in scope that hold it
    size: int  # the passages in scope
    term: Array  # with `entry`, one pair for each passage that holds a term
    entry: Array
    passages: Array  # sorted, and each of the next three has a value for each
    scores: Array  # BM25
    quotes: Array  # whether it has a whole line of the question, but for its numbers
    as_typed: Array  # its share of the question's names with symbols, such as --force or max_size
    allowed: Array  # by passage id, whether it is in scope

    def of(self, values: Array, passages: Array) -> Array:
        return look_up(self.passages, values, passages)


def match(index: Index, query: Query, scope: Scope) -> Matches:
    columns, terms, is_english = index.columns, list(query.terms), reads_as_english(query.text)
    allowed = scope.allowed.take(columns.entry_of[: columns.passages])
    size = int(np.count_nonzero(allowed))
    first, last = int(allowed.argmax()), len(allowed) - 1 - int(allowed[::-1].argmax())
    limit = min(max(_POSTINGS // max(len(terms), 1), _FEWEST_POSTINGS), _MOST_POSTINGS)

    postings, frequencies = [np.zeros(0, np.int64)], np.zeros(len(terms))
    for number, term in enumerate(terms):
        ids = index.holders(quoted(term), limit, first, last)
        if len(ids) < _FEWEST_POSTINGS and (forms := word_forms(term, is_english)):
            ids = index.holders(forms, limit, first, last)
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
    chars = columns.passage_chars[passages]
    length = chars / chars.mean() if len(chars) else chars
    scores = np.bincount(position, weights[term_of], len(passages)) * 2.2 / (1.6 + 0.6 * length)
    quotes, as_typed = _compare(index, query.text, passages, scores)
    holders = columns.entry_of[held]
    return Matches(
        terms, weights, frequencies, size, term_of, holders, passages, scores, quotes, as_typed, allowed
    )


def _compare(index: Index, question: str, passages: Array, scores: Array) -> tuple[Array, Array]:
    """What keywords cannot see: the order of words, and symbols."""
    quotes, as_typed, kinds = (
        np.zeros(len(passages), bool),
        np.zeros(len(passages)),
        index.columns.kind[passages],
    )
    asked, names = _shape(question), set(_WITH_SYMBOLS.findall(question.lower()))
    # To have asked the same before says nothing about the answer.
    lines = _quotable([line for line in question.splitlines() if not line.rstrip().endswith("?")])
    actions = np.flatnonzero(kinds >= ACTION)
    best = np.union1d(
        largest(scores, _COMPARED if lines or names else 0), actions[largest(scores[actions], _COMPARED)]
    )
    for at, (text, _, _) in zip(best.tolist(), index.passages(passages[best].tolist()).values(), strict=True):
        errors = _quotable(
            [line for line in text.splitlines() if line[:1] == " "] if kinds[at] == FAILURE else []
        )
        shape = _shape(text) if lines else ""
        quotes[at] = any(line in shape for line in lines) or any(line in asked for line in errors)
        as_typed[at] = sum(name in text.lower() for name in names) / max(len(names), 1)
    return quotes, as_typed


def _quotable(lines: list[str]) -> list[str]:
    return [shape[:_QUOTE_CHARS] for shape in map(_shape, lines) if shape.count(" ") + 1 >= _QUOTE_WORDS]


def _shape(text: str) -> str:
    """What stays the same when an error comes again."""
    return " ".join(_LETTERS.findall(_VARYING.sub("", text.lower())))
