"""Whether a question needs the past. Ranking cannot tell: something always comes first.

In a history that is full of commits, "How do I undo my last commit?" matches well. So the question's own
wording and meaning are weighed with the strength of its match.
"""

import itertools
import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.entries import FAILURE
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.intent import GENERAL, weighed, weights, wording_odds
from repomaster.shared.recall.matching import Matches, match
from repomaster.shared.recall.query import Query, Scope
from repomaster.shared.recall.ranking import Candidates
from repomaster.shared.recall.terms import is_latin

_RARE_PASSAGES, _RARE_SHARE = 5, 0.001
_FAMILIAR_BONUS = 1.5  # log odds, for the asking session's match or a known name; unknown names cost as much
_CLOSE = 0.5  # a cosine above which a general question is as likely as any other

_CODE = re.compile(r"(?=.*[a-z])(?=.*\d).{4}|.*\w\w[_./]\w\w|--\w")  # such as E0502, a path or a flag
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
    names_its_subject = found.terms_held.max() >= 2 or any(map(_CODE.match, _rare_terms(found.matches)))
    return bool(PRONOUN.search(query.text)) and not _REMEMBERING.search(query.text) and not names_its_subject


def confident_matches(found: Candidates) -> Array:
    """The places of the clear matches, the best first."""
    leading = found.features["keywords"] >= 0.75
    by_words = leading & (found.features["coverage"] >= np.where(found.embedded, 0.6, 0.3))
    # When many lead, the words are common ones, such as "thanks".
    places = np.flatnonzero((by_words & (leading.sum() <= _RARE_PASSAGES)) | (found.cosine >= 0.4))
    return places[np.argsort(-found.match[places], kind="stable")]


def match_strength(found: Candidates, common: Container[str]) -> dict[str, float]:
    """`common` are the terms that general questions have too."""
    matches, coverage = found.matches, found.features["coverage"].max()
    known = _known_terms(matches, common)
    return {
        "coverage": coverage,
        "known_terms": np.log1p(len(known)),
        "rare_subject": coverage * any(term in known for term in _rare_terms(matches)),
        "cosine": min(found.cosine.max(), _CLOSE),
    }


def names_what_was_said(query: Query, matches: Matches, common: Container[str]) -> bool:
    """However it is worded: it has a rare code, is mostly one rare word, or has two that meet in a message."""
    kinds_of_thing = _INDEFINITE.findall(query.text.lower())
    rare = {term: matches.terms.index(term) for term in _rare_terms(matches) if term not in kinds_of_thing}
    is_most = matches.weights > 0.45 * matches.weights.sum()
    holders = {at: set(matches.entry[matches.term == at].tolist()) for at in rare.values()}
    is_paired = any(entries & holders.get(at + 1, set()) for at, entries in holders.items())
    return is_paired or any(
        _CODE.match(term) or is_most[at] for term, at in rare.items() if term not in common
    )


def is_general(index: Index, query: Query, scope: Scope) -> bool:
    """Whether it is so general that even the closest meaning would not get it past the gate.

    Only its keywords are looked up then, for a name or an error that was met before.
    """
    worded = wording_odds(query.text)
    if worded >= GENERAL or _OUR_PAST.search(query.text) or (vector := query.vector) is None:
        return False
    at_best = weighed(weights()["gate"], {"wording": worded, "meaning": _meaning(vector), "cosine": _CLOSE})
    if at_best + _FAMILIAR_BONUS > 0:
        return False
    common, matches = weights()["common"], match(index, query, scope)
    has_known_name = not query.names.isdisjoint(_known_terms(matches, common))
    return not (has_known_name or matches.quotes.any() or names_what_was_said(query, matches, common))


def verdict(query: Query, found: Candidates, is_own: bool = False) -> Verdict:
    """`is_own` says that the best match was said earlier in the session that asks."""
    common, matches = weights()["common"], found.matches
    features = match_strength(found, common) | {"wording": wording_odds(query.text)}
    gate = weights()["gate by keywords"]
    if query.vector is not None and found.embedded[found.match.argmax()]:
        gate, features["meaning"] = weights()["gate"], _meaning(query.vector)
    about_past = bool(_OUR_PAST.search(query.text))
    exact_error = bool(np.any(found.quotes & (found.kind == FAILURE)))
    shared = _known_terms(matches, common)
    # The weights know nothing of other scripts, so there any shared word will do.
    is_foreign = not is_latin(query.text) and any(term.isalpha() and not is_latin(term) for term in shared)
    names = query.names - common
    familiarity = 1 if is_own or not names.isdisjoint(shared) else -bool(names)
    odds = weighed(gate, features) + _FAMILIAR_BONUS * familiarity
    related = odds > 0 or exact_error or is_foreign or (about_past and found.linked.any())
    related = related or names_what_was_said(query, matches, common)
    rare_name = any(term in names or _CODE.match(term) for term in _rare_terms(matches) if term in shared)
    return Verdict(bool(related), about_past, exact_error, rare_name)


def _meaning(vector: Array) -> float:
    return float((vector * weights()["meaning"]).sum())


def _known_terms(matches: Matches, common: Container[str]) -> list[str]:
    return [term for term in itertools.compress(matches.terms, matches.frequencies) if term not in common]


def _rare_terms(matches: Matches) -> list[str]:
    counts, most = matches.frequencies, max(_RARE_PASSAGES, _RARE_SHARE * matches.size)
    return list(itertools.compress(matches.terms, (counts > 0) & (counts <= most)))
