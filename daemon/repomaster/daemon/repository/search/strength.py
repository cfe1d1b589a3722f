"""How well a repository matches a query at all. Search scores cannot say, as they are relative to the best hit."""

import numpy as np

from repomaster.daemon.repository.index.corpus import Corpus, inverse_frequencies, totals
from repomaster.daemon.repository.index.roles import Role
from repomaster.daemon.repository.parsing.record import TERM
from repomaster.daemon.repository.parsing.terms import terms

_ENOUGH_RARE_TERMS = 4  # however long the query
_PROSE = 0.7  # a long manual has some paragraph with the words of almost any question


def match_strength(corpus: Corpus, query: str) -> float:
    """The share of the query's terms, weighted by IDF, that the best chunk and its path hold."""
    wanted = np.array(sorted(set(terms(query))), TERM)
    count = len(corpus.file_of_chunk)
    if not len(wanted) or not count:
        return 0.0
    in_chunks, in_paths = corpus.chunks.find(wanted), corpus.path_terms.find(wanted)
    weights = inverse_frequencies(in_chunks, len(wanted), count)
    held = totals(in_chunks.document, weights[in_chunks.term], count)

    named = np.zeros((len(corpus.paths), len(wanted)), bool)
    named[in_paths.document, in_paths.term] = True
    twice = named[corpus.file_of_chunk[in_chunks.document], in_chunks.term]
    held += (named @ weights)[corpus.file_of_chunk]
    held -= totals(in_chunks.document, weights[in_chunks.term] * twice, count)

    held *= np.where(corpus.roles == Role.SOURCE, 1, _PROSE)[corpus.file_of_chunk]
    rare = np.log1p(count)  # the IDF of a term that one chunk has
    # Half of that is added, so that one common word is no strong match.
    return min(float(held.max() / (min(weights.sum(), _ENOUGH_RARE_TERMS * rare) + rare / 2)), 1.0)
