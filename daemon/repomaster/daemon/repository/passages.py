"""The few lines of a file that answer a question."""

from collections import Counter
from collections.abc import Mapping, Sequence

from repomaster.daemon.repository.chunks import Chunk, cut
from repomaster.daemon.repository.results import Definition, Passage
from repomaster.daemon.repository.terms import terms

MAX_PASSAGE_CHARS = 1000
_MAX_PASSAGES = 3
_RUNNER_UP = 0.6  # of the best score; a weaker passage is not worth a slow model's time
_NAME = 0.6
_TYPICAL_CHARS = 600


def best_passages(
    lines: Sequence[str], definitions: Sequence[Definition], weights: Mapping[int, float]
) -> tuple[Passage, ...]:
    """Best first. A file that matched by its path alone shows its beginning."""
    chunks = cut(lines, definitions)
    scored = sorted(((_score(lines, chunk, weights), chunk) for chunk in chunks), key=lambda pair: -pair[0])
    kept = scored[:1] + [pair for pair in scored[1:_MAX_PASSAGES] if pair[0] > _RUNNER_UP * scored[0][0]]
    return tuple(_narrow(lines, chunk, weights) for _, chunk in kept)


def _score(lines: Sequence[str], chunk: Chunk, weights: Mapping[int, float]) -> float:
    text = "\n".join(lines[chunk.start - 1 : chunk.end])
    owner = chunk.owner.qualified if chunk.owner else ""
    counts = Counter(filter(weights.__contains__, terms(f"{owner} {text}")))
    damping = 0.6 + 0.6 * len(text) / _TYPICAL_CHARS
    score = sum(weights[term] * count / (count + damping) for term, count in counts.items())
    if chunk.owner and (name := set(terms(chunk.owner.name))):
        # Code that is named for a thing answers better than code that mentions it.
        named = name & weights.keys()
        score += _NAME * sum(weights[term] for term in named) * len(named) / len(name)
    return score


def _narrow(lines: Sequence[str], chunk: Chunk, weights: Mapping[int, float]) -> Passage:
    """The chunk if it is short, or else the stretch of it that holds most of the question."""
    own = lines[chunk.start - 1 : chunk.end]
    found = [list(filter(weights.__contains__, terms(line))) for line in own]
    best = (-1.0, 0, 1)
    for start in range(len(own)):
        if start and not found[start] and not (start + 1 < len(own) and found[start + 1]):
            continue
        end, size = start + 1, len(own[start])
        while end < len(own) and (size := size + len(own[end]) + 1) <= MAX_PASSAGE_CHARS:
            end += 1
        counts = Counter(term for line in found[start:end] for term in line)
        score = sum(weights[term] * count / (count + 0.5) for term, count in counts.items())
        if start == 0:
            score *= 1.15  # the head says what the rest is
        if score > best[0]:
            best = (score, start, end)
    _, start, end = best
    while not own[start].strip() and start < end - 1:
        start += 1
    while not own[end - 1].strip() and start < end - 1:
        end -= 1
    text = "\n".join(own[start:end])
    return Passage(chunk.start + start, chunk.start + end - 1, _clip(text, weights))


def _clip(text: str, weights: Mapping[int, float]) -> str:
    """Only a single line can still be too long: keep the part of it that matches best."""
    if len(text) <= MAX_PASSAGE_CHARS:
        return text
    width = MAX_PASSAGE_CHARS - 2
    start = max(
        range(0, len(text), width // 2),
        key=lambda at: sum(weights.get(term, 0) for term in set(terms(text[at : at + width]))),
    )
    return f"{'…' if start else ''}{text[start : start + width]}{'…' if start + width < len(text) else ''}"
