"""The reference graph: which file relies on which definitions, and PageRank over it."""

import math
import posixpath
from collections import defaultdict

import numpy as np

from repomaster.daemon.repository.index.corpus import Corpus, Floats, totals
from repomaster.daemon.repository.index.roles import Role
from repomaster.daemon.repository.parsing.languages import language_of
from repomaster.daemon.repository.search.modules import Modules

_DAMPING = 0.6  # lower than the web's 0.85, at which rank drains into the helpers that everything calls
_ROUNDS = 25
_MAX_DEFINERS = 5  # a name such as `get`, defined all over, says nothing unless an import backs it
_UNIMPORTED_WEIGHT = 0.3
_UNIMPORTED_MEMBER_WEIGHT = 0.03  # `.append()` is more often a list's than the one class that defines it here
_SAME_FILE_WEIGHT = 0.1


class Graph:
    """An edge runs from a file to a name in the file that defines it, or to an imported file as a whole."""

    def __init__(self, corpus: Corpus) -> None:
        self._count = len(corpus.paths)
        modules = Modules(corpus.paths)
        definers = _definers(corpus)
        folders = [posixpath.dirname(path) for path in corpus.paths]
        self._symbols: dict[tuple[int, str], int] = {}
        sources, symbols, weights = [], [], []

        def link(source: int, target: int, name: str, weight: float) -> None:
            sources.append(source)
            symbols.append(self._symbols.setdefault((target, name), len(self._symbols)))
            weights.append(weight)

        for source, (path, record) in enumerate(zip(corpus.paths, corpus.records, strict=True)):
            if (language := language_of(path)) is None:
                continue
            imported: set[int] = set()
            for module in record.imports:
                files = modules.resolve(language.family, path, module)
                imported.update(files)
                for target in files:
                    link(source, target, "", 1 / len(files))
            for name, count in record.uses.items():
                if (candidates := definers.get((language.family, name))) is None:
                    continue
                weight = math.sqrt(count)
                if source in candidates:
                    link(source, source, name, _SAME_FILE_WEIGHT * weight)
                elif known := candidates.keys() & imported:
                    for target in sorted(known):
                        link(source, target, name, weight / len(known))
                elif len(candidates) <= _MAX_DEFINERS:
                    for target, guess in candidates.items():
                        # Within a Go or Java package, nothing is imported.
                        in_package = language.family in ("go", "java") and folders[target] == folders[source]
                        if in_package or corpus.roles[target] == Role.SOURCE:
                            link(
                                source, target, name, weight * (1 if in_package else guess) / len(candidates)
                            )

        self._source = np.array(sources, np.int64)
        self._symbol = np.array(symbols, np.int64)
        self._target = np.array([target for target, _ in self._symbols], np.int64)[self._symbol]
        # The added 1 keeps a file whose only edge is a guess from handing all of its rank to it.
        self._share = (
            np.array(weights) / (totals(self._source, np.array(weights), self._count) + 1)[self._source]
        )

    def rank(self, priors: Floats) -> tuple[Floats, dict[tuple[int, str], float]]:
        """Each file's rank, and what flows to each (file, name), with `priors` as the personalisation vector."""
        start = priors / priors.sum()
        ranks = start
        for _ in range(_ROUNDS):
            passed = _DAMPING * totals(self._target, ranks[self._source] * self._share, self._count)
            ranks = passed + (1 - passed.sum()) * start
        flow = totals(self._symbol, ranks[self._source] * self._share, len(self._symbols))
        return ranks, dict(zip(self._symbols, flow.tolist(), strict=True))


def _definers(corpus: Corpus) -> dict[tuple[str, str], dict[int, float]]:
    """For each name, the files that define it, and how far to trust a use that no import backs."""
    definers: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for number, (path, record) in enumerate(zip(corpus.paths, corpus.records, strict=True)):
        if language := language_of(path):
            for definition in record.definitions:
                if definition.kind != "impl":
                    is_plain_word = definition.name.isalpha() and definition.name.islower()
                    guess = (
                        _UNIMPORTED_MEMBER_WEIGHT
                        if definition.kind == "method" or is_plain_word
                        else _UNIMPORTED_WEIGHT
                    )
                    definers[language.family, definition.name].setdefault(number, guess)
    return definers
