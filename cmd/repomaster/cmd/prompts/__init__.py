"""Reading what the user says in a chat."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Protocol

from repomaster.cmd.prompts.lines import Lines
from repomaster.cmd.render.streams import can_draw, is_terminal
from repomaster.shared.paths import Paths

if TYPE_CHECKING:
    from repomaster.cmd.prompts.keyboard import Keyboard

Kind = Literal["message", "path", "choice"]


class LineReader(Protocol):
    @property
    def keyboard(self) -> "Keyboard | None":
        """None when the input is no terminal. What it holds is read first as the next message."""

    def read(self, prompt: str, kind: Kind) -> str:
        """The reply, stripped. Raises EOFError at the end of input, and KeyboardInterrupt on Ctrl-C."""

    def remember(self, message: str) -> None:
        """Offer the message to the Up key, in later chats too."""

    def close(self) -> None:
        """Leave the terminal as it was found."""


def open_prompter(paths: Paths, complete: Callable[[str], list[str]]) -> LineReader:
    """`complete` gives the whole lines that Tab may extend the start of a message to."""
    if not is_terminal(sys.stdin):
        return Lines(None)
    from repomaster.cmd.prompts.editor import Editor
    from repomaster.cmd.prompts.keyboard import Keyboard

    screen = next(filter(can_draw, (sys.stdout, sys.stderr)), None)
    if screen is None:
        return Lines(Keyboard(echo=True))
    return Editor(screen, Keyboard(echo=False), paths.input_history, complete)
