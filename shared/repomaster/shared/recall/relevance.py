"""Whether a question needs the past. Ranking cannot tell: something always comes first.

In a history that is full of commits, "How do I undo my last commit?" matches well. So the question's own
wording and meaning are weighed with the strength of its match.
"""

import itertools
import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from repomaster.shared.recall.entries import FAILURE
from repomaster.shared.recall.intent import weighed, weights, wording
from repomaster.shared.recall.query import Query
from repomaster.shared.recall.ranking import Candidates
from repomaster.shared.recall.terms import is_latin

_RARE_PASSAGES, _RARE_SHARE = 5, 0.001

_CODE = re.compile(r"(?=.*[a-z])(?=.*\d).{4}|.*\w\w[_./]\w\w|--\w")  # such as E0502, a path or a flag
_NAME = re.compile(r"(?<![.?!] )(?<=[^A-Za-z0-9\n])[A-Z]\w+|\b[a-z]+[A-Z]\w+")
_INDEFINITE = re.compile(r"\ban? (\w+)")
PRONOUN = re.compile(
    r"\b(?:it|them|those|(?:that|this)(?= *(?:[?.!,]|$|(?:up|in|to|for|with|again|mean|work)\b)))\b", re.I
)
_REMEMBERING = re.compile(
    r"\b(?:my|mine|our|we|did|was|were|said|told|remember|earlier|before|ago|last)\b", re.I
)
_OUR_PAST = re.compile(
    r"\b(?:(?:did|was|were|have|had)(?:n't)? (?:I|we|you)|remember|remind|last time)\b", re.I
)


class Verdict(NamedTuple):
    related: bool = False
    about_past: bool = False  # it says so itself: "How did we…", "Where was I?"
    exact_error: bool = False
    rare_name: bool = False

    @property
    def strong(self) -> bool:
        """Enough to interrupt another assistant's session for."""
        return self.related and (self.about_past or self.exact_error or self.rare_name)


def refers_back(query: Query, found: Candidates) -> bool:
    """As "Why is that?" does, and "The wifi password, what is it?" does not."""
    names_its_subject = found.terms_held.max() >= 2 or any(map(_CODE.match, _rare_terms(found)))
    return bool(PRONOUN.search(query.text)) and not _REMEMBERING.search(query.text) and not names_its_subject


def match_strength(found: Candidates, common: Container[str]) -> dict[str, float]:
    """`common` are the terms that general questions have too."""
    matches = found.matches
    known = [term for term in itertools.compress(matches.terms, matches.frequencies) if term not in common]
    return {
        "coverage": found.features["coverage"].max(),
        "known_terms": np.log1p(len(known)),
        "rare_subject": found.features["coverage"].max()
        * any(term not in common for term in _rare_terms(found)),
        "cosine": found.cosine.max(),
    }


def names_what_was_said(query: Query, found: Candidates, common: Container[str]) -> bool:
    """However it is worded: it has a rare code, is mostly one rare word, or has two that meet in a message."""
    matches, rare = found.matches, _rare_terms(found)
    share = dict(zip(matches.terms, matches.weights / max(matches.weights.sum(), 1e-9), strict=True))
    kinds_of_thing = _INDEFINITE.findall(query.text.lower())
    if any(
        _CODE.match(term) or (share[term] > 0.45 and term not in kinds_of_thing)
        for term in rare
        if term not in common
    ):
        return True
    holders = {term: set(matches.entry[matches.term == matches.terms.index(term)].tolist()) for term in rare}
    pairs = (pair for pair in itertools.pairwise(matches.terms) if holders.keys() >= {*pair})
    return any(holders[first] & holders[second] for first, second in pairs if first not in kinds_of_thing)


def verdict(query: Query, found: Candidates) -> Verdict:
    exact_error = bool(np.any(found.quotes & (found.kind == FAILURE)))
    rare = [term for term in _rare_terms(found) if term not in weights()["common"]]
    features = match_strength(found, weights()["common"])
    features["wording"] = weighed(weights()["wording"], wording(query.text))
    about_past = bool(_OUR_PAST.search(query.text))
    if about_past or not is_latin(query.text):  # the weights know nothing of other scripts
        related = bool(found.linked.any())
    elif query.vector is not None and found.embedded[found.match.argmax()]:
        related = (
            weighed(weights()["gate"], features | {"meaning": (query.vector * weights()["meaning"]).sum()})
            > 0
        )
    else:
        related = weighed(weights()["gate by keywords"], features) > 0
    rare_name = any(map(_CODE.match, rare)) or any(name.lower() in rare for name in _NAME.findall(query.text))
    related = related or exact_error or names_what_was_said(query, found, weights()["common"])
    return Verdict(bool(related), about_past, exact_error, rare_name)


def _rare_terms(found: Candidates) -> list[str]:
    matches = found.matches
    is_rare = (matches.frequencies > 0) & (
        matches.frequencies <= max(_RARE_PASSAGES, _RARE_SHARE * matches.size)
    )
    return list(itertools.compress(matches.terms, is_rare))
