"""`!command`: the user's own command, with all their rights, as if typed to their shell."""

import codecs
import contextlib
import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator

from repomaster.cmd.render.safety import SafeStream
from repomaster.cmd.render.streams import write

HEAD_CHARS, TAIL_CHARS = 4_000, 12_000  # a test runner's or compiler's verdict comes last
_MOST_BUFFERED = 2**20  # bytes that a pipe can hold


def run_own_command(command: str) -> tuple[str, int]:
    """Shows all the output as it comes. Returns its start and end, and the exit status."""
    head = tail = ""
    total = 0
    with interrupts_left_to_child():
        line = [os.environ.get("SHELL") or "/bin/sh", "-c", command]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            for text in _safe_text(_chunks(process)):
                write(sys.stdout, text)
                room = HEAD_CHARS - len(head)
                head, tail, total = head + text[:room], (tail + text[room:])[-TAIL_CHARS:], total + len(text)
    if head and not (tail or head).endswith("\n"):
        write(sys.stdout, "\n")
    missing = total - len(head) - len(tail)
    gap = f"…\n[{missing:,} characters left out]\n…" if missing else ""
    status = process.returncode
    return (head + gap + tail).strip("\n"), status if status >= 0 else 128 - status


@contextlib.contextmanager
def interrupts_left_to_child() -> Iterator[None]:
    """Ctrl-C is for the program that runs meanwhile. A handler, unlike SIG_IGN, is not inherited."""
    previous = signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _chunks(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Until the command exits: a job that it left in the background may keep the pipe open."""
    assert process.stdout
    pipe = process.stdout.fileno()
    ended = False
    while not ended:
        ended = process.poll() is not None
        if select.select([pipe], [], [], 0 if ended else 0.05)[0]:
            if not (chunk := os.read(pipe, _MOST_BUFFERED)):
                return
            yield chunk


def _safe_text(chunks: Iterator[bytes]) -> Iterator[str]:
    stream = SafeStream()
    yield from map(stream.feed, codecs.iterdecode(chunks, "utf-8", "replace"))
    yield stream.flush()
