"""Line editing on a terminal."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle

from repomaster.cmd.prompts import input_history
from repomaster.cmd.prompts.keyboard import Keyboard
from repomaster.cmd.render import echo, safe
from repomaster.cmd.render.streams import write
from repomaster.shared.messages import well_formed

_KEYS = KeyBindings()


@_KEYS.add("escape", "enter")
def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class _LineCompleter(Completer):
    def __init__(self, complete: Callable[[str], list[str]]) -> None:
        self._complete = complete

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for line in self._complete(typed):
            yield Completion(
                line[len(typed) :], display=safe(line[max(typed.find(" "), typed.rfind(" @")) + 1 :])
            )


class Editor:
    def __init__(
        self, screen: TextIO, keyboard: Keyboard, history_file: str, complete: Callable[[str], list[str]]
    ) -> None:
        self.keyboard = keyboard
        self._completers = {"message": _LineCompleter(complete), "path": PathCompleter(expanduser=True)}
        self._screen = screen
        self._output = Vt100_Output.from_pty(screen, os.environ.get("TERM"))
        # Only menus need the cursor's position, and a terminal that does not report it would stall us.
        self._output.enable_cpr = False
        self._history_file = history_file
        self._paths = InMemoryHistory()  # never on disk: a URL can hold a token
        self._can_save = True

    def read(self, prompt: str, kind: str) -> str:
        if kind == "message" and (queued := self.keyboard.take_line()):
            write(self._screen, f"{prompt}{safe(queued)}\n")
            return queued
        draft = self.keyboard.take_draft() if kind == "message" else ""
        entries = input_history.load(self._history_file) if kind == "message" else []
        blank_lines, newline, prompt = prompt.rpartition("\n")
        write(self._screen, blank_lines + newline)
        session: PromptSession[str] = PromptSession(
            prompt,
            history=self._paths if kind == "path" else InMemoryHistory(entries),
            completer=self._completers.get(kind),
            complete_style=CompleteStyle.READLINE_LIKE,
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=_KEYS,
            enable_suspend=True,
            enable_open_in_editor=kind == "message",
            tempfile_suffix=".md",
            input=self.keyboard.input,
            output=self._output,
        )
        try:
            return well_formed(session.prompt(default=draft)).strip()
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
            input_history.append(self._history_file, message)
        except OSError as error:
            if self._can_save:
                echo(f"Input is not being kept for the Up key: {error}", err=True)
            self._can_save = False
