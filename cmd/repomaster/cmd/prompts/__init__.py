"""Reading what the user says in a chat."""

import sys
from typing import Literal, Protocol

from repomaster.cmd.prompts.lines import Lines
from repomaster.cmd.render.streams import can_draw, is_terminal
from repomaster.shared.paths import Paths

Kind = Literal["message", "path", "choice"]


class Prompter(Protocol):
    def read(self, prompt: str, kind: Kind) -> str:
        """The reply, stripped. Raises EOFError at the end of input, and KeyboardInterrupt on Ctrl-C."""

    def remember(self, message: str) -> None:
        """Offer the message to the Up key, in later chats too."""

    def close(self) -> None:
        """Leave the terminal as it was found."""


def open_prompter(paths: Paths) -> Prompter:
    screen = next(filter(can_draw, (sys.stdout, sys.stderr)), None)
    if screen is None or not is_terminal(sys.stdin):
        return Lines()
    from repomaster.cmd.prompts.editor import Editor

    return Editor(screen, paths.input_history)
