"""The daemon's indexes, one for each root that was asked about lately."""

import asyncio
import importlib
import os
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from repomaster.daemon.repository.repository import Repository
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter

if TYPE_CHECKING:
    from repomaster.daemon.repository.index import Index

IDLE_SECONDS = 30 * 60
MAX_WARM = 8
PRUNE_SECONDS = 3600


class Repositories:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._caches = Path(paths.cache, "indexes")
        self._indexes: dict[str, Index] = {}
        self._used: dict[str, float] = {}
        self._opening: Counter[str] = Counter()
        self._pruned = time.monotonic() - PRUNE_SECONDS + 60  # soon, but not while the daemon starts

    async def open(self, root: Path, reporter: Reporter) -> Repository:
        """The repository as it is now. Only files that changed since the last call are parsed."""
        folder, private = await asyncio.to_thread(self._prepare, root)
        from repomaster.daemon.repository.index import Index

        if folder not in self._indexes:
            self._indexes[folder] = Index(folder, self._caches, private)
        self._opening[folder] += 1
        try:
            return Repository(await self._indexes[folder].refresh(reporter))
        finally:
            self._opening -= Counter([folder])
            self._used[folder] = time.monotonic()

    async def sweep(self) -> None:
        """Let idle indexes leave memory and, now and then, delete the caches that nobody needs."""
        now = time.monotonic()
        latest = sorted(self._used, key=self._used.__getitem__, reverse=True)
        idle = [
            at for rank, at in enumerate(latest) if rank >= MAX_WARM or now - self._used[at] > IDLE_SECONDS
        ]
        await self._drop(idle)
        if now - self._pruned > PRUNE_SECONDS:
            self._pruned = now
            from repomaster.daemon.repository.cache import prune

            await asyncio.to_thread(prune, self._caches)

    async def close(self) -> None:
        """Call it once the callers of `open` have finished or been cancelled."""
        await self._drop(list(self._used))

    async def _drop(self, folders: list[str]) -> None:
        for folder in folders:
            if folder in self._used and folder not in self._opening:
                del self._used[folder]
                await self._indexes.pop(folder).close()

    def _prepare(self, root: Path) -> tuple[str, frozenset[str]]:
        """The real path of the root, and those of our own files, which must never be indexed."""
        if not os.path.isdir(root):
            raise RepoMasterError(f"{root} is not a folder; name the repository with --repo.")
        # numpy and tree-sitter load here, where the event loop does not wait for them.
        importlib.import_module("repomaster.daemon.repository.index")
        paths = self._paths
        private = (*paths, paths.config_file, paths.keys_file, paths.conversations, paths.input_history)
        return os.path.realpath(root), frozenset(map(os.path.realpath, private))
