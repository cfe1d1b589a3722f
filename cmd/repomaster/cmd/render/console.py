"""The display: sends each event to stdout or stderr in the form that suits what they are connected to."""

import os
import stat
import sys
from typing import TYPE_CHECKING

from repomaster.cmd.render.display import Approval
from repomaster.cmd.render.plain import PlainAnswer
from repomaster.cmd.render.safety import SafeStream, safe
from repomaster.cmd.render.status import Status
from repomaster.cmd.render.streams import can_draw, echo, is_terminal

if TYPE_CHECKING:
    from repomaster.cmd.render.live import Live


class Console:
    def __init__(self, answer: bool, heading: str) -> None:
        self._answer = answer
        self._heading = heading
        self._rendered = answer and can_draw(sys.stdout)
        self._animated = can_draw(sys.stderr)
        self._filter = SafeStream() if is_terminal(sys.stdout) else None
        self._plain = PlainAnswer(sys.stdout)
        self._status = Status()
        self._live: Live | None = None
        self._on_own_row = True  # nothing has gone into a pipe since stderr last began a row

    def text(self, chunk: str) -> None:
        if not self._answer or not chunk:
            return
        self._status.clear()
        if self._heading:
            self.notice(self._heading)
            self._heading = ""
        self._put(self._filter.feed(chunk) if self._filter else chunk)

    def notice(self, text: str) -> None:
        self._make_way()
        echo(safe(text), err=True)
        self._resume()

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        self._status.update(safe(label), done, total)
        if self._animated:
            self._resume()
        elif line := self._status.log_line():
            self.notice(line)

    def approve(self, title: str, detail: str, syntax: str) -> Approval:
        from repomaster.cmd.render.approval import ask_approval

        self._status.clear()
        self._make_way()
        return ask_approval(title, detail, syntax)

    def show(self, title: str, detail: str, syntax: str) -> None:
        from repomaster.cmd.render.approval import show_action

        self._make_way()
        show_action(sys.stderr, title, detail, syntax)
        self._resume()

    def close(self) -> None:
        self._status.clear()
        self._on_own_row = True  # the answer's own newline follows
        self._make_way()
        self._plain.end_line()

    def _put(self, text: str) -> None:
        if self._rendered:
            self._moving().feed(text)
            return
        if self._live:
            self._live.stop()
        self._plain.feed(text)
        self._on_own_row = not self._plain.mid_line

    def _make_way(self) -> None:
        """Bring the cursor to a row of its own, without changing the bytes of a piped answer."""
        if self._filter and (held := self._filter.flush()):
            self._put(held)
        if self._live:
            self._live.stop()
        if self._filter:
            self._plain.end_line()
        elif self._shares_row():
            echo(err=True)
        self._on_own_row = True

    def _resume(self) -> None:
        if self._animated and self._status.waiting and not self._shares_row():
            self._moving().start()

    def _shares_row(self) -> bool:
        """Whether `2>&1`, or a program such as tee, may have put a piped answer's unfinished line before ours."""
        if self._on_own_row:
            return False
        try:
            if is_terminal(sys.stderr):
                return stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
            return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        except (OSError, AttributeError):  # a stream is closed or missing
            return False

    def _moving(self) -> "Live":
        if self._live is None:
            from repomaster.cmd.render.live import Live

            self._live = Live(self._status if self._animated else None, self._rendered)
        return self._live
