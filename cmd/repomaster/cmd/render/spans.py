"""Styled text, and fitting it into rows."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

Span = tuple[str, str]  # text, and its SGR parameters joined by ";"

BOLD, DIM, ITALIC, UNDERLINE, REVERSE, STRIKE = "1", "2", "3", "4", "7", "9"
# The terminal's own palette, which its user has matched to a light or dark background.
RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = _COLOURS = ("31", "32", "33", "34", "35", "36")


def has_colour() -> bool:
    return not os.environ.get("NO_COLOR")


def paint(spans: Iterable[Span]) -> str:
    unwanted = ("",) if has_colour() else ("", *_COLOURS)

    def codes(span: Span) -> str:
        return ";".join(code for code in span[1].split(";") if code not in unwanted)

    parts = []
    for style, run in itertools.groupby((span for span in spans if span[0]), codes):
        text = "".join(text for text, _ in run)
        parts.append(f"\x1b[{style}m{text}\x1b[0m" if style else text)
    return "".join(parts)


def unpaint(row: str) -> list[Span]:
    """The spans of a painted row."""
    first, *pieces = re.split(r"\x1b\[([0-9;]*)m", row)
    spans, style = [(first, "")], ""
    for codes, text in zip(pieces[::2], pieces[1::2], strict=True):
        style = "" if codes in ("", "0") else f"{style};{codes}"
        spans.append((text, style))
    return spans


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def chop(spans: Iterable[Span], width: int) -> list[list[Span]]:
    """Rows of at most `width` cells, broken anywhere."""
    rows: list[list[Span]] = [[]]
    used = 0
    for text, style in spans:
        for piece in _characters(text):
            size = cells(piece)
            if used and used + size > width:
                rows.append([])
                used = 0
            rows[-1].append((piece, style))
            used += size
    return rows


def _characters(text: str) -> Iterable[str]:
    if text.isascii():
        return text
    from rich.cells import split_graphemes

    return (text[start:end] for start, end, _ in split_graphemes(text)[0])


def fit_to_width(text: str, width: int) -> str:
    """The start of a text, on one row."""
    return "".join(piece for piece, _ in fit_spans([(" ".join(text.split()), "")], width))


def fit_spans(spans: Sequence[Span], width: int) -> list[Span]:
    """The start of a row."""
    if sum(cells(text) for text, _ in spans) <= width:
        return list(spans)
    start = chop(((text[: 4 * width], style) for text, style in spans), width - 3)[0]
    return [*start, ("...", start[-1][1])] if width > 3 else [("." * width, "")]


def fold(spans: Iterable[Span], width: int) -> list[list[Span]]:
    """As `wrap`, but a word that is longer than a row is broken."""
    return [part for row in wrap(spans, width) for part in chop(row, width)]


def wrap(spans: Iterable[Span], width: int) -> list[list[Span]]:
    """Rows of at most `width` cells, broken between words.

    A word that is longer than a row, such as an address, gets a row of its own and stays whole.
    """
    rows: list[list[Span]] = [[]]
    used = 0
    for gap, word in _words(spans):
        space, size = (sum(cells(text) for text, _ in part) for part in (gap, word))
        if word and used and used + space + size > width:
            rows.append([])
            used = 0
        elif used + space + size <= width or not word:  # trailing spaces part this text from what follows
            rows[-1] += gap
            used += space
        rows[-1] += word
        used += size
    return rows


# Chinese and Japanese have no spaces: a row may end before any ideograph or kana.
_WIDE = "\u3040-\u30ff\u3400-\u9fff"
_PIECE = f"( +)|([{_WIDE}])|[^ {_WIDE}]+"  # takes 3 ms to compile, which ASCII text is spared


def _words(spans: Iterable[Span]) -> Iterator[tuple[list[Span], list[Span]]]:
    """Each word with the spaces before it. A word may change its style midway."""
    gap: list[Span] = []
    word: list[Span] = []
    for text, style in spans:
        for piece in re.finditer("( +)|[^ ]+" if text.isascii() else _PIECE, text):
            if word and piece.lastindex:
                yield gap, word
                gap, word = [], []
            (gap if piece[1] else word).append((piece[0], style))
    yield gap, word
