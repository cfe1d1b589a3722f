"""Looking for terms in messages that no index covers. Coarser than the index, but it needs no building."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.index import Scores
from repomaster.shared.recall.passages import split

_TERMS = 12
_MESSAGES = 100
_MAX_CHARS = 30_000_000  # about a third of a second
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|es|s|e)$")


def skim(messages: Sequence[Message], numbers: range, terms: Sequence[str]) -> Scores:
    """Passages of those messages, scored by the rarity of the terms that they contain."""
    stems = [_stem(term) for term in sorted(dict.fromkeys(terms), key=len, reverse=True)[:_TERMS]]
    texts: dict[int, str] = {}
    room = _MAX_CHARS if stems else 0
    for number in reversed(numbers):
        if room <= 0:
            break
        texts[number] = messages[number]["content"].lower()
        room -= len(texts[number])
    found = _weigh(texts, stems)
    passages = {
        passage: messages[number]["content"][passage.start : passage.stop].lower()
        for number in heapq.nlargest(_MESSAGES, found, key=found.__getitem__)
        for passage in split(number, messages[number]["content"])
    }
    ordered = list(passages)
    return {ordered[at]: score for at, score in _weigh(dict(enumerate(passages.values())), stems).items()}


def coverage(text: str, terms: Sequence[str]) -> float:
    """The share of the terms that a text contains."""
    lowered = text.lower()
    return sum(_stem(term) in lowered for term in terms) / max(len(terms), 1)


def _stem(term: str) -> str:
    return _ENDING.sub("", term)


def _weigh(texts: dict[int, str], stems: Sequence[str]) -> dict[int, float]:
    scores: dict[int, float] = defaultdict(float)
    for stem in stems:
        holders = [key for key, text in texts.items() if stem in text]
        rarity = math.log(1 + len(texts) / max(len(holders), 1))
        for key in holders:
            scores[key] += rarity
    return scores
