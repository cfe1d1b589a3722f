"""One run of the llama.cpp child, from loading its weights to its end."""

import asyncio
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from repomaster.daemon.child import Child, ChildEnded
from repomaster.daemon.models.protocol import ModelError
from repomaster.shared.paths import guard_socket_folder, make_private, private_file

# Threads that spin while they wait halve the speed whenever something else needs a core.
_ENV = {"OMP_WAIT_POLICY": "passive"}


@dataclass(frozen=True)
class Weights:
    label: str
    gguf: Path
    window: int


class ServerProcess:
    def __init__(self, weights: Weights, process: Child, socket: str, log: Path) -> None:
        self.weights = weights
        self.pid = process.pid
        self.listening = False
        self._process = process
        self._socket = socket
        self._log = log

    @classmethod
    async def start(cls, weights: Weights, socket: str, log: Path) -> "ServerProcess":
        guard_socket_folder(socket)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(socket)
        make_private(log.parent)
        with open(log, "wb", opener=private_file) as output:
            process = Child("repomaster.daemon.models.embedded.server_worker", _ENV, output)
        await process.send({"gguf": str(weights.gguf), "window": weights.window, "socket": socket})
        return cls(weights, process, socket, log)

    @property
    def alive(self) -> bool:
        return self._process.alive

    async def wait_until_listening(self) -> None:
        """Loading goes on if this is cancelled, and the next call picks up the wait."""
        try:
            await self._process.receive()
        except ChildEnded as cause:
            raise ModelError(
                f"llama.cpp could not load {self.weights.gguf} ({cause}); check that it is a whole GGUF file "
                f"that fits in memory. The details are in {self._log}."
            ) from None
        self.listening = True

    async def crash(self) -> ModelError | None:
        """The error to report if the process has just died. Its socket closes a moment before we know."""
        try:
            cause = await asyncio.wait_for(self._process.ended(), 0.5)
        except TimeoutError:
            return None
        return ModelError(f"The embedded model crashed ({cause}); `repomaster retry` starts it again.")

    async def stop(self) -> None:
        await self._process.stop()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._socket)
