"""Matching the names and places in a question to a repository's definitions and files."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from repomaster.daemon.repository.corpus import Corpus
from repomaster.daemon.repository.modules import Key, module_key
from repomaster.daemon.repository.question import Place, Question

_ELSEWHERE = 0.3  # the same file name in another folder is usually another project's file


class Citation(NamedTuple):
    file: int
    line: int
    certainty: float


def definers(corpus: Corpus, question: Question) -> dict[int, float]:
    """A score for each file that defines a name in the question. Files that share a name share its worth."""
    names = question.names
    files: dict[str, set[int]] = defaultdict(set)
    for file, record in enumerate(corpus.records):
        for definition in record.definitions:
            if definition.name in names:
                files[definition.name].add(file)
                if definition.member in names:
                    files[definition.member].add(file)
    scores: dict[int, float] = defaultdict(float)
    for name, holders in files.items():
        for file in holders:
            scores[file] += names[name] / len(holders)
    return scores


def citations(paths: Sequence[str], places: Sequence[Place]) -> list[Citation]:
    """For each place in turn, the files that agree with it over the most parts."""
    mentioned = {part for place in places for part in place.parts}
    by_last_part: dict[str, list[tuple[int, Key]]] = defaultdict(list)
    for file, path in enumerate(paths if places else ()):
        for key in _spellings(path):
            if key[-1] in mentioned:
                by_last_part[key[-1]].append((file, key))

    found: list[Citation] = []
    for place in places:
        matches = list(_matches(place, by_last_part))
        longest = max((length for length, _, _ in matches), default=0)
        files = {file: certainty for length, file, certainty in matches if length == longest}
        found += (Citation(file, place.line, certainty / len(files)) for file, certainty in files.items())
    return found


def _matches(
    place: Place, by_last_part: dict[str, list[tuple[int, Key]]]
) -> Iterator[tuple[int, int, float]]:
    # A path names a file by its end, whereas a dotted name may go on to something within the module.
    for end in [len(place.parts)] if place.is_path else range(2, len(place.parts) + 1):
        for file, key in by_last_part.get(place.parts[end - 1], ()):
            most = min(end, len(key))
            length = 1
            while length < most and key[-length - 1] == place.parts[end - length - 1]:
                length += 1
            if length > 1:
                yield length, file, _ELSEWHERE if place.is_path and length == 2 < most else 1.0


@lru_cache(maxsize=2**16)
def _spellings(path: str) -> tuple[Key, ...]:
    """The parts of the path in full, and as a module."""
    full = tuple(part for part in path.replace(".", "/").split("/") if part)
    module = tuple(posixpath.splitext(path)[0].split("/")) if path.endswith(".go") else module_key(path)
    return tuple(key for key in (full, module) if key)
