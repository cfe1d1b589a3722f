"""The few lines of a file that answer a question."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from repomaster.daemon.repository.parsing.chunks import Chunk
from repomaster.daemon.repository.parsing.terms import terms
from repomaster.daemon.repository.results import CodeExcerpt
from repomaster.daemon.repository.search.question import HEADLINE

MAX_PASSAGE_CHARS = 1200
_WINDOW_CHARS = 800  # of a chunk that is too long to show whole
_MAX_PASSAGES = 3
_SHORTLIST = 12
_MIN_SHARE_OF_BEST = 0.7  # a weaker passage is not worth a slow model's time

_TYPICAL_CHARS = 800
_HEADER_ONLY_CHARS = 100
_NAME_TERM_WEIGHT = 0.5
_PHRASE_WEIGHT = 0.25
_BETWEEN_DEFINITIONS = 0.8  # imports and the like name things without saying anything about them
_NAMED_BONUS = 0.5
_CITED_BONUS = 1.0


class QuerySignals(NamedTuple):
    weights: Mapping[int, float]
    phrases: frozenset[tuple[int, int]]  # terms that are neighbours in the question
    names: Mapping[str, float]
    lines: Sequence[int]  # of this file that the question cites, the most telling first


def best_excerpts(
    lines: Sequence[str], chunks: Sequence[Chunk], index_scores: Sequence[float], signals: QuerySignals
) -> tuple[CodeExcerpt, ...]:
    """Best first. `index_scores` has the index's score of each chunk, which spares reading most of them."""
    bonuses = [_mention_bonus(chunk, signals) for chunk in chunks]
    # The file may have been cut short since it was indexed.
    present = [at for at, chunk in enumerate(chunks) if chunk.end <= len(lines)]
    shortlist = {*sorted(present, key=lambda at: -index_scores[at])[:_SHORTLIST]}
    shortlist.update(sorted((at for at in present if bonuses[at]), key=lambda at: -bonuses[at])[:_SHORTLIST])
    matches = {at: _match(lines, chunks[at], signals) for at in sorted(shortlist)}
    most = max(matches.values(), default=0) or 1
    scores = {at: match / most + bonuses[at] for at, match in matches.items()}
    best = sorted(scores, key=lambda at: -scores[at])[:_MAX_PASSAGES]
    # A file that matched by its path alone shows its beginning.
    kept = best[:1] + [at for at in best[1:] if scores[at] > _MIN_SHARE_OF_BEST * scores[best[0]]]
    return tuple(_narrow(lines, chunks[at], signals) for at in kept)


def _mention_bonus(chunk: Chunk, signals: QuerySignals) -> float:
    """For a chunk that the question cites by a line number or names by its definition."""
    cited = (1 / place for place, line in enumerate(signals.lines, 1) if chunk.start <= line <= chunk.end)
    score = _CITED_BONUS * next(cited, 0)
    if (owner := chunk.owner) and chunk.start <= owner.start:
        emphasis = signals.names.get(owner.name, 0) + signals.names.get(owner.member, 0)
        # A class that is named is more often the setting of the question than its subject.
        score += (
            _NAMED_BONUS * emphasis / HEADLINE * (1 if owner.end <= chunk.end or owner.is_callable else 0.4)
        )
    return score


def _match(lines: Sequence[str], chunk: Chunk, signals: QuerySignals) -> float:
    weights, owner = signals.weights, chunk.owner
    text = "\n".join(lines[chunk.start - 1 : chunk.end])
    found = list(terms(f"{owner.qualified if owner else ''} {text}"))
    damping = 0.5 + 0.5 * len(text) / _TYPICAL_CHARS
    counts = Counter(filter(weights.__contains__, found))
    score = sum(weights[term] * times / (times + damping) for term, times in counts.items())
    phrases = signals.phrases.intersection(pairwise(found))
    score += _PHRASE_WEIGHT * sum(min(weights[first], weights[second]) for first, second in phrases)
    if owner is None:
        return score * _BETWEEN_DEFINITIONS
    if owner.end > chunk.end and len(text) < _HEADER_ONLY_CHARS:
        return score / 2  # the first line of a class, and little else
    if name := set(terms(owner.name)):
        # Code that is named for a thing answers better than code that mentions it.
        named = name & weights.keys()
        score += _NAME_TERM_WEIGHT * sum(weights[term] for term in named) * math.sqrt(len(named) / len(name))
    return score


def _narrow(lines: Sequence[str], chunk: Chunk, signals: QuerySignals) -> CodeExcerpt:
    own = lines[chunk.start - 1 : chunk.end]
    start, end = 0, len(own)
    if len("\n".join(own)) > MAX_PASSAGE_CHARS:
        cited = next((line - chunk.start for line in signals.lines if chunk.start <= line <= chunk.end), None)
        start, end = _window(own, signals.weights, cited)
    text = _best_part_of_line("\n".join(own[start:end]), signals.weights)
    return CodeExcerpt(
        chunk.start + start, chunk.start + end - 1, text, chunk.owner.qualified if chunk.owner else ""
    )


def _window(lines: Sequence[str], weights: Mapping[int, float], cited: int | None) -> tuple[int, int]:
    """The slice that holds the cited line, or else most of the question, with what matches in its middle."""
    found = [list(filter(weights.__contains__, terms(line))) for line in lines]

    def around(middle: int) -> tuple[int, int]:
        start, end, room = middle, middle + 1, _WINDOW_CHARS - len(lines[middle])
        while True:
            before = (start, end)
            if end < len(lines) and len(lines[end]) < room:
                room -= len(lines[end]) + 1
                end += 1
            if start > 0 and len(lines[start - 1]) < room:
                start -= 1
                room -= len(lines[start]) + 1
            if (start, end) == before:
                return before

    def window_score(middle: int) -> float:
        start, end = around(middle)
        counts = Counter(term for line in found[start:end] for term in line)
        score = sum(weights[term] * times / (times + 0.5) for term, times in counts.items())
        return score + 0.1 * sum(weights[term] for term in set(found[middle]))

    middles = [at for at, line in enumerate(found) if line] or [0]
    start, end = around(max(middles, key=window_score) if cited is None else cited)
    filled = [at for at in range(start, end) if lines[at].strip()] or [start]
    return filled[0], filled[-1] + 1


def _best_part_of_line(text: str, weights: Mapping[int, float]) -> str:
    """Only a single line can still be too long: keep the part of it that matches best."""
    if len(text) <= MAX_PASSAGE_CHARS:
        return text
    start = max(
        range(0, len(text), _WINDOW_CHARS // 2),
        key=lambda at: sum(weights.get(term, 0) for term in set(terms(text[at : at + _WINDOW_CHARS]))),
    )
    end = start + _WINDOW_CHARS
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"
