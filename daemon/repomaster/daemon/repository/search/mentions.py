"""Matching the names and locations in a question to a repository's definitions and files."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from repomaster.daemon.repository.index.corpus import Corpus
from repomaster.daemon.repository.parsing.record import hash_names
from repomaster.daemon.repository.search.modules import Key, module_key
from repomaster.daemon.repository.search.question import CodeQuestion, Location

_OTHER_FOLDER_CERTAINTY = 0.3  # the same file name in another folder is usually another project's file


class Citation(NamedTuple):
    file: int
    line: int
    certainty: float


def definers(corpus: Corpus, question: CodeQuestion) -> dict[int, float]:
    """A score for each file that defines a name in the question. Files that share a name share its worth."""
    names = question.names
    files: dict[str, set[int]] = defaultdict(set)
    for file in sorted(set(corpus.names.find(hash_names(names)).document.tolist())):
        for definition in corpus.records[file].definitions:
            if definition.name in names:
                files[definition.name].add(file)
                if definition.member in names:
                    files[definition.member].add(file)
    scores: dict[int, float] = defaultdict(float)
    for name, holders in files.items():
        for file in holders:
            scores[file] += names[name] / len(holders)
    return scores


def citations(paths: Sequence[str], locations: Sequence[Location]) -> list[Citation]:
    """For each location in turn, the files that agree with it over the most parts."""
    # One part alone is just a word, so a match takes at least the last two.
    by_ending: dict[Key, list[tuple[int, Key]]] = {
        pair: [] for location in locations for pair in pairwise(location.parts)
    }
    for file, path in enumerate(paths if locations else ()):
        for key in _spellings(path):
            if (files_ending_so := by_ending.get(key[-2:])) is not None:
                files_ending_so.append((file, key))

    found: list[Citation] = []
    for location in locations:
        matches = list(_matches(location, by_ending))
        longest = max((length for length, _, _ in matches), default=0)
        files = {file: certainty for length, file, certainty in matches if length == longest}
        found += (Citation(file, location.line, certainty / len(files)) for file, certainty in files.items())
    return found


def _matches(
    location: Location, by_ending: dict[Key, list[tuple[int, Key]]]
) -> Iterator[tuple[int, int, float]]:
    # A path names a file by its end, whereas a dotted name may go on to something within the module.
    for end in [len(location.parts)] if location.is_path else range(2, len(location.parts) + 1):
        for file, key in by_ending.get(location.parts[end - 2 : end], ()):
            most = min(end, len(key))
            length = 2
            while length < most and key[-length - 1] == location.parts[end - length - 1]:
                length += 1
            yield length, file, _OTHER_FOLDER_CERTAINTY if location.is_path and length == 2 < most else 1.0


@lru_cache(maxsize=2**16)
def _spellings(path: str) -> tuple[Key, ...]:
    """The parts of the path in full, and as a module."""
    full = tuple(part for part in path.replace(".", "/").split("/") if part)
    module = tuple(posixpath.splitext(path)[0].split("/")) if path.endswith(".go") else module_key(path)
    return full, module
