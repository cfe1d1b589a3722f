"""Every file's terms in flat arrays, and BM25 over them.

There is no inverted index to maintain. Joining the records after an edit, and scanning them for a query's
terms, each take milliseconds, and the scan costs the same for a whole bug report as for one word.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repomaster.daemon.repository.index.roles import role_of
from repomaster.daemon.repository.parsing.record import COUNT, TERM, Record
from repomaster.daemon.repository.parsing.terms import terms

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_K1 = 1.2
_B = 0.75


class TermMatches(NamedTuple):
    """Parallel arrays: query term number `term` occurs `times` times in document number `document`."""

    document: Ints
    term: Ints
    times: Floats


class Field:
    """Documents as runs of distinct terms with their counts."""

    def __init__(self, found: NDArray[np.uint32], counts: NDArray[np.uint16], sizes: Ints) -> None:
        self._terms = found
        self._counts = counts
        self._documents = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self.lengths = np.zeros(len(sizes))
        filled = sizes > 0
        self.lengths[filled] = np.add.reduceat(counts, (np.cumsum(sizes) - sizes)[filled], dtype=np.uint32)

    def find(self, wanted: NDArray[np.uint32]) -> TermMatches:
        """`wanted` is sorted. The matches come in the order of their documents."""
        # A table of the low 16 bits fits the processor's cache, and leaves few candidates to check.
        table = np.zeros(2**16, bool)
        table[wanted.astype(np.uint16)] = True
        places = np.flatnonzero(table.take(self._terms.view("<u2")[::2]))
        candidates = self._terms[places]
        term = np.searchsorted(wanted, candidates).clip(max=len(wanted) - 1)
        is_wanted = wanted[term] == candidates
        places = places[is_wanted]
        return TermMatches(
            self._documents[places].astype(np.int64), term[is_wanted], self._counts[places].astype(np.float64)
        )


class Corpus:
    """Files are numbered in the order of `records`."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        self.paths = list(records)
        self.records = list(records.values())
        self.numbers = {path: number for number, path in enumerate(self.paths)}
        self.roles = np.array([role_of(path) for path in self.paths], np.int64)
        self.chunks = Field(
            np.frombuffer(b"".join(record.terms for record in self.records), TERM),
            np.frombuffer(b"".join(record.counts for record in self.records), COUNT),
            np.frombuffer(b"".join(record.sizes for record in self.records), TERM).astype(np.int64),
        )
        chunk_counts = np.array([len(record.sizes) // TERM.itemsize for record in self.records], np.int64)
        self.file_of_chunk = np.repeat(np.arange(len(self.paths)), chunk_counts)
        self.first_chunk = np.cumsum(chunk_counts) - chunk_counts
        self.lengths = totals(self.file_of_chunk, self.chunks.lengths, len(self.paths))
        self.names = _sets([record.names for record in self.records])
        self.path_terms = _sets([_path_terms(path) for path in self.paths])

    def by_file(self, matches: TermMatches, term_count: int) -> TermMatches:
        """Matches in chunks, added up for each file."""
        # A stable sort of small integers is a radix sort, and it keeps each term's files in order.
        order = np.argsort(matches.term.astype(np.min_scalar_type(term_count)), kind="stable")
        file, term = self.file_of_chunk[matches.document[order]], matches.term[order]
        starts = np.flatnonzero(np.diff(file, prepend=-1) | np.diff(term, prepend=-1))
        return TermMatches(file[starts], term[starts], np.add.reduceat(matches.times[order], starts))


def inverse_frequencies(matches: TermMatches, term_count: int, document_count: int) -> Floats:
    """Each query term's inverse document frequency."""
    holders = np.bincount(matches.term, minlength=term_count)
    return np.log1p((document_count - holders + 0.5) / (holders + 0.5))


def bm25(matches: TermMatches, weights: Floats, lengths: Floats, b: float = _B) -> Floats:
    """A score for each document, given each query term's weight."""
    damping = _K1 * (1 - b + b * lengths[matches.document] / max(lengths.sum() / max(len(lengths), 1), 1))
    gains = weights[matches.term] * matches.times / (matches.times + damping)
    return totals(matches.document, gains, len(lengths))


def totals(groups: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(groups, values, minlength=count).astype(np.float64)


@lru_cache(maxsize=2**16)
def _path_terms(path: str) -> bytes:
    return np.array(sorted(set(terms(path))), TERM).tobytes()


def _sets(documents: Sequence[bytes]) -> Field:
    found = np.frombuffer(b"".join(documents), TERM)
    sizes = np.array([len(document) // TERM.itemsize for document in documents], np.int64)
    return Field(found, np.ones(len(found), COUNT), sizes)
