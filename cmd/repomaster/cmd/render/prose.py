"""One line of Markdown outside code and tables: a paragraph, heading, list item or quotation."""

import re

from repomaster.cmd.render.inline import is_closed, spans_of
from repomaster.cmd.render.spans import BOLD, CYAN, DIM, MAGENTA, Span, cells, chop, paint, wrap

_CRON = r"(?: +[*\d][*\d/,-]*){4}(?!\S)"  # the other four fields of a schedule
ITEM = rf"(?:[-+]|\*(?!{_CRON})|\d{{1,9}}[.)]) +"
_START = re.compile(
    rf"(?P<quote>(?: {{0,3}}> ?)*)(?P<indent> *)(?:(?P<heading>#{{1,6}} +)|(?P<item>{ITEM}))?"
)
_PIECE = 160  # characters that are parsed again at each redraw, unless markup in them is still open
_LONGEST_PIECE = 800


class Prose:
    """Gives up its first rows while it is still growing, so that a line may be taller than the screen."""

    def __init__(self, source: str, width: int, unicode: bool) -> None:
        start = _START.match(source)
        assert start  # every part of the pattern is optional
        if start.end() > width // 2:
            start = _START.match("")
            assert start
        quote = ("│ " if unicode else "| ") * start["quote"].count(">")
        marker = start["item"] or ""
        if marker and not marker[0].isdigit():
            marker = "• " if unicode else "- "
        self._margin = [(quote, DIM), (start["indent"], ""), (marker, CYAN)]
        self._hanging = [(quote, DIM), (start["indent"] + " " * len(marker), "")]
        self._style = ""
        if start["heading"]:
            self._style = f"{BOLD};{MAGENTA}" if start["heading"].count("#") <= 2 else BOLD
        self._parsed: list[Span] = []  # the start of the row that `_source` continues
        self._source = source[start.end() :]

    def add(self, text: str) -> None:
        self._source += text

    def take_final_rows(self, width: int) -> list[str]:
        """Remove and return the rows that no further text can change."""
        rows: list[str] = []
        source, done = self._source, 0
        while end := _closed_piece(source[done : done + _LONGEST_PIECE]):
            parsed = self._parsed + spans_of(source[done : done + end], self._style)
            *full, self._parsed = wrap(parsed, self._room(width))
            if sum(len(text) for text, _ in self._parsed) > 4 * _LONGEST_PIECE:  # one endless word
                *more, self._parsed = chop(self._parsed, self._room(width))
                full += more
            rows += map(paint, self._indent(full))
            self._margin = self._hanging if rows else self._margin
            done += end
        self._source = source[done:]
        return rows

    def rows(self, width: int, live: bool = False) -> list[str]:
        """The rows that are not final yet. Finished rows leave a long word for the terminal to fold."""
        rows = wrap(self._parsed + spans_of(self._source, self._style), self._room(width))
        while rows[-1] and rows[-1][-1][0].isspace():
            rows[-1].pop()
        rows = self._indent(rows)
        return [paint(part) for row in rows for part in (chop(row, width) if live else [row])]

    def _room(self, width: int) -> int:
        return max(width - sum(cells(text) for text, _ in self._hanging), 2)

    def _indent(self, rows: list[list[Span]]) -> list[list[Span]]:
        return [(self._hanging if n else self._margin) + row for n, row in enumerate(rows)]


def _closed_piece(source: str) -> int:
    """The length of a start that can be parsed apart from the rest, or 0 to wait for more."""
    end = _PIECE
    while end := source.find(" ", end) + 1:
        if is_closed(source[:end]):
            return end
        end += _PIECE // 4
    return (source.rfind(" ") + 1 or len(source)) if len(source) == _LONGEST_PIECE else 0
