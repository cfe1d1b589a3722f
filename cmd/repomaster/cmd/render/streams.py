"""Writing to stdout and stderr, whatever they are connected to."""

import json
import os
import sys
from typing import TextIO

from repomaster.cmd.render.safety import safe


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def can_draw(stream: TextIO | None) -> bool:
    """Whether the stream understands cursor movement and styles."""
    return is_terminal(stream) and os.environ.get("TERM") not in ("dumb", "unknown")


def write(stream: TextIO | None, text: str) -> None:
    """Write and flush. A terminal gets its own encoding; a pipe gets UTF-8, in which nothing is lost."""
    if stream is None or not text:
        return
    if not hasattr(stream, "buffer"):
        stream.write(text)
        return
    data = memoryview(text.encode(stream.encoding if stream.isatty() else "utf-8", "replace"))
    try:
        stream.flush()
        while data:  # under PYTHONUNBUFFERED the buffer is a raw file, which may take only a part
            data = data[stream.buffer.write(data) :]
        stream.buffer.flush()
    except BrokenPipeError:
        if stream is not sys.stderr:  # that nobody reads the warnings is no reason to give up the answer
            raise


def echo(text: str = "", err: bool = False) -> None:
    """Print a line: exactly into a pipe, and without control characters on a terminal."""
    stream = sys.stderr if err else sys.stdout
    write(stream, (safe(text) if is_terminal(stream) else text) + "\n")


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    # Lone surrogates and C1 controls survive a pipe and a terminal only as escapes.
    echo(text if text.replace("\n", "").isprintable() else json.dumps(value, indent=2))


class PlainAnswer:
    """The answer as the model wrote it, for a pipe, a file or a dumb terminal."""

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
