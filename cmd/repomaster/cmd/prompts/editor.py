"""Line editing on a terminal."""

import contextlib
import os
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import PathCompleter
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle

from repomaster.cmd.prompts import earlier
from repomaster.cmd.render import echo
from repomaster.cmd.render.streams import write
from repomaster.shared.messages import well_formed

_KEYS = KeyBindings()


@_KEYS.add("escape", "enter")
def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class Editor:
    def __init__(self, screen: TextIO, history_file: str) -> None:
        self._screen = screen
        self._output = Vt100_Output.from_pty(screen, os.environ.get("TERM"))
        # Only menus need the cursor's position, and a terminal that does not report it would stall us.
        self._output.enable_cpr = False
        self._history_file = history_file
        self._paths = InMemoryHistory()  # never on disk: a URL can hold a token
        self._can_save = True

    def read(self, prompt: str, kind: str) -> str:
        entries = earlier.load(self._history_file) if kind == "message" else []
        blank_lines, newline, prompt = prompt.rpartition("\n")
        write(self._screen, blank_lines + newline)
        session: PromptSession[str] = PromptSession(
            prompt,
            history=self._paths if kind == "path" else InMemoryHistory(entries),
            completer=PathCompleter(expanduser=True) if kind == "path" else None,
            complete_style=CompleteStyle.READLINE_LIKE,
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=_KEYS,
            enable_suspend=True,
            output=self._output,
        )
        try:
            return well_formed(session.prompt()).strip()
        finally:
            # A paste made while the answer streams must reach the next prompt as one paste too.
            self._output.enable_bracketed_paste()
            self._output.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the terminal may have hung up
            self._output.disable_bracketed_paste()
            self._output.flush()

    def remember(self, message: str) -> None:
        try:
            earlier.append(self._history_file, message)
        except OSError as error:
            if self._can_save:
                echo(f"Input is not being kept for the Up key: {error}", err=True)
            self._can_save = False
