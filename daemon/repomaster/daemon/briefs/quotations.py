"""Lays quotations out in so many characters. Each is one line, so that none can pass for a heading of ours."""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from repomaster.daemon.briefs.choosing import words_of
from repomaster.shared.messages import well_formed

_GAP = " … "
_SHORTEST = 40
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\s*\n\s*")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Line(NamedTuple):
    """`label` is ours and is never shortened. A quotation's share of the room goes by its weight."""

    label: str
    quotation: str = ""
    weight: float = 1.0
    message: str = ""  # the id of the message, if this is all that it has to say
    is_match: bool = False  # it is there for the prompt's sake


def laid_out(lines: Sequence[Line], chars: int, asked: Set[str] = frozenset()) -> list[str]:
    """A text for each line. A match that has to be shortened keeps the sentences with the `asked` words."""
    labels = [_UNPRINTABLE.sub(" ", well_formed(line.label)) for line in lines]
    whole = [one_line(line.quotation) for line in lines]
    room = chars - sum(len(label) + len(' ""\n') for label in labels)
    weights, texts = sum(line.weight for line in lines), list(labels)
    # The short ones go first, and leave what they do not need to the others.
    for at in sorted(range(len(lines)), key=lambda at: len(whole[at]) / lines[at].weight):
        share = int(room * lines[at].weight / weights)
        wanted = asked if lines[at].is_match else frozenset()
        text = whole[at] if len(whole[at]) <= share else _shortened(lines[at].quotation, share, wanted)
        texts[at] += f' "{text}"' if text else ""
        room, weights = room - len(text), weights - lines[at].weight
    return texts


def one_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", well_formed(text)).split())


def _shortened(text: str, chars: int, asked: Set[str]) -> str:
    """Sentences in their order: those that match best, and then those nearest to either end."""
    if chars < _SHORTEST:
        return _cut(one_line(text), chars, asked)
    sentences = list(filter(None, map(one_line, _SENTENCE_END.split(text))))
    matched = [len(words_of(each) & asked) for each in sentences] if asked else [0] * len(sentences)
    best = max(matched)

    def rank(at: int) -> tuple[bool, int]:
        is_answer = best > 0 and best in matched[max(at - 1, 0) : at + 1]  # an answer follows its question
        return not is_answer, min(at, 2 * (len(sentences) - at) - 1)

    kept: dict[int, str] = {}
    room = chars - len(_GAP)
    for at in sorted(range(len(sentences)), key=rank):
        if room < _SHORTEST and len(sentences[at]) + len(_GAP) > room:
            break
        kept[at] = _cut(sentences[at], room - len(_GAP), asked)
        room -= len(kept[at]) + len(_GAP)
    pieces = (f"{_GAP if at and at - 1 not in kept else ' '}{kept[at]}" for at in sorted(kept))
    return ("".join(pieces) + _GAP * (len(sentences) - 1 not in kept)).strip()


def _cut(sentence: str, chars: int, asked: Set[str]) -> str:
    """The stretch with most of the asked words, or else both ends."""
    if len(sentence) <= chars:
        return sentence
    if (width := chars - 2) <= 0:
        return ""
    starts = range(0, len(sentence), max(width // 3, 1))
    if start := max(starts, key=lambda at: len(words_of(sentence[at : at + width]) & asked)) if asked else 0:
        return f"…{sentence[start : start + width]}…"
    tail = width // 4
    return f"{sentence[: width - tail]}…{sentence[len(sentence) - tail :]}"
