"""A terminal as finished rows that scroll away, above a few live rows that are redrawn in place."""

import os
import re
from typing import TextIO

from repomaster.cmd.render.spans import cells
from repomaster.cmd.render.streams import write

_UP, _ERASE = "\x1b[A", "\x1b[K"


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._live: list[str] = []  # the cursor rests at the end of the last one
        self.unicode = stream.encoding.lower().startswith("utf")

    def size(self) -> tuple[int, int]:
        """The columns and rows that live text may take.

        The last column stays free, because terminals differ on where the cursor is after it. Live rows
        must all stay on the screen: one that has scrolled off cannot be erased, and would appear twice.
        """
        try:
            columns, rows = os.get_terminal_size(self._stream.fileno())
        except OSError:
            columns = rows = 0
        return max((columns or 80) - 1, 8), max((rows or 24) - 1, 1)

    def start_afresh(self) -> None:
        """Something else has printed, so the live rows are no longer above the cursor."""
        self._live = []

    def draw(self, finished: list[str], live: list[str]) -> None:
        """Add rows for good, of any length, and replace the live ones, each of which must fit the width.

        It is one write that touches only the rows that changed, so nothing flickers.
        """
        width, height = self.size()
        live = live[-height:]
        if not finished and live == self._live:
            return
        old, new = self._live or [""], finished + (live or [""])
        last, same = len(old) - 1, 0
        while same < min(last, len(new) - 1) and old[same] == new[same]:
            same += 1
        if same == last and new[same].startswith(old[same]):
            output = "\n".join(new[same:])[len(old[same]) :]
        else:
            covered = same
            while covered < min(len(old), len(new)) and _covers(new[covered], width):
                covered += 1
            # Row by row, because tmux answers "erase below" at the top by copying the screen to its history.
            erased = (_ERASE if n >= covered else "" for n in range(last, same - 1, -1))
            output = "\r" + _UP.join(erased)
            output += "\n".join(
                row + (_ERASE if n < covered else "") for n, row in enumerate(new[same:], same)
            )
        self._live = live
        write(self._stream, output)


def _covers(row: str, width: int) -> bool:
    """Whether a row can be written over an old one. A tab skips what is beneath it, and a long row folds."""
    return "\t" not in row and cells(re.sub(r"\x1b\[[0-9;]*m", "", row)) <= width
