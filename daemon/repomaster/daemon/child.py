"""Child processes, for work that could crash, hang or exhaust the daemon.

A child is a Python module. It gets no key from the environment, exchanges MessagePack messages with its
parent over a socket, and exits when that socket closes, however the parent ended.
"""

import asyncio
import contextlib
import functools
import os
import queue
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import IO, Any

from msgspec import msgpack

_TO_RUN_PYTHON = ("PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
_HEADER_BYTES = 8
_STDIN, _STDERR = 0, 2


class ChildEnded(Exception):
    """Its text says how, as in "exit status 1"."""

    def __init__(self, status: int) -> None:
        self.status = status
        if status == -signal.SIGKILL:
            super().__init__("it was killed, perhaps for lack of memory")
        else:
            super().__init__(f"signal {-status}" if status < 0 else f"exit status {status}")


class Child:
    """The parent's side. What the child prints goes to `log`, or else to the parent's stderr."""

    def __init__(
        self, module: str, env: Mapping[str, str] | None = None, log: IO[bytes] | int | None = None
    ) -> None:
        inherited = {name: os.environ[name] for name in _TO_RUN_PYTHON if name in os.environ}
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._received = bytearray()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                stdin=theirs.fileno(),
                stdout=log or _STDERR,
                stderr=log,
                cwd="/",
                env={**inherited, **(env or {})},
                umask=0o077,
                start_new_session=True,  # Ctrl-C on a foreground daemon is the daemon's to handle
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def send(self, job: object) -> None:
        """A child that has ended is reported by the next `receive`."""
        with contextlib.suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(self._socket, _frame(job))

    async def receive(self, kind: Any = Any) -> Any:
        """The next report, or `ChildEnded`. It can be cancelled and called again without losing any."""
        received = self._received
        while len(received) < (end := _HEADER_BYTES + int.from_bytes(received[:_HEADER_BYTES])):
            await self._readable()
            try:
                data = self._socket.recv(1 << 20)
            except ConnectionError:
                data = b""
            if not data:
                raise await self.ended()
            received += data
        message = received[_HEADER_BYTES:end]
        del received[:end]
        return msgpack.decode(message, type=kind)

    async def ended(self) -> ChildEnded:
        """Wait until it has ended."""
        while (status := self._process.poll()) is None:
            await asyncio.sleep(0.005)
        return ChildEnded(status)

    async def stop(self) -> None:
        """Kill it, with every process that it started. A `receive` that is waiting raises `ChildEnded`."""
        if self.alive:
            _kill_descendants(self.pid)
            self._process.kill()
        await self.ended()

    def __del__(self) -> None:
        self._socket.close()

    async def _readable(self) -> None:
        # `loop.sock_recv` would drop what it had read when it is cancelled at that moment.
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._socket)


def read_job(kind: Any = Any, seconds: float | None = None) -> Any:
    """In the child: the parent's next message. The child exits if none comes within `seconds`."""
    try:
        return msgpack.decode(_jobs().get(timeout=seconds), type=kind)
    except queue.Empty:
        os._exit(0)


_report_lock = threading.Lock()


def report(message: object) -> None:
    """In the child: one message to the parent."""
    with _report_lock, contextlib.suppress(ConnectionError):
        _parent().sendall(_frame(message))


def limit_memory(size: int) -> None:
    """In the child: at most `size` bytes, where the system enforces that and has set no limit of its own."""
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (size, size))


def exit_with_descendants() -> None:
    """In the child: end at once, and leave no process behind."""
    _kill_descendants(os.getpid())
    os._exit(1)


@functools.cache
def _parent() -> socket.socket:
    return socket.socket(fileno=os.dup(_STDIN))


@functools.cache
def _jobs() -> queue.SimpleQueue[bytes]:
    """A thread reads them, so that a busy child also notices that its parent has gone."""
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stream = _parent().makefile("rb")

    def read() -> None:
        with contextlib.suppress(ConnectionError):
            while header := stream.read(_HEADER_BYTES):
                jobs.put(stream.read(int.from_bytes(header)))
        exit_with_descendants()

    threading.Thread(target=read, daemon=True).start()
    return jobs


def _frame(message: object) -> bytes:
    data = msgpack.encode(message)
    return len(data).to_bytes(_HEADER_BYTES) + data


def _kill_descendants(pid: int) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                descendant.kill()
