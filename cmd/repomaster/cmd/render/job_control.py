"""Sharing the terminal with the keyboard and the shell while something is being drawn."""

import contextlib
import os
import signal
import termios
import threading
from collections.abc import Callable, Iterator


def in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # not our controlling terminal, so no shell of ours is using it
        return False


@contextlib.contextmanager
def sharing_terminal(terminal: int, quiet_keys: bool, resumed: Callable[[], None]) -> Iterator[None]:
    """Call `resumed` after Ctrl-Z and `fg`, when the shell has moved the cursor and reset the modes.

    `quiet_keys` keeps typed keys off the screen, where they would move the cursor from under the live
    rows. They stay queued for the next prompt.
    """
    silenced = False

    def silence() -> None:
        nonlocal silenced
        silenced |= quiet_keys and _set_echo(terminal, False)

    def on_continue(number: int, frame: object) -> None:
        resumed()
        silence()

    with contextlib.ExitStack() as undo:
        undo.callback(lambda: silenced and _set_echo(terminal, True))
        silence()
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGCONT) == signal.SIG_DFL:
            undo.callback(signal.signal, signal.SIGCONT, signal.signal(signal.SIGCONT, on_continue))
        yield


def _set_echo(terminal: int, on: bool) -> bool:
    """Whether it changed. A background job leaves the modes alone, or it would be stopped."""
    try:
        modes = termios.tcgetattr(terminal)
        if in_background(terminal) or bool(modes[3] & termios.ECHO) == on:
            return False
        modes[3] ^= termios.ECHO
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
    except termios.error:  # the terminal has hung up
        return False
    return True
