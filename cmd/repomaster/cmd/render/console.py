"""The display: sends each event to stdout or stderr in the form that suits what they are connected to."""

import os
import stat
import sys
import threading
from typing import TYPE_CHECKING

from repomaster.cmd.render.display import Approval, TypeAhead
from repomaster.cmd.render.safety import SafeStream, safe
from repomaster.cmd.render.status import StatusLine
from repomaster.cmd.render.streams import PlainAnswer, can_draw, echo, is_terminal, write

if TYPE_CHECKING:
    from repomaster.cmd.render.live import Live
    from repomaster.cmd.render.output import CommandOutput

_NAME_WAIT_AFTER = 1.0  # seconds


class Console:
    def __init__(self, answer: bool, heading: str, type_ahead: TypeAhead | None) -> None:
        self._answer = answer
        self._heading = heading
        self._type_ahead = type_ahead
        self._rendered = answer and can_draw(sys.stdout)
        self._animated = can_draw(sys.stderr)
        self._filter = SafeStream() if is_terminal(sys.stdout) else None
        self._plain = PlainAnswer(sys.stdout)
        self._status = StatusLine()
        self._live: Live | None = None
        self._output: CommandOutput | None = None
        self._wait_timer: threading.Timer | None = None
        self._on_own_row = True  # nothing has gone into a pipe since stderr last began a row

    def text(self, chunk: str) -> None:
        if not chunk:
            return
        self._cancel_wait_timer()
        if not self._answer:
            return
        self._status.clear()
        if self._output:
            self._start_own_row()
        if self._heading:
            self.notice(self._heading)
            self._heading = ""
        self._write_answer(self._filter.feed(chunk) if self._filter else chunk)

    def notice(self, text: str) -> None:
        self._start_own_row()
        echo(safe(text), err=True)
        self._restart_status()

    def step(self, line: str) -> None:
        if is_terminal(sys.stderr):
            self._start_own_row()
            self._write_dim(" ".join(safe(line).split()) + "\n")
            self._restart_status()

    def output(self, chunk: str) -> None:
        from repomaster.cmd.render.output import CommandOutput

        if self._output is None:
            self._start_own_row()
            self._output = CommandOutput()
        if text := self._output.feed(chunk):
            if self._live:
                self._live.stop()
            self._write_dim(text)
        if self._output.latest:
            self._status.show_latest(self._output.latest)
        if not self._output.mid_line:
            self._restart_status()

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        if self._output:
            self._start_own_row()
        if label != self._status.label:
            self._cancel_wait_timer()
            if not self._animated and label.startswith("Waiting"):
                self._name_wait_later(label)
        self._status.update(safe(label), done, total)
        if self._animated:
            self._restart_status()
        elif line := self._status.log_line():
            self.notice(line)

    def approve(self, title: str, detail: str, syntax: str, always: str = "", group: str = "") -> Approval:
        from repomaster.cmd.render.approval import ask_approval

        self._cancel_wait_timer()
        self._status.clear()
        self._start_own_row()
        return ask_approval(title, detail, syntax, always, group, self._type_ahead)

    def show(self, title: str, detail: str, syntax: str) -> None:
        from repomaster.cmd.render.approval import show_action

        self._start_own_row()
        show_action(sys.stderr, title, detail, syntax)
        self._restart_status()

    def close(self) -> None:
        self._cancel_wait_timer()
        self._status.clear()
        self._on_own_row = True  # the answer's own newline follows
        self._start_own_row()
        self._plain.end_line()

    def _name_wait_later(self, label: str) -> None:
        """A log has no status row, and a wait for someone else sends no further event."""
        self._wait_timer = threading.Timer(_NAME_WAIT_AFTER, echo, (safe(label), True))
        self._wait_timer.daemon = True
        self._wait_timer.start()

    def _cancel_wait_timer(self) -> None:
        if self._wait_timer:
            self._wait_timer.cancel()
            self._wait_timer.join()  # Python aborts at exit if another thread is writing to stderr

    def _write_dim(self, text: str) -> None:
        if text and self._animated:
            from repomaster.cmd.render.spans import DIM, paint

            text = paint([(text, DIM)])
        write(sys.stderr, text)

    def _write_answer(self, text: str) -> None:
        if self._rendered:
            self._live_region().feed(text)
            return
        if self._live:
            self._live.stop()
        self._plain.feed(text)
        self._on_own_row = not self._plain.mid_line

    def _start_own_row(self) -> None:
        """Bring the cursor to a row of its own, without changing the bytes of a piped answer."""
        if self._filter and (held := self._filter.flush()):
            self._write_answer(held)
        if self._live:
            self._live.stop()
        if self._output:
            self._write_dim(self._output.finish())
            self._output = None
        if self._filter:
            self._plain.end_line()
        elif self._piped_answer_is_mid_row():
            echo(err=True)
        self._on_own_row = True

    def _restart_status(self) -> None:
        if self._animated and self._status.label and not self._piped_answer_is_mid_row():
            self._live_region().start()

    def _piped_answer_is_mid_row(self) -> bool:
        """Whether `2>&1`, or a program such as tee, may have put a piped answer's unfinished line before ours."""
        if self._on_own_row:
            return False
        try:
            if is_terminal(sys.stderr):
                return stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
            return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        except (OSError, AttributeError):  # a stream is closed or missing
            return False

    def _live_region(self) -> "Live":
        if self._live is None:
            from repomaster.cmd.render.live import Live

            self._live = Live(self._status if self._animated else None, self._rendered, self._type_ahead)
        return self._live
