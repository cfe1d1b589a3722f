"""One running request, as its handler sees the client."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from repomaster.shared.errors import UsageError
from repomaster.shared.protocol.events import Approve, GoOn, Notice, Progress, Step, Text
from repomaster.shared.protocol.wire import AnyMessage

T = TypeVar("T")

_PROGRESS_SECONDS = 0.1


class Call:
    """`transmit` sends one event without blocking, and returns False once the client has gone."""

    def __init__(self, transmit: Callable[[AnyMessage], bool]) -> None:
        self._transmit = transmit
        self._unsent: list[str] = []
        self._progress = ("", 0.0)
        self.inbox: asyncio.Queue[AnyMessage] = asyncio.Queue()
        self.task: asyncio.Task[Any] | None = None
        self.cancelled_because = ""
        self.cut_off_output = ""  # of the command that the client was running when it cancelled
        self.waited_for_user = 0.0  # seconds

    def send(self, event: AnyMessage) -> None:
        self._flush()
        if not self._transmit(event):
            self.cancel("The client went away.")

    def text(self, chunk: str) -> None:
        # Chunks that arrive together leave together.
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(chunk)

    def notice(self, text: str) -> None:
        self.send(Notice(text))

    def step(self, text: str) -> None:
        self.send(Step(text))

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        last_label, last_time = self._progress
        if label != last_label or done == total or time.monotonic() - last_time > _PROGRESS_SECONDS:
            self._progress = label, time.monotonic()
            self.send(Progress(label, done, total))

    async def receive(self, kind: type[T]) -> T:
        message = await self.inbox.get()
        if not isinstance(message, kind):
            raise UsageError(f"Expected a {kind.__name__} from the client.")
        return message

    async def request(self, event: AnyMessage, reply: type[T]) -> T:
        self.send(event)
        began = time.monotonic()
        answer = await self.receive(reply)
        if isinstance(event, Approve | GoOn):
            self.waited_for_user += time.monotonic() - began
        return answer

    def cancel(self, reason: str) -> None:
        """Only once: a second cancellation would hit the handler while it stores the partial answer."""
        if self.task and not self.cancelled_because:
            self.cancelled_because = reason
            # Not at once, as a task that has not begun would end without running its handler.
            asyncio.get_running_loop().call_soon(self.task.cancel)

    def _flush(self) -> None:
        if self._unsent:
            text, self._unsent = "".join(self._unsent), []
            self.send(Text(text))
