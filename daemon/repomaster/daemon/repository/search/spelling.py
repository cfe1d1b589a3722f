"""Lets a question in British spelling find code in American spelling, and the reverse."""

import re

import numpy as np

from repomaster.daemon.repository.index.corpus import Corpus
from repomaster.daemon.repository.parsing.record import TERM
from repomaster.daemon.repository.parsing.terms import terms

_PAIRS = [("enc", "ens"), ("our", "or"), ("is", "iz"), ("ys", "yz"), ("tre", "ter"), ("ogue", "og")]
_OTHER = dict([*_PAIRS, *(pair[::-1] for pair in _PAIRS)])
_WORD = re.compile(rf"\b([A-Za-z][a-z]{{2,20}}?)({'|'.join(_OTHER)})(e?[ds]?|ers?|ing|ations?)\b")
_MAX_CHARS = 500  # a longer query has enough other words


def respelled(corpus: Corpus, query: str) -> str:
    """A word changes only if the repository lacks it and has the other spelling."""

    def is_known(word: str) -> bool:
        wanted = np.array(sorted(set(terms(word))), TERM)
        return bool(len(wanted)) and any(
            len(postings.find(wanted).document) for postings in (corpus.chunks, corpus.path_terms)
        )

    def choose(match: re.Match[str]) -> str:
        other = f"{match[1]}{_OTHER[match[2]]}{match[3]}"
        return other if not is_known(match[0]) and is_known(other) else match[0]

    return _WORD.sub(choose, query) if len(query) <= _MAX_CHARS else query
