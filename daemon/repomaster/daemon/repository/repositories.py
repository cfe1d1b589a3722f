"""The daemon's indexes, one for each root that was asked about lately."""

import asyncio
import functools
import os
import time
from pathlib import Path
from typing import Any

from repomaster.daemon.repository.process import IndexProcess
from repomaster.daemon.repository.repository import Repository
from repomaster.daemon.repository.status import GitStatuses
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter

IDLE_SECONDS = 30 * 60
MAX_WARM = 4
PRUNE_SECONDS = 3600


class Repositories:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self.statuses = GitStatuses()
        self._processes: dict[str, IndexProcess] = {}
        self._pruned = time.monotonic() - PRUNE_SECONDS + 60  # soon, but not while the daemon starts

    async def open(self, root: Path, reporter: Reporter) -> Repository:
        """The repository as it is now. Only files that changed since the last call are parsed."""
        folder = await asyncio.to_thread(_real_folder, root)
        await self._ask(folder, reporter, "refresh")
        await self._stop_idle()
        return Repository(Path(folder), functools.partial(self._ask, folder, reporter))

    async def sweep(self) -> None:
        """Stop idle indexes and, now and then, delete the caches that nobody needs."""
        await self._stop_idle()
        if time.monotonic() - self._pruned > PRUNE_SECONDS:
            self._pruned = time.monotonic()
            from repomaster.daemon.repository.index.cache import prune

            await asyncio.to_thread(prune, self._paths)

    async def close(self) -> None:
        await self.statuses.close()
        while self._processes:
            await self._processes.popitem()[1].stop()

    async def _ask(self, folder: str, reporter: Reporter, method: str, *arguments: Any) -> Any:
        if folder not in self._processes:
            self._processes[folder] = IndexProcess(folder, self._paths)
        return await self._processes[folder].ask(reporter, method, *arguments)

    async def _stop_idle(self) -> None:
        latest = sorted(self._processes.items(), key=lambda item: -item[1].last_used)
        idle = [
            self._processes.pop(folder)
            for rank, (folder, process) in enumerate(latest)
            if not process.callers
            and (rank >= MAX_WARM or time.monotonic() - process.last_used > IDLE_SECONDS)
        ]
        await asyncio.gather(*(process.stop() for process in idle))


def _real_folder(root: Path) -> str:
    if not os.path.isdir(root):
        raise RepoMasterError(f"{root} is not a folder; name the repository with --repo.")
    return os.path.realpath(root)
