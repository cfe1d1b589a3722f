"""Replies from a pipe, a file or a dumb terminal: one on each line."""

import sys

from repomaster.cmd.render.streams import is_terminal, write
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import MAX_MESSAGE_BYTES


class Lines:
    def read(self, prompt: str, kind: str) -> str:
        line = b""
        try:
            write(sys.stderr, prompt)
            line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES + 1) if sys.stdin else b""
        finally:
            if not (is_terminal(sys.stdin) and line.endswith(b"\n")):  # no Enter was echoed
                write(sys.stderr, "\n")
        if not line:
            raise EOFError
        if b"\0" in line:
            raise UsageError("Standard input is binary, or text in another encoding; chat reads UTF-8 lines.")
        if len(line) > MAX_MESSAGE_BYTES:
            raise UsageError(f"A line of standard input is larger than {MAX_MESSAGE_BYTES >> 20} MiB.")
        return line.decode("utf-8-sig", "replace").strip()

    def remember(self, message: str) -> None:
        """These lines have no Up key, and a script's should not crowd out those that were typed."""

    def close(self) -> None:
        """Nothing was changed."""
