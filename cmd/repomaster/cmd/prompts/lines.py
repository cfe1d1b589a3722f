"""Replies from a pipe, a file or a dumb terminal: one on each line."""

import sys
from typing import TYPE_CHECKING

from repomaster.cmd.attachments.parts import decode, not_utf8_warning
from repomaster.cmd.render import echo, safe
from repomaster.cmd.render.streams import is_terminal, write
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    from repomaster.cmd.prompts.keyboard import Keyboard


class Lines:
    def __init__(self, keyboard: "Keyboard | None") -> None:
        self.keyboard = keyboard
        self._warned = False

    def read(self, prompt: str, kind: str) -> str:
        line, draft = b"", ""
        if self.keyboard and kind == "message":
            if queued := self.keyboard.take_line():
                echo(prompt + queued, err=True)
                return queued
            draft = self.keyboard.take_draft()
        try:
            write(sys.stderr, prompt + safe(draft))
            line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES + 1) if sys.stdin else b""
        finally:
            if not (is_terminal(sys.stdin) and line.endswith(b"\n")):  # no Enter was echoed
                write(sys.stderr, "\n")
        if not line:
            raise EOFError
        if len(line) > MAX_MESSAGE_BYTES:
            raise UsageError(f"A line of standard input is larger than {MAX_MESSAGE_BYTES >> 20} MiB.")
        if (decoded := decode(line)) is None:
            raise UsageError("Standard input is binary, or text in another encoding; chat reads UTF-8 lines.")
        if decoded.replaced and not self._warned:
            echo(not_utf8_warning("Standard input"), err=True)
            self._warned = True
        return (draft + decoded.text).strip()

    def remember(self, message: str) -> None:
        """These lines have no Up key, and a script's should not crowd out those that were typed."""

    def close(self) -> None:
        """Nothing was changed."""
