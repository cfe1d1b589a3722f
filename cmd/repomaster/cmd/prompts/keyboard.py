"""What the user types while a turn runs. It waits for the turn's next step, or else for the next prompt."""

import contextlib
import re
import sys
import termios
import threading
from collections.abc import Callable, Iterator
from typing import Any

from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import get_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from repomaster.cmd.render.job_control import in_background
from repomaster.shared.messages import well_formed

_INPUT_FLAGS, _LOCAL_FLAGS, _CHARACTERS = 0, 3, 6  # places in the list of terminal modes


class Keyboard:
    """The display's thread reads it too, to show the keys as they come."""

    def __init__(self, echo: bool) -> None:
        """`echo` leaves it to the terminal to show the keys, where the display cannot."""
        self.input = create_input(sys.stdin)  # shared with the prompt, as a paste may span both
        self._terminal = self.input.fileno()
        self._switched_off = termios.ICANON | (0 if echo else termios.ECHO)
        self._queued: list[str] = []
        self._draft = ""
        self._after_escape = False
        self._usual_modes: list[Any] | None = None  # set while it listens
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self.resume()
        try:
            yield
        except KeyboardInterrupt:
            # Whoever stops a turn wants to decide what comes next, so the queue goes back to the prompt.
            with self._lock:
                self._draft, self._queued = "\n".join(filter(None, self.pending())), []
            raise
        finally:
            self.pause()

    def resume(self) -> None:
        with self._lock, contextlib.suppress(termios.error):  # the terminal has hung up
            self._usual_modes = termios.tcgetattr(self._terminal)
            self._read_keys()

    def pause(self) -> None:
        with self._lock, contextlib.suppress(termios.error):
            self._read_keys()
            modes, self._usual_modes = self._usual_modes, None
            if modes and not in_background(self._terminal):
                termios.tcsetattr(self._terminal, termios.TCSANOW, modes)

    def pending(self) -> list[str]:
        with self._lock:
            self._read_keys()
            return [*self._queued, self._draft]

    def finish_line(self, rest: str) -> None:
        with self._lock:
            if line := well_formed(self._draft + rest).strip():
                self._queued.append(line)
            self._draft = ""

    def take_until(self, is_command: Callable[[str], bool]) -> list[str]:
        """The queued messages. A command waits for the turn's end, and so does all that follows it."""
        with self._lock:
            self._read_keys()
            taken = []
            while self._queued and not is_command(self._queued[0]):
                taken.append(self._queued.pop(0))
            return taken

    def take_line(self) -> str:
        """The first queued line; empty if there is none."""
        with self._lock:
            return self._queued.pop(0) if self._queued else ""

    def take_draft(self) -> str:
        with self._lock:
            draft, self._draft = self._draft, ""
            return well_formed(draft)

    def _read_keys(self) -> None:
        if self._usual_modes is None or in_background(self._terminal):
            return
        with contextlib.suppress(termios.error):
            self._read_without_enter()
        keys = get_typeahead(self.input) + self.input.read_keys()
        while keys:
            for key in keys:
                self._press(key)
            keys = self.input.read_keys()

    def _read_without_enter(self) -> None:
        """Checked at each read, because the shell resets the modes at Ctrl-Z."""
        modes = termios.tcgetattr(self._terminal)
        if modes[_LOCAL_FLAGS] & self._switched_off:
            modes[_LOCAL_FLAGS] &= ~self._switched_off
            if self._switched_off & termios.ECHO:
                modes[_INPUT_FLAGS] &= ~termios.ICRNL  # or a pasted CRLF would be two lines
            modes[_CHARACTERS][termios.VMIN], modes[_CHARACTERS][termios.VTIME] = 1, 0
            termios.tcsetattr(self._terminal, termios.TCSANOW, modes)

    def _press(self, press: KeyPress) -> None:
        after_escape, self._after_escape = self._after_escape, press.key == Keys.Escape
        match press.key:
            case Keys.BracketedPaste:
                self._draft += re.sub(r"\r\n?", "\n", press.data)
            case Keys.ControlM | Keys.ControlJ if after_escape:
                self._draft += "\n"
            case Keys.ControlM | Keys.ControlJ:
                self.finish_line("")
            case Keys.ControlH:
                self._draft = self._draft[:-1]
            case Keys.ControlW:
                self._draft = self._draft.rstrip().rpartition(" ")[0] + " " * (" " in self._draft.rstrip())
            case Keys.ControlU:
                self._draft = ""
            case Keys.ControlD if not self._draft:
                self.finish_line("quit")
            case key if not isinstance(key, Keys):
                self._draft += key
