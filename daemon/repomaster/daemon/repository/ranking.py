"""Ranking files for a question."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from repomaster.daemon.repository.corpus import Corpus, Floats, bm25, rarity
from repomaster.daemon.repository.record import TERM
from repomaster.daemon.repository.terms import terms

_PRIORS = np.array([1.0, 0.7, 0.6, 0.6, 0.4])


class Ranking(NamedTuple):
    scores: Floats  # by file number; 0 where nothing matches
    weights: dict[int, float]  # what each term of the question is worth


def rank(corpus: Corpus, question: str) -> Ranking:
    counts = Counter(terms(question))
    if not counts or not corpus.paths:
        return Ranking(np.zeros(len(corpus.paths)), {})
    wanted = np.array(sorted(counts), TERM)
    in_chunks = corpus.chunks.find(wanted)
    in_files = corpus.by_file(in_chunks, len(wanted))
    weights = rarity(in_files, len(wanted), len(corpus.paths))
    scores = bm25(in_files, weights, corpus.lengths)
    scores += bm25(corpus.path_terms.find(wanted), weights, corpus.path_terms.lengths)
    return Ranking(scores * _PRIORS[corpus.roles], dict(zip(wanted.tolist(), weights.tolist(), strict=True)))
