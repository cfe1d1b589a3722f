"""Commands that keep running while a turn or a chat goes on."""

import contextlib
import threading
import time
from typing import NamedTuple

from repomaster.cmd import process
from repomaster.cmd.workspace.sandbox.network import PrivateNetwork

_QUIET_SECONDS = 1.0  # after a pause this long, a burst of output is taken to be complete


class JobState(NamedTuple):
    running: bool
    finished: process.Finished


class Job:
    """A thread collects its output, since a program blocks once its pipe is full."""

    def __init__(self, command: str, child: process.Child, cleanup: contextlib.ExitStack) -> None:
        self.command = command
        self.pid = child.pid
        self._cleanup = cleanup
        self._child = child
        self._status: int | None = None
        self._last_output: float | None = None  # when the latest unread output came
        self._stopping = False
        self._thread = threading.Thread(target=self._collect, daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def read(self, seconds: float) -> JobState:
        """The output since the last read. It waits this long at most for some to come, or for the end."""
        deadline = time.monotonic() + seconds
        while self.running and (now := time.monotonic()) < deadline:
            if self._last_output is not None and now - self._last_output > _QUIET_SECONDS:
                break
            self._thread.join(0.02)
        self._last_output = None
        running = self.running
        return JobState(
            running, process.Finished(None if running else self._status, self._child.take_output())
        )

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    def _collect(self) -> None:
        def note_time(chunk: bytes) -> None:
            self._last_output = time.monotonic()

        with self._cleanup:
            try:
                while self._status is None and not self._stopping:
                    self._status = self._child.follow(0.05, note_time)
            finally:
                self._child.stop()


class Jobs:
    """The background commands of one turn, or of one chat. `lifetime` says which."""

    def __init__(self, lifetime: str) -> None:
        self.lifetime = lifetime
        self.started: list[Job] = []
        self.network: PrivateNetwork | None = None  # which they share with later commands under --no-network

    def running(self) -> dict[int, Job]:
        """By number."""
        return {number: job for number, job in enumerate(self.started, 1) if job.running}

    def stop(self) -> list[str]:
        """Returns the commands that still ran."""
        running = self.running().values()
        for job in running:
            job.stop()
        if self.network:
            self.network.close()
            self.network = None
        return [job.command for job in running]
