"""The part of the display that moves: the end of the answer, the status row and what is being typed."""

import contextlib
import signal
import sys
import threading
import time

from repomaster.cmd.render.display import TypeAhead
from repomaster.cmd.render.job_control import in_background, sharing_terminal
from repomaster.cmd.render.markdown import MarkdownStream
from repomaster.cmd.render.safety import safe
from repomaster.cmd.render.screen import Screen
from repomaster.cmd.render.spans import CYAN, DIM, chop, fit_to_width, paint
from repomaster.cmd.render.status import StatusLine

_FRAME = 1 / 30  # seconds between redraws, however fast the chunks come
_QUEUED_ROWS = 3


class Live:
    """Draws on stdout when it shows the answer there, and on stderr when it has only a status to show.

    A thread draws what the caller cannot while it waits: the spinner, and the last chunk before a silence.
    """

    def __init__(self, status: StatusLine | None, answer: bool, type_ahead: TypeAhead | None) -> None:
        stream = sys.stdout if answer else sys.stderr
        self._screen, self._terminal = Screen(stream), stream.fileno()
        self._status = status
        self._answer = answer
        self._type_ahead = type_ahead
        self._markdown = MarkdownStream(self._screen.unicode)
        self._preview: list[str] | None = []  # None when more text has come since it was laid out
        self._next_frame = 0.0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._stopped.set()
        self._modes = contextlib.ExitStack()

    def start(self) -> None:
        if self._stopped.is_set():
            self._stopped = threading.Event()  # a new one, as the last thread may not have seen its own yet
            # With only a status to show we may be in a pipeline, where the keys belong to a pager.
            self._modes.enter_context(
                sharing_terminal(self._terminal, self._answer, self._screen.start_afresh)
            )
            threading.Thread(target=self._animate, args=(self._stopped,), daemon=True).start()

    def feed(self, text: str) -> None:
        self.start()
        with self._lock:
            self._markdown.width = self._screen.size()[0]
            self._markdown.feed(text)
            self._preview = None
            if time.monotonic() >= self._next_frame:
                self._draw()

    def stop(self) -> None:
        """Leave the text so far on the screen for good, and the cursor at the start of an empty row."""
        if not self._stopped.is_set():
            self._stopped.set()
            with self._modes, self._lock:
                self._markdown.flush()
                self._preview = []
                self._screen.draw(self._markdown.take(), [])

    def _animate(self, stopped: threading.Event) -> None:
        # A signal that this thread took would not wake the main one, where Python runs its handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCONT, signal.SIGINT})
        with contextlib.suppress(OSError):  # a terminal that hung up fails the caller's next write too
            while not stopped.wait(_FRAME):
                with self._lock:
                    if not stopped.is_set() and time.monotonic() >= self._next_frame:
                        self._draw()

    def _draw(self) -> None:
        width, height = self._screen.size()
        if self._preview is None or width != self._markdown.width:
            self._markdown.width = width
            self._preview = self._markdown.preview(height)
        status = []
        if self._status and (parts := self._status.parts(width, self._screen.unicode)):
            label, figures = parts
            status = [paint([(fit_to_width(label, max(width - len(figures), 4)) + figures, DIM)])]
        # Redrawing from the background would write over what the user is typing to the shell.
        live = [] if in_background(self._terminal) else self._preview + status + self._typed_rows(width)
        self._screen.draw(self._markdown.take(), live)
        self._next_frame = time.monotonic() + _FRAME

    def _typed_rows(self, width: int) -> list[str]:
        if self._type_ahead is None:
            return []
        *queued, unfinished = (
            safe(line[-4 * width :]).replace("\n", " ").replace("\t", " ")
            for line in self._type_ahead.pending()
        )
        rows = [paint([(fit_to_width(f"Queued: {line}", width), DIM)]) for line in queued[-_QUEUED_ROWS:]]
        if unfinished:
            rows += map(paint, chop([(f"> {unfinished}", CYAN)], width))
        return rows
