"""Whether the history has anything to say. Ranking cannot tell: something always comes first."""

import re

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.features import Candidates
from repomaster.shared.recall.query import Query
from repomaster.shared.recall.terms import is_latin, is_personal

# Chosen on the tuning questions of tests/benchmarks/recall_cases.py.
_SIMILAR = 0.46  # a cosine that is enough by itself
_NOT_DISSIMILAR = 0.3  # one that is enough when the question is about the user's own past
_COVERED = 0.75  # a share of the question's terms, by IDF, that is enough by itself
_COVERED_WITHOUT_VECTORS = 0.5
_SEVERAL_TERMS = 3  # of a long question, in one message

_RARE_PASSAGES, _RARE_SHARE = 5, 0.001
_CODE = re.compile(r"(?=.*[a-z])(?=.*\d).{4}|.*\w\w[_./]\w\w|--\w")  # such as E0502, a path or a flag


def is_related(found: Candidates, query: Query) -> bool:
    matches, coverage = found.matches, found.features["coverage"]
    if found.cosine.max() >= _SIMILAR or coverage.max() >= _COVERED or _has_rare_code(found):
        return True
    if is_personal(query.text) or not is_latin(query.text):  # other scripts have no list of stop words
        return bool(len(matches.passages) or found.cosine.max() >= _NOT_DISSIMILAR)
    unembedded = ~found.embedded
    several = found.terms_held >= _SEVERAL_TERMS
    return bool(np.any(unembedded & ((coverage >= _COVERED_WITHOUT_VECTORS) | several)))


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


def _has_rare_code(found: Candidates) -> bool:
    matches = found.matches
    rare = max(_RARE_PASSAGES, _RARE_SHARE * matches.size)
    return any(
        0 < count <= rare and _CODE.match(term)
        for term, count in zip(matches.terms, matches.frequencies, strict=True)
    )
