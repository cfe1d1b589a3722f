"""One state of a tree's index, joined to the files on disk."""

import os
import re
from functools import cached_property

import numpy as np

from repomaster.daemon.repository.index.corpus import Corpus
from repomaster.daemon.repository.parsing.chunks import with_preamble
from repomaster.daemon.repository.parsing.languages import language_of
from repomaster.daemon.repository.parsing.record import TERM
from repomaster.daemon.repository.parsing.syntax import lines_naming
from repomaster.daemon.repository.parsing.terms import terms
from repomaster.daemon.repository.results import CodeExcerpt, CodeHit, Definition, Outline
from repomaster.daemon.repository.search.excerpts import QuerySignals, best_excerpts
from repomaster.daemon.repository.search.graph import Graph
from repomaster.daemon.repository.search.modules import module_key
from repomaster.daemon.repository.search.overview import overview
from repomaster.daemon.repository.search.question import parse_question
from repomaster.daemon.repository.search.ranking import rank
from repomaster.daemon.repository.search.spelling import respelled
from repomaster.daemon.repository.search.strength import match_strength
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.tree.text import read_text, split_lines

_MAX_SYMBOLS = 20
_MAX_LINE_CHARS = 200
_QUALIFIER = re.compile(r"::|->|\.|(?<=\w)#")


class IndexSnapshot:
    def __init__(self, root: str, corpus: Corpus) -> None:
        self.root = root
        self.corpus = corpus

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.corpus)

    def search(self, query: str, limit: int) -> list[CodeHit]:
        corpus = self.corpus
        question = parse_question(respelled(corpus, query))
        ranking = rank(corpus, question)
        scores = ranking.files
        hits: list[CodeHit] = []
        for file in np.argsort(-scores, kind="stable").tolist():
            if len(hits) == limit or not scores[file]:
                break
            chunks = corpus.records[file].chunks()
            index_scores = ranking.chunks[corpus.first_chunk[file] :][: len(chunks)].tolist()
            cited = [each.line for each in ranking.citations if each.file == file and each.line]
            signals = QuerySignals(ranking.weights, question.phrases, question.names, cited)
            passages = best_excerpts(self._lines(file), chunks, index_scores, signals)
            if passages:  # none if the file is empty, or has just gone
                hits.append(CodeHit(corpus.paths[file], round(float(scores[file]), 4), passages))
        return hits

    def match_strength(self, query: str) -> float:
        return match_strength(self.corpus, respelled(self.corpus, query))

    def map(self, budget_chars: int, focus: str, limit: int) -> list[Outline]:
        return overview(
            self.corpus, self._graph, rank(self.corpus, parse_question(focus)), budget_chars, limit
        )

    def outline(self, path: str) -> Outline:
        file = self._locate(path)
        return Outline(self.corpus.paths[file], 0.0, self.corpus.records[file].definitions)

    def symbol(self, name: str, path: str) -> list[tuple[str, CodeExcerpt]]:
        corpus = self.corpus
        parts = _parts(name)
        found = [
            (file, definition)
            for file in ([self._locate(path)] if path else range(len(corpus.paths)))
            for definition in corpus.records[file].definitions
            if definition.name == parts[-1] and _is_within(parts[:-1], corpus.paths[file], definition)
        ]

        def likelihood(match: tuple[int, Definition]) -> tuple[int, ...]:
            file, definition = match
            is_secondary = definition.kind in ("declaration", "impl", "constructor")
            depth = definition.qualified.count(".")
            return (corpus.roles[file], is_secondary, depth, definition.start - definition.end)

        passages = []
        for file, definition in sorted(found, key=likelihood)[:_MAX_SYMBOLS]:
            lines = self._lines(file)
            if definition.end <= len(lines):
                start = with_preamble(lines, definition.start)
                text = "\n".join(lines[start - 1 : definition.end])
                passages.append(
                    (corpus.paths[file], CodeExcerpt(start, definition.end, text, definition.qualified))
                )
        return passages

    def references(self, name: str, limit: int) -> list[tuple[str, int, str]]:
        corpus = self.corpus
        *scope, word = _parts(name)
        likely = self._holding(" ".join(scope))

        def order(file: int) -> tuple[int, ...]:
            # Types are not inferred, so for `Class.method` the files that name the class come first.
            return (language_of(corpus.paths[file]) is None, corpus.roles[file], file not in likely, file)

        found: list[tuple[str, int, str]] = []
        for file in sorted(self._holding(word), key=order):
            path = corpus.paths[file]
            text = read_text(self.root, path) or ""
            lines = split_lines(text)
            for line in lines_naming(path, text, word):
                found.append((path, line, _around(lines[line - 1].strip(), word)))
            if len(found) >= limit:
                break
        return found[:limit]

    def _holding(self, text: str) -> set[int]:
        """The files that have every term of `text`; all of them, if it has no terms."""
        corpus = self.corpus
        wanted = np.array(sorted(set(terms(text))), TERM)
        if not len(wanted):
            return set(range(len(corpus.paths)))
        matches = corpus.by_file(corpus.chunks.find(wanted), len(wanted))
        return set(np.flatnonzero(np.bincount(matches.document) == len(wanted)).tolist())

    def _lines(self, file: int) -> list[str]:
        return split_lines(read_text(self.root, self.corpus.paths[file]) or "")

    def _locate(self, path: str) -> int:
        try:
            real = os.path.realpath(os.path.join(self.root, path))
            return self.corpus.numbers[os.path.relpath(real, self.root)]
        except (KeyError, ValueError):
            raise RepoMasterError(
                f"{path!r} is not an indexed file of this repository. Ignored, hidden, binary and huge files "
                "are left out; for any other, search to get its path."
            ) from None


def _parts(name: str) -> list[str]:
    """["Parser", "parse"] for `Parser.parse`, `Parser::parse()` and the like."""
    plain = name.encode(errors="replace").decode().strip(" \t\n`").removesuffix("()")
    parts = [part for part in _QUALIFIER.split(plain) if part]
    if not parts:
        raise RepoMasterError(f"{name!r} is not a name; give one such as `parse` or `Parser.parse`.")
    return parts


def _is_within(qualifiers: list[str], path: str, definition: Definition) -> bool:
    """Whether the qualifiers are among the definition's folders, module and scopes, in order."""
    around = iter((*module_key(path), *definition.scope.split(".")))
    return all(qualifier in around for qualifier in qualifiers)


def _around(line: str, word: str) -> str:
    if len(line) <= _MAX_LINE_CHARS:
        return line
    start = max(line.find(word) - _MAX_LINE_CHARS // 2, 0)
    return line[start : start + _MAX_LINE_CHARS]
