"""Showing an action in full, and asking whether it may go ahead."""

import os
import sys
import termios
from typing import TextIO

from repomaster.cmd.render.display import Approval, ApprovalKind, TypeAhead
from repomaster.cmd.render.highlight import Highlighter
from repomaster.cmd.render.safety import safe, visible
from repomaster.cmd.render.screen import Screen
from repomaster.cmd.render.spans import BOLD, YELLOW, cells, paint
from repomaster.cmd.render.streams import can_draw, is_terminal, write

_REPLIES: dict[str, ApprovalKind] = {
    "y": "once",
    "yes": "once",
    "a": "turn",
    "all": "turn",
    "always": "always",
    "n": "no",
    "no": "no",
    "": "no",
}
_LONGEST_SLIP = 3  # an unknown reply of up to this many letters is a mistyped key, and no instruction
_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"


def show_action(stream: TextIO, title: str, detail: str, syntax: str) -> None:
    title = _one_line(title)
    lines = visible(detail).removesuffix("\n").split("\n") if detail else []
    if can_draw(stream):
        code = Highlighter(syntax)
        title, lines = paint([(title, f"{BOLD};{YELLOW}")]), [paint(code.line(line)) for line in lines]
    # The indent keeps a line of the action from passing for one of ours.
    write(stream, "".join([f"{title}\n", *(f"  {line}\n" for line in lines)]))


def ask_approval(
    title: str, detail: str, syntax: str, always: str, group: str, type_ahead: TypeAhead | None
) -> Approval:
    """Ask on the controlling terminal, because stdin may be a pipe that carried the question."""
    if not (is_terminal(sys.stdin) or is_terminal(sys.stderr)):
        return Approval("unattended")
    try:
        descriptor = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return Approval("unattended")
    with open(descriptor, "w") as terminal:
        show_action(terminal, title, detail, syntax)
        width, height = Screen(terminal).size()
        rows = sum(1 + cells(line.expandtabs()) // width for line in visible(detail).split("\n"))
        if rows >= height:
            write(terminal, "This is taller than the screen: scroll up to read all of it.\n")
        if always:
            write(terminal, f"Type always to allow from now on: {_one_line(always)}\n")
        termios.tcdrain(terminal)
        if type_ahead is None:
            return _ask(terminal, always, group)
        type_ahead.pause()
        try:
            # The end of a sentence that was being typed, such as the y of "try", is no answer either.
            if unfinished := type_ahead.pending()[-1]:
                write(terminal, "First finish your message with Enter; it goes in at the next step.\n")
                type_ahead.finish_line(_read_line(terminal, f"> {safe(unfinished)}"))
            return _ask(terminal, always, group)
        finally:
            type_ahead.resume()


def _ask(terminal: TextIO, always: str, group: str) -> Approval:
    for_all = f" [a]ll {group} this turn," if group else ""
    while True:
        # Keys pressed before the action was on the screen are no answer to it.
        termios.tcflush(terminal, termios.TCIFLUSH)
        reply = _read_line(terminal, f"Allow? [y]es, [N]o,{for_all} or say what to do instead: ").strip()
        kind = _REPLIES.get(reply.lower())
        if kind and (always or kind != "always") and (group or kind != "turn"):
            return Approval(kind)
        if not kind and not (len(reply) <= _LONGEST_SLIP and reply.isascii()):
            return Approval("no", reply)


def _read_line(terminal: TextIO, prompt: str) -> str:
    """Empty after Ctrl-D. The newlines of a paste do not end it."""
    line = b""
    try:
        write(terminal, paint([(prompt, BOLD)]) if can_draw(terminal) else prompt)
        line = more = os.read(terminal.fileno(), 4096)
        while more and line.count(_PASTE_START) > line.count(_PASTE_END):
            line += (more := os.read(terminal.fileno(), 4096))
    finally:
        if not line.endswith(b"\n"):  # Ctrl-C or Ctrl-D
            write(terminal, "\n")
    return safe(line[:-1].decode(errors="replace")) if line.endswith(b"\n") else ""


def _one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")
