"""Choosing what goes into a map of a given size."""

import math
from collections.abc import Mapping

import numpy as np

from repomaster.daemon.repository.index.corpus import Corpus, Floats
from repomaster.daemon.repository.index.roles import Role
from repomaster.daemon.repository.parsing.terms import terms
from repomaster.daemon.repository.results import Definition, Outline, render_definition
from repomaster.daemon.repository.search.graph import Graph
from repomaster.daemon.repository.search.ranking import Ranking

_ROLE_PRIORS = {Role.SOURCE: 1.0, Role.TEST: 0.1, Role.DOCUMENT: 0.1, Role.DATA: 0.02, Role.DERIVED: 0.01}
_CENTRALITY_WEIGHT = 0.2
_FOCUS_FILES = 10
_SHORTEST_ENTRY = 20


def overview(corpus: Corpus, graph: Graph, focus: Ranking, budget_chars: int, limit: int) -> list[Outline]:
    """Files by rank, each with its best definitions, such that `render_map` fits the budget."""
    if not corpus.paths:
        return []
    priors = _file_priors(corpus, focus)
    central, flow = graph.rank(priors)
    # Centrality alone favours the small helpers that everything calls, so it is blended with the priors.
    ranks = np.sqrt(central * priors / priors.sum()) + _CENTRALITY_WEIGHT * central * _by_role(corpus)
    most = limit or budget_chars // _SHORTEST_ENTRY + 1
    files = [file for file in np.argsort(-ranks, kind="stable")[:most].tolist() if ranks[file] > 0]

    # A file's nth best definition is worth 1/n of its rank, so the map has both depth and breadth.
    candidates: list[tuple[float, int, tuple[Definition, ...]]] = []
    for file in files:
        entries = _entries(corpus, file, flow, focus.weights) or [()]
        candidates += ((ranks[file] / place, file, entry) for place, entry in enumerate(entries, 1))
    candidates.sort(key=lambda candidate: -candidate[0])

    chosen: dict[int, set[Definition]] = {}
    room = budget_chars + 1  # the last line has no newline
    for _, file, entry in candidates:
        new = set(entry) - chosen.get(file, set())
        cost = sum(len(render_definition(definition)) + 1 for definition in new)
        cost += 0 if file in chosen else len(corpus.paths[file]) + 1
        if cost <= room:
            room -= cost
            chosen.setdefault(file, set()).update(new)
        elif room < budget_chars / 20:
            break  # rather than fill the last gap with whatever is short
    return [
        Outline(
            corpus.paths[file],
            float(ranks[file] / ranks.max()),
            tuple(
                definition for definition in corpus.records[file].definitions if definition in chosen[file]
            ),
        )
        for file in files
        if file in chosen
    ]


def _by_role(corpus: Corpus) -> Floats:
    return np.array([_ROLE_PRIORS[role] for role in Role])[corpus.roles]


def _file_priors(corpus: Corpus, focus: Ranking) -> Floats:
    if not focus.files.any():
        return _by_role(corpus) * (corpus.lengths + 1)
    least = np.sort(focus.files)[-_FOCUS_FILES:][0]
    return np.where(focus.files >= least, focus.files**4, 0)


def _entries(
    corpus: Corpus, file: int, flow: Mapping[tuple[int, str], float], wanted: Mapping[int, float]
) -> list[tuple[Definition, ...]]:
    """The file's definitions, best first, each with the one around it so that it reads in context."""
    definitions = corpus.records[file].definitions
    owners: dict[str, Definition] = {}
    local: set[Definition] = set()
    most = max((flow.get((file, definition.name), 0) for definition in definitions), default=0) or 1
    most_wanted = max(wanted.values(), default=1)
    scored: list[tuple[float, tuple[Definition, ...]]] = []
    for definition in definitions:
        owner = owners.get(definition.scope)
        owners[definition.qualified] = definition
        if owner and (
            owner.is_callable or owner in local or (owner.kind, definition.kind) == ("impl", "type")
        ):
            local.add(definition)
        if definition.kind in ("impl", "module") or definition in local:
            continue
        # Size stands in for the uses that the graph cannot see: a library's callers are elsewhere.
        score = math.sqrt(flow.get((file, definition.name), 0) / most)
        score += 0.1 * math.log(definition.end - definition.start + 1)
        if definition.name.startswith("_") or definition.kind == "variable":
            score /= 3
        if wanted:
            score += sum(wanted.get(term, 0) for term in set(terms(definition.name))) / most_wanted
        scored.append((score, (owner, definition) if owner else (definition,)))
    return [entry for _, entry in sorted(scored, key=lambda pair: -pair[0])]
