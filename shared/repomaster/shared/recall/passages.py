"""Cutting a message into passages, and joining chosen ones into an excerpt."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

PASSAGE_CHARS = 600  # about what the embedding model reads
_WHOLE_CODE = 2.5  # half a function is of little use
GAP = "[…]"

_FENCE = re.compile(r"^[ \t]{0,8}(`{3,12}|~{3,12})([^`\n]{0,60})$", re.MULTILINE)
_BREAKS = ("\n\n", "\n", ". ", "。", "? ", "! ", "，", ", ", " ")


class Passage(NamedTuple):
    """A span of one message. A message's passages follow each other with nothing left out."""

    message: int
    start: int
    stop: int
    opening: str = ""  # the fence to put before it, if it starts inside a code block
    closing: str = ""  # the fence to put after it, if it stops inside one


def split(message: int, text: str, size: int = PASSAGE_CHARS) -> Iterator[Passage]:
    """Passages of up to `size` characters, but for code blocks, which stay whole up to 2.5 times that."""
    if len(text) <= size:
        yield Passage(message, 0, len(text))
        return
    position = 0
    for start, stop, opening, closing in _code_blocks(text):
        before = list(spans(text, position, start, size))
        lead = start
        if before and before[-1][1] - before[-1][0] < size // 3:
            lead = before.pop()[0]  # a short line before code says what the code is
        yield from (Passage(message, *span) for span in before)
        pieces = [(start, stop)] if stop - start <= _WHOLE_CODE * size else spans(text, start, stop, size)
        for first, last in pieces:
            yield Passage(
                message,
                lead if first == start else first,
                last,
                opening if first > start else "",
                closing if last < stop else "",
            )
        position = stop
    yield from (Passage(message, *span) for span in spans(text, position, len(text), size))


def excerpt(text: str, passages: Iterable[Passage]) -> str:
    """The passages in their order, with a mark for what is left out and every code fence paired."""
    runs: list[Passage] = []
    for passage in sorted(passages):
        if runs and runs[-1].stop == passage.start:
            runs[-1] = runs[-1]._replace(stop=passage.stop, closing=passage.closing)
        else:
            runs.append(passage)
    if runs[0].start == 0 and runs[0].stop == len(text):
        return text
    lines = []
    for run in runs:
        body = text[run.start : run.stop].strip("\n")
        lines += [GAP if run.start else "", run.opening, body, run.closing]
    lines.append(GAP if runs[-1].stop < len(text) else "")
    return "\n".join(filter(None, lines))


def excerpt_chars(passage: Passage) -> int:
    """No less than what a passage adds to an excerpt, apart from the excerpt's last gap."""
    fences = sum(len(fence) + 1 for fence in (passage.opening, passage.closing) if fence)
    return passage.stop - passage.start + fences + len(GAP) + 2


def beginning(text: str, chars: int) -> str:
    """The beginning of a text, for room so small that no passage fits."""
    if len(text) <= chars:
        return text
    return text[: chars - len(GAP)] + GAP if chars > 2 * len(GAP) else text[: max(chars, 0)]


def open_fence(text: str) -> str:
    """The fence that would close the code block in which the text stops, if it stops in one."""
    return next((fence for _, stop, _, fence in _code_blocks(text + "\n") if stop > len(text)), "")


def _code_blocks(text: str) -> Iterator[tuple[int, int, str, str]]:
    """The start, stop, opening line and closing fence of each block. An unclosed one runs to the end."""
    opened = None
    for fence in _FENCE.finditer(text):
        if opened is None:
            opened = fence
        elif fence[1].startswith(opened[1]) and not fence[2].strip():
            yield opened.start(), fence.end(), opened[0].strip(), opened[1]
            opened = None
    if opened:
        yield opened.start(), len(text), opened[0].strip(), opened[1]


def spans(text: str, start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    """Pieces that end at the strongest break available, none of them a scrap."""
    shortest = size // 3
    while stop - start > size:
        limit = min(start + size, stop - shortest)
        cuts = (at + len(mark) for mark in _BREAKS if (at := text.rfind(mark, start + shortest, limit)) >= 0)
        cut = next(cuts, limit)
        yield start, cut
        start = cut
    if start < stop:
        yield start, stop
