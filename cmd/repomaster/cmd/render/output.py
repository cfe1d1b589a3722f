"""A running command's output: its start as it comes, and of a long one the last lines at its end."""

import re
from collections import deque

from repomaster.cmd.render.safety import SafeStream

HEAD_LINES, TAIL_LINES = 200, 20
MAX_LINE_CHARS = 1000
_INDENT = "    "  # keeps a line of output from passing for one of ours, or for the command


class CommandOutput:
    def __init__(self) -> None:
        self._filter = SafeStream()
        self._after_return = False
        self._line = ""  # the unfinished one
        self._finished = 0
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)

    @property
    def mid_line(self) -> bool:
        """Whether the text returned so far lacks its newline."""
        return bool(self._line) and self._finished < HEAD_LINES

    @property
    def latest(self) -> str:
        """The newest line of those that are held back."""
        return self._tail[-1] if self._tail else ""

    def feed(self, chunk: str) -> str:
        """The text to write now."""
        rest = chunk.removeprefix("\n") if self._after_return else chunk
        self._after_return = chunk.endswith("\r")
        # A progress bar returns to the start of its line, where it could write over the indent.
        return self._add(self._filter.feed(re.sub(r"\r+\n?", "\n", rest)))

    def finish(self) -> str:
        """The rest of the text to write."""
        text = self._add(self._filter.flush())
        if self._line:
            text += self._add("\n")
        if omitted := max(self._finished - HEAD_LINES - TAIL_LINES, 0):
            text += f"{_INDENT}[{omitted:,} more line{'s' * (omitted > 1)}]\n"
        return text + "".join(f"{_INDENT}{line}\n" for line in self._tail)

    def _add(self, text: str) -> str:
        shown = []
        for number, piece in enumerate(text.split("\n")):
            if number:
                if self._finished < HEAD_LINES:
                    shown.append("\n")
                else:
                    self._tail.append(self._line)
                self._line, self._finished = "", self._finished + 1
            room = MAX_LINE_CHARS - len(self._line)
            if room < 0 or not piece:
                continue
            kept = piece if len(piece) <= room else f"{piece[:room]}..."
            if self._finished < HEAD_LINES:
                shown.append(kept if self._line else _INDENT + kept)
            self._line += kept
        return "".join(shown)
