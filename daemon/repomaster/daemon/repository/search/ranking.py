"""Ranking files for a question: a weighted sum of five signals, each at most 1, times a prior."""

import re
from typing import NamedTuple

import numpy as np

from repomaster.daemon.repository.index.corpus import Corpus, Floats, bm25, inverse_frequencies
from repomaster.daemon.repository.index.roles import Role
from repomaster.daemon.repository.parsing.record import TERM
from repomaster.daemon.repository.search.mentions import Citation, citations, definers
from repomaster.daemon.repository.search.question import HEADLINE, CodeQuestion

_WHOLE_FILE = 1.0
_BEST_CHUNK = 1.0
_PATH = 0.25
_DEFINES = 0.5
_CITED = 0.5

# Below the usual 0.75: a long source file holds more answers, and is not merely wordier.
_LENGTH_NORMALISATION = 0.5

# Tests and documents repeat a question's words more faithfully than the code that it is about.
_PRIORS = {Role.SOURCE: 1.0, Role.TEST: 0.7, Role.DOCUMENT: 0.65, Role.DATA: 0.65, Role.DERIVED: 0.4}
_ASKED_FOR = {
    Role.TEST: re.compile(r"\btest", re.IGNORECASE),
    Role.DOCUMENT: re.compile(r"\b(docs|documentation|readme|tutorial)\b", re.IGNORECASE),
    Role.DERIVED: re.compile(r"\b(changelog|release notes)\b", re.IGNORECASE),
}


class Ranking(NamedTuple):
    files: Floats  # by file number; 0 where nothing matches
    chunks: Floats
    weights: dict[int, float]  # how much each term of the question tells
    citations: list[Citation]


def rank(corpus: Corpus, question: CodeQuestion) -> Ranking:
    count = len(corpus.paths)
    wanted = np.array(sorted(question.terms), TERM)
    emphasis = np.array([question.terms[term] for term in wanted.tolist()])

    in_chunks = corpus.chunks.find(wanted)
    in_files = corpus.by_file(in_chunks, len(wanted))
    weights = emphasis * inverse_frequencies(in_files, len(wanted), count)
    whole = bm25(in_files, weights, corpus.lengths, _LENGTH_NORMALISATION)
    chunks = bm25(in_chunks, weights, corpus.chunks.lengths, _LENGTH_NORMALISATION)
    best_chunk = np.zeros(count)
    np.maximum.at(best_chunk, corpus.file_of_chunk, chunks)

    in_paths = corpus.path_terms.find(wanted)
    path = bm25(
        in_paths, emphasis * inverse_frequencies(in_paths, len(wanted), count), corpus.path_terms.lengths
    )

    defines = np.zeros(count)
    for file, score in definers(corpus, question).items():
        defines[file] = score
    cited = citations(corpus.paths, question.locations)

    scores = (
        _WHOLE_FILE * _scaled(whole)
        + _BEST_CHUNK * _scaled(best_chunk)
        + _PATH * _scaled(path)
        + _DEFINES * _scaled(defines, least=HEADLINE)
        + _CITED * _by_file(cited, count)
    )
    # Within a file, a word counts by how few chunks have it: its own subject is in all of them.
    in_passages = emphasis * inverse_frequencies(in_chunks, len(wanted), len(chunks))
    return Ranking(
        scores * _priors(question)[corpus.roles],
        chunks,
        dict(zip(wanted.tolist(), in_passages.tolist(), strict=True)),
        cited,
    )


def _scaled(scores: Floats, least: float = 1e-9) -> Floats:
    return scores / float(scores.max(initial=least))


def _by_file(cited: list[Citation], count: int) -> Floats:
    """A stack trace's frames count for less the further they are from the error."""
    scores = np.zeros(count)
    depth = 0.0
    for file, line, certainty in cited:
        nearness = 0.7 + 0.3 / (1 + depth) if line else 1
        depth += certainty if line else 0
        scores[file] = max(scores[file], certainty * nearness)
    return scores


def _priors(question: CodeQuestion) -> Floats:
    asked = {role for role, pattern in _ASKED_FOR.items() if pattern.search(question.headline)}
    return np.array([1.0 if role in asked else _PRIORS[role] for role in Role])
