"""Work that goes on after the request which began it."""

import asyncio
import logging
from collections.abc import Coroutine, Hashable

_log = logging.getLogger(__name__)


class BackgroundTasks:
    """At most one for each name."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._tasks

    def start(self, name: Hashable, work: Coroutine[None, None, None]) -> None:
        """Unless one of that name is running."""
        if name in self._tasks:
            work.close()
            return
        self._tasks[name] = asyncio.create_task(work)
        self._tasks[name].add_done_callback(lambda _: self._end(name))

    async def wait(self, name: Hashable, seconds: float | None = None) -> None:
        if name in self._tasks:
            await asyncio.wait([self._tasks[name]], timeout=seconds)

    async def cancel(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _end(self, name: Hashable) -> None:
        task = self._tasks.pop(name)
        if not task.cancelled() and task.exception():
            _log.error("Background work failed", exc_info=task.exception())
