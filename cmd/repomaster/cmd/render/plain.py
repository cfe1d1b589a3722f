"""The answer as the model wrote it, for a pipe, a file or a dumb terminal."""

from typing import TextIO

from repomaster.cmd.render.streams import write


class PlainAnswer:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._blank_lines = ""  # held until more text follows, so that the output ends in one newline
        self.mid_line = False

    def feed(self, chunk: str) -> None:
        body = chunk.rstrip("\n")
        newlines = chunk[len(body) :]
        if body:
            body, self._blank_lines, self.mid_line = self._blank_lines + body, "", True
        if newlines and self.mid_line:
            body, newlines, self.mid_line = body + "\n", newlines[1:], False
        self._blank_lines += newlines
        write(self._stream, body)

    def end_line(self) -> None:
        if self.mid_line:
            self.feed("\n")
