"""The terminal's input side while an answer is being drawn."""

import contextlib
import os
import termios
from collections.abc import Iterator


@contextlib.contextmanager
def no_echo(terminal: int) -> Iterator[None]:
    """Keep typed keys off the screen, where they would move the cursor from under the live rows.

    They stay queued for the next prompt. A background job leaves the terminal alone, or it would be stopped.
    """
    changed = _set_echo(terminal, False)
    try:
        yield
    finally:
        if changed:
            _set_echo(terminal, True)


def _set_echo(terminal: int, on: bool) -> bool:
    try:
        modes = termios.tcgetattr(terminal)
        if os.tcgetpgrp(terminal) != os.getpgrp() or bool(modes[3] & termios.ECHO) == on:
            return False
        modes[3] ^= termios.ECHO
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
    except (OSError, termios.error):  # not our controlling terminal, or it has hung up
        return False
    return True
