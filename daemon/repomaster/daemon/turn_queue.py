"""Who waits for whom in one conversation.

A session's turns run one at a time, and different sessions side by side. Erasing or renaming waits until no
turn runs. It holds up no question meanwhile, since the task that it waits for may take hours.
"""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Callable

from repomaster.shared.paths import make_private, short_hash
from repomaster.shared.report import Reporter

_WAITING = "Waiting for another turn in this conversation"


class LockFile:
    """A daemon that is being replaced may still be finishing a turn. One byte of this file locks each name."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._descriptor: int | None = None

    async def lock(self, name: str, kind: int, reporter: Reporter) -> None:
        if self._descriptor is None:
            make_private(self._folder)
            self._descriptor = os.open(f"{self._folder}/turns.lock", os.O_RDWR | os.O_CREAT, 0o600)
        while True:
            try:
                fcntl.lockf(self._descriptor, kind | fcntl.LOCK_NB, 1, int(short_hash(name), 16))
                return
            except (BlockingIOError, PermissionError):
                reporter.progress(_WAITING)
                await asyncio.sleep(0.05)

    def unlock(self, name: str) -> None:
        if self._descriptor is not None:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, int(short_hash(name), 16))


class TurnQueue:
    def __init__(self, name: str, file: LockFile) -> None:
        self._name, self._file = name, file
        self.running: set[str] = set()  # sessions
        self._is_held = False
        self._released = asyncio.Event()

    @contextlib.asynccontextmanager
    async def turn(self, session: str, reporter: Reporter) -> AsyncIterator[None]:
        await self._wait_while(lambda: self._is_held or session in self.running, reporter)
        self.running.add(session)
        try:
            await self._file.lock(self._name, fcntl.LOCK_SH, reporter)
            await self._file.lock(f"{self._name}#{session}", fcntl.LOCK_EX, reporter)
            yield
        finally:
            self.running.remove(session)
            self._file.unlock(f"{self._name}#{session}")
            self._release()

    @contextlib.asynccontextmanager
    async def alone(self, reporter: Reporter) -> AsyncIterator[None]:
        await self._wait_while(lambda: self._is_held or bool(self.running), reporter)
        self._is_held = True
        try:
            await self._file.lock(self._name, fcntl.LOCK_EX, reporter)
            yield
        finally:
            self._is_held = False
            self._release()

    async def _wait_while(self, is_busy: Callable[[], bool], reporter: Reporter) -> None:
        while is_busy():
            reporter.progress(_WAITING)
            await self._released.wait()

    def _release(self) -> None:
        if not self.running:  # a process holds a shared lock once, for all its turns
            self._file.unlock(self._name)
        self._released.set()  # those who wait wake in the order in which they came
        self._released = asyncio.Event()
