"""Showing an action in full, and asking whether it may go ahead."""

import os
import sys
import termios
from typing import TextIO

from repomaster.cmd.render.display import Approval
from repomaster.cmd.render.highlight import Highlighter
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.screen import Screen
from repomaster.cmd.render.spans import BOLD, YELLOW, cells, paint
from repomaster.cmd.render.streams import can_draw, is_terminal, write

_QUESTION = "Allow? [y]es, [N]o, [a]ll this turn: "
_REPLIES: dict[str, Approval] = {
    "y": "once",
    "yes": "once",
    "a": "turn",
    "all": "turn",
    "n": "no",
    "no": "no",
    "": "no",
}


def show_action(stream: TextIO, title: str, detail: str, syntax: str) -> None:
    title = visible(title).replace("\n", "\\n")
    lines = visible(detail).removesuffix("\n").split("\n") if detail else []
    if can_draw(stream):
        code = Highlighter(syntax)
        title, lines = paint([(title, f"{BOLD};{YELLOW}")]), [paint(code.line(line)) for line in lines]
    # The indent keeps a line of the action from passing for one of ours.
    write(stream, "".join([f"{title}\n", *(f"  {line}\n" for line in lines)]))


def ask_approval(title: str, detail: str, syntax: str) -> Approval:
    """Ask on the controlling terminal, because stdin may be a pipe that carried the question."""
    if not (is_terminal(sys.stdin) or is_terminal(sys.stderr)):
        return "unattended"
    try:
        descriptor = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return "unattended"
    with open(descriptor, "w") as terminal:
        show_action(terminal, title, detail, syntax)
        width, height = Screen(terminal).size()
        rows = sum(1 + cells(line.expandtabs()) // width for line in visible(detail).split("\n"))
        if rows >= height:
            write(terminal, "This is taller than the screen: scroll up to read all of it.\n")
        while (approval := _REPLIES.get(_reply(terminal))) is None:
            pass
        return approval


def _reply(terminal: TextIO) -> str:
    # Keys pressed before the action was on the screen are no answer to it.
    termios.tcdrain(terminal)
    termios.tcflush(terminal, termios.TCIFLUSH)
    line = b""
    try:
        write(terminal, paint([(_QUESTION, BOLD)]) if can_draw(terminal) else _QUESTION)
        line = os.read(terminal.fileno(), 4096)
    finally:
        if not line.endswith(b"\n"):  # Ctrl-C or Ctrl-D
            write(terminal, "\n")
    return line.decode(errors="replace").strip().lower() if line.endswith(b"\n") else "no"
