"""Looking for terms in messages that no index covers. Coarser than the index, but it needs no building."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.entries import Entry, recallable_text
from repomaster.shared.recall.passages import Passage

_TERMS = 12
_BEST = 30
_CHOSEN_CHARS = 150_000
_READ_CHARS = 30_000_000  # about a quarter of a second
_MESSAGE_OVERHEAD = 100
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|es|s|e)$")


def skim_messages(
    messages: Sequence[Message], newest_first: Iterable[int], terms: Iterable[str]
) -> list[int]:
    """The numbers of those that are worth making entries of, which costs far more than reading them."""
    stems, texts = _stems(terms), {}
    room = _READ_CHARS if stems else 0
    for number in newest_first:
        if (room := room - len(text := recallable_text(messages[number])) - _MESSAGE_OVERHEAD) < 0:
            break
        texts[number] = text.lower()
    return sorted(_best_with_neighbours(texts, stems))


def skim_entries(entries: Iterable[Entry], terms: Iterable[str]) -> list[Entry]:
    """Those that hold the rarest of the terms, with their neighbours: few enough to index on the spot."""
    read, chosen, room = list(entries), [], _CHOSEN_CHARS
    for at in _best_with_neighbours({at: entry.text.lower() for at, entry in enumerate(read)}, _stems(terms)):
        if len(read[at].text) <= room:
            chosen.append(at)
            room -= len(read[at].text)
    return [read[at] for at in sorted(chosen)]


def skim_passages(text: str, passages: Sequence[Passage], terms: Sequence[str]) -> dict[Passage, float]:
    """Those that hold a term, scored by the rarity of the terms that they hold."""
    texts = {at: text[passage.start : passage.stop].lower() for at, passage in enumerate(passages)}
    return {passages[at]: score for at, score in _weigh(texts, _stems(terms)).items()}


def _stems(terms: Iterable[str]) -> list[str]:
    return [_ENDING.sub("", term) for term in sorted(dict.fromkeys(terms), key=len, reverse=True)[:_TERMS]]


def _best_with_neighbours(texts: dict[int, str], stems: Sequence[str]) -> list[int]:
    scores = _weigh(texts, stems)
    best = heapq.nlargest(_BEST, scores, key=lambda at: (scores[at], at))
    return [
        at for at in dict.fromkeys([*best, *(at + step for at in best for step in (-1, 1))]) if at in texts
    ]


def _weigh(texts: dict[int, str], stems: Sequence[str]) -> dict[int, float]:
    scores: dict[int, float] = defaultdict(float)
    for stem in stems:
        holders = [key for key, text in texts.items() if stem in text]
        rarity = math.log(1 + len(texts) / max(len(holders), 1))
        for key in holders:
            scores[key] += rarity
    return scores
