"""Whether the history has anything to say. Ranking cannot tell: something always comes first."""

import itertools
import re

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.features import Candidates
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.keywords import quoted
from repomaster.shared.recall.matching import Matches
from repomaster.shared.recall.query import Query
from repomaster.shared.recall.terms import is_latin, is_personal

# Chosen on the tuning questions of tests/benchmarks/recall_cases.py.
_SIMILAR = 0.46  # a cosine that is enough by itself
_NOT_DISSIMILAR = 0.3  # one that is enough when the question is about the user's own past
_FAIRLY_SIMILAR = 0.36  # one that is enough beside two shared terms, or a name that the history knows
_COVERED = 0.75  # a share of the question's terms, by IDF, that is enough by itself
_COVERED_WITHOUT_VECTORS = 0.5
_PARTLY_COVERED = 0.3  # for a question about the user's own past
_SEVERAL_TERMS = 3  # of a long question, in one message

_PHRASE_TERMS, _PHRASE_HOLDERS = 16, 500
_RARE_PASSAGES, _RARE_SHARE = 5, 0.001
_CODE = re.compile(r"(?=.*[a-z])(?=.*\d).{4}|.*\w\w[_./]\w\w|--\w")  # such as E0502, a path or a flag


def is_related(index: Index, found: Candidates, query: Query) -> bool:
    matches, coverage, similarity = found.matches, found.features["coverage"], found.cosine.max()
    if similarity >= _SIMILAR or coverage.max() >= _COVERED or _has_rare_code(found):
        return True
    # Other scripts have no list of stop words, so their share of the terms says little.
    if not is_latin(query.text) or (is_personal(query.text) and not found.embedded.all()):
        return bool(len(matches.passages) or similarity >= _NOT_DISSIMILAR)
    if is_personal(query.text):
        return bool(similarity >= _NOT_DISSIMILAR or coverage.max() >= _PARTLY_COVERED)
    counts, has_two = dict(zip(matches.terms, matches.frequencies, strict=True)), found.terms_held >= 2
    knows_a_name = any(counts.get(name) for name in query.names)
    if np.any((found.cosine >= _FAIRLY_SIMILAR) & (has_two | knows_a_name)):
        return True
    # Where there are no vectors, the words must decide.
    enough = (coverage >= _COVERED_WITHOUT_VECTORS) | (found.terms_held >= _SEVERAL_TERMS)
    if np.any(~found.embedded & enough):
        return True
    pairs = ~found.embedded & has_two
    return bool(pairs.any() and np.isin(found.entries[pairs], _with_telling_pair(index, found)).any())


def names_its_subject(found: Candidates) -> bool:
    """As "The wifi password, what is it?" does: two of its terms meet in a message, or one is a rare code."""
    return bool(found.terms_held.max() >= 2) or _has_rare_code(found)


def has_a_link(found: Candidates) -> Array:
    """Which candidates match the question in their own right."""
    linked: Array = (found.terms_held > 0) | (
        found.cosine >= min(_NOT_DISSIMILAR, 0.8 * found.cosine.max() + 0.05)
    )
    return linked


def confident_matches(found: Candidates) -> Array:
    """Which candidates are worth the seconds that a slow model takes to read them."""
    coverage = found.features["coverage"]
    leading = found.features["keywords"] >= 0.75
    by_words = leading & (coverage >= np.where(found.embedded, 0.6, 0.3)) & (found.terms_held > 0)
    if np.count_nonzero(leading) > _RARE_PASSAGES:  # then the words are common ones, such as "thanks"
        by_words[:] = False
    confident: Array = by_words | (found.cosine >= 0.4)
    return confident


def _with_telling_pair(index: Index, found: Candidates) -> Array:
    """The entries with two rare terms, or with two terms side by side as the question has them."""
    matches = found.matches
    holders, counts = np.unique(matches.entry[_is_rare(matches)[matches.term]], return_counts=True)
    phrases = [quoted(" ".join(pair)) for pair in itertools.pairwise(matches.terms[:_PHRASE_TERMS])]
    in_phrase = index.columns.entry_of[index.holders(" OR ".join(phrases), _PHRASE_HOLDERS)]
    return np.concatenate([holders[counts >= 2], in_phrase])


def _has_rare_code(found: Candidates) -> bool:
    return any(map(_CODE.match, itertools.compress(found.matches.terms, _is_rare(found.matches))))


def _is_rare(matches: Matches) -> Array:
    most = max(_RARE_PASSAGES, _RARE_SHARE * matches.size)
    return (matches.frequencies > 0) & (matches.frequencies <= most)
