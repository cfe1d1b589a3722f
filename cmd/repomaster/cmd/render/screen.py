"""A terminal as finished rows that scroll away, above a few live rows that are redrawn in place."""

import os
from typing import TextIO

from repomaster.cmd.render.streams import write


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

    def draw(self, finished: list[str], live: list[str]) -> None:
        """Add rows for good, of any length, and replace the live ones, each of which must fit the width.

        It is one write that touches only what changed and never blanks a row first, so nothing flickers.
        """
        live = live[-self.size()[1] :]
        old, new = self._live, finished + (live or [""])
        if not finished and live == old:
            return
        old = old or [""]
        same = 0
        while same < min(len(old), len(new)) - 1 and old[same] == new[same]:
            same += 1
        if same == len(old) - 1 and new[same].startswith(old[same]):
            output = "\n".join(new[same:])[len(old[same]) :]
        else:
            up = len(old) - 1 - same
            output = f"\x1b[{up}A\r" if up else "\r"
            output += "\n".join(_over(row, n < len(old)) for n, row in enumerate(new[same:], same))
            output += "\x1b[J" if len(new) < len(old) else ""
        self._live = live
        write(self._stream, output)


def _over(row: str, covers_text: bool) -> str:
    if not covers_text:
        return row
    # A tab skips over what is beneath it.
    return f"\x1b[K{row}" if "\t" in row else f"{row}\x1b[K"
