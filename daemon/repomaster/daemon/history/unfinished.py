"""Sees each erasure to its end: Ctrl-C does not stop one, and after a kill it is redone from its record.

Unlike a mark, the record holds the words, as clipped copies and typed lines are found by nothing else.
"""

import asyncio
import contextlib
import functools
import json
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from repomaster.shared.disk import remove, replacing
from repomaster.shared.ids import new_id
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.report import Reporter, Silent

T = TypeVar("T")

_PATIENCE_SECONDS = 5  # an erasure can wait for a lock of another program, and must not stop every command

_log = logging.getLogger(__name__)


class Removal(NamedTuple):
    address: Address
    messages: list[Message]
    is_marked: bool = True


Erasure = str | Removal  # the first is a text to forget


class Unfinished:
    def __init__(self, paths: Paths) -> None:
        self._folder = Path(paths.data, "erasing")
        self._running: dict[Path, tuple[Erasure, asyncio.Task[Any]]] = {}
        self._unattended: dict[asyncio.Task[Any], float] = {}  # with how long a request waits for each

    @property
    def texts(self) -> list[str]:
        """Those that are being forgotten now."""
        return [each for each, _ in self._running.values() if isinstance(each, str)]

    async def carry_out(self, erasure: Erasure, work: Callable[[], Awaitable[T]]) -> T:
        """Even when cancelled it waits for the end, so that the caller keeps its locks."""
        task = self._start(erasure, work, self._folder / f"{new_id()}.json")
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._unattended[task] = _PATIENCE_SECONDS
            await asyncio.wait([task])
            raise

    async def finish(self, redo: Callable[[Erasure], Awaitable[object]], reporter: Reporter) -> None:
        """Redoes what a kill stopped, and tells the user of any interrupted erasure that is not done."""
        for file in sorted(self._folder.glob("*")):
            if any(each.name in file.name for each in self._running):  # or its draft
                continue
            if not os.access(self._folder, os.W_OK):
                reporter.notice(f"Warning: an interrupted erasure waits until {self._folder} is writable.")
                break
            with contextlib.suppress(OSError):
                if erasure := _read(file):
                    task = self._start(erasure, functools.partial(redo, erasure), file)
                    self._unattended[task] = _PATIENCE_SECONDS
                else:  # cut short, so nothing had begun
                    remove(file)
        for task, seconds in () if isinstance(reporter, Silent) else list(self._unattended.items()):
            reporter.progress("Finishing an erasure")
            await asyncio.wait([task], timeout=seconds)
            if not task.done():
                self._unattended[task] = 0
                reporter.notice("Warning: an interrupted erasure is still under way.")
            elif self._unattended.pop(task, None) is not None and (error := task.exception()):
                _log.warning("An interrupted erasure failed: %s", error)
                reporter.notice(f"Warning: an interrupted erasure failed. {error}")

    async def wait(self, reporter: Reporter) -> None:
        """For every erasure that is under way, however long it takes."""
        if self._running:
            reporter.progress("Waiting for an erasure")
            await asyncio.wait([task for _, task in self._running.values()])

    def close(self) -> None:
        """The next daemon redoes them. Here they would fail as the stores close, and lose their records."""
        for _, task in self._running.values():
            task.cancel()

    def _start(self, erasure: Erasure, work: Callable[[], Awaitable[T]], file: Path) -> asyncio.Task[T]:
        async def recorded() -> T:
            await asyncio.to_thread(self._write, file, erasure)
            return await work()

        def end(task: asyncio.Task[T]) -> None:
            """A failure is reported, and not tried again. Only the daemon's exit cancels the task."""
            del self._running[file]
            with contextlib.suppress(OSError):
                if not task.cancelled():
                    remove(file)

        (task := asyncio.create_task(recorded())).add_done_callback(end)
        self._running[file] = erasure, task
        return task

    def _write(self, file: Path, erasure: Erasure) -> None:
        with contextlib.suppress(OSError):  # erasing is how a full disk gets room
            make_private(self._folder)
            if not file.exists():
                with replacing(file) as opened:
                    opened.write(json.dumps(erasure).encode())


def _read(file: Path) -> Erasure | None:
    try:
        found = json.loads(file.read_bytes())
        return found if isinstance(found, str) else Removal(Address(*found[0]), *found[1:])
    except (ValueError, TypeError, LookupError):
        return None
