"""The daemon's side of one repository's index, which lives in a child process.

A repository decides how long its files take to walk, parse and rank, and much of that work holds the GIL. In a
process of its own, the worst repository costs only the questions about it.
"""

import asyncio
import os
import time
from typing import Any

from repomaster.daemon.child import Child, ChildEnded
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.hidden import LOCATION_VARIABLES
from repomaster.shared.messages import well_formed
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter

SILENCE_SECONDS = 60.0

_FOR_HIDDEN_PATHS = ("HOME", "XDG_CONFIG_HOME", *LOCATION_VARIABLES)


class IndexProcess:
    """It answers one request at a time, and is started again whenever it has ended."""

    def __init__(self, root: str, paths: Paths) -> None:
        self._root, self._paths = root, paths
        self._label = f"Indexing {os.path.basename(root)}"
        self._child: Child | None = None
        self._lock = asyncio.Lock()
        self.callers = 0
        self.last_used = time.monotonic()

    async def ask(self, reporter: Reporter, method: str, *arguments: Any) -> Any:
        request = [method, *(well_formed(each) if isinstance(each, str) else each for each in arguments)]
        if self._child is None or self._lock.locked():
            reporter.progress(self._label)
        self.callers += 1
        try:
            async with self._lock:
                reply = await self._exchange(request, reporter)
        except ChildEnded as ending:
            raise RepoMasterError(
                f"The index of {self._root} stopped ({ending}); see `repomaster daemon logs`, and ask again."
            ) from None
        except TimeoutError:
            raise RepoMasterError(
                f"The index of {self._root} made no progress for {SILENCE_SECONDS:g} s and was stopped. "
                "Ignore its generated files in .gitignore, or name a smaller folder with --repo."
            ) from None
        finally:
            self.callers -= 1
            self.last_used = time.monotonic()
        if "error" in reply:
            raise RepoMasterError(reply["error"])
        return reply["result"]

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.stop()

    async def _exchange(self, request: list[Any], reporter: Reporter) -> dict[str, Any]:
        try:
            child = self._child if self._child and self._child.alive else await self._start()
            await child.send(request)
            while True:
                async with asyncio.timeout(SILENCE_SECONDS):
                    reply: dict[str, Any] = await child.receive()
                if "progress" not in reply:
                    return reply
                reporter.progress(self._label, *reply["progress"])
        except BaseException:
            await self.stop()  # or the next caller would get this request's reply
            raise

    async def _start(self) -> Child:
        env = {name: os.environ[name] for name in _FOR_HIDDEN_PATHS if name in os.environ}
        child = self._child = Child("repomaster.daemon.repository.host", {**env, "OMP_NUM_THREADS": "1"})
        await child.send([os.fsencode(path) for path in (self._root, *self._paths)])
        return child
