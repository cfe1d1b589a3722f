"""Who gets the embedded model, and when it is loaded. One model runs, for one prompt at a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from repomaster.daemon.models.embedded.process import ServerProcess, Weights
from repomaster.daemon.models.protocol import ContextOverflow, ModelError, Reply
from repomaster.shared.paths import Paths, socket_path
from repomaster.shared.report import Reporter

IDLE_SECONDS = 15 * 60

Call = Callable[[], Awaitable[Reply]]


class ModelHost:
    def __init__(self, paths: Paths) -> None:
        self.socket = socket_path(paths.run, "model")
        self._log = Path(paths.cache, "model.log")
        self._process: ServerProcess | None = None
        self._turn = asyncio.Lock()
        self._questions = 0  # running or waiting
        self._background: asyncio.Future[Reply] | None = None
        self._last_used = 0.0

    @property
    def running(self) -> ServerProcess | None:
        return self._process if self._process and self._process.alive else None

    async def answer(self, weights: Weights, call: Call, reporter: Reporter) -> Reply:
        if self._background:
            self._background.cancel()
        if self._questions:
            reporter.progress("Waiting for the model to finish another answer")
        self._questions += 1
        try:
            async with self._turn:
                process = await self._load(weights, reporter)
                try:
                    return await call()
                except ContextOverflow:
                    raise
                except ModelError as error:
                    raise await process.crash() or error from None
        finally:
            self._questions -= 1
            self._last_used = time.monotonic()

    async def answer_if_free(self, weights: Weights, call: Call) -> Reply:
        """For work that nobody waits for: it loads nothing, and gives way to any question."""
        process = self.running
        if not (process and process.listening and process.weights == weights):
            raise ModelError("The embedded model is not loaded.")
        if self._questions or self._background:
            raise ModelError("The embedded model is busy.")
        work = self._background = asyncio.ensure_future(call())
        try:
            await asyncio.wait([work])  # unlike awaiting it, this tells its cancellation from our own
        finally:
            work.cancel()
            self._background = None
        if work.cancelled():
            raise ModelError("The embedded model dropped its background work for a question.")
        return work.result()

    async def unload_if_idle(self) -> None:
        busy = self._questions or self._background
        if self._process and not busy and time.monotonic() - self._last_used >= IDLE_SECONDS:
            async with self._turn:
                await self.unload()

    async def unload(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.stop()

    async def _load(self, weights: Weights, reporter: Reporter) -> ServerProcess:
        process = self.running
        if not process or process.weights != weights:
            await self.unload()
            process = self._process = await ServerProcess.start(weights, self.socket, self._log)
        if not process.listening:
            reporter.progress(f"Loading {weights.label}")
            await process.wait_until_listening()
        return process
