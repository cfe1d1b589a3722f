"""Pages are parsed in child processes, because only a process can be stopped or held to a memory limit."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

import msgspec

SECONDS = 20.0
_MEMORY_BYTES = 1 << 30
_IDLE_SECONDS = 120.0


class Parsed(NamedTuple):
    title: str = ""
    text: str = ""
    problem: str = ""


class _Child:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ},
                start_new_session=True,
            )
        self._used = time.monotonic()

    def is_ready(self) -> bool:
        """A child that is about to leave for idleness must not be given a page."""
        return self._process.poll() is None and time.monotonic() - self._used < _IDLE_SECONDS - 10

    def parse(self, body: bytes, content_type: str, cancelled: threading.Event) -> Parsed:
        deadline = time.monotonic() + SECONDS
        problem = "it takes too long to parse"
        try:
            self._pipe.send_bytes(msgspec.msgpack.encode((body, content_type)))
            while time.monotonic() < deadline and not cancelled.is_set():
                if self._pipe.poll(0.05):
                    self._used = time.monotonic()
                    return msgspec.msgpack.decode(self._pipe.recv_bytes(), type=Parsed)
        except (EOFError, OSError):
            problem = "the parser stopped, probably for want of memory"
        self.close()
        return Parsed(problem=problem)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()


# Each thread keeps one child warm, as importing the parsers costs more than most pages do.
_threads = ThreadPoolExecutor(2, "page-parser")
_own = threading.local()


async def parse(body: bytes, content_type: str) -> Parsed:
    cancelled = threading.Event()
    try:
        return await asyncio.wrap_future(_threads.submit(_parse_in_child, body, content_type, cancelled))
    finally:
        cancelled.set()


def _parse_in_child(body: bytes, content_type: str, cancelled: threading.Event) -> Parsed:
    child: _Child | None = getattr(_own, "child", None)
    if child is None or not child.is_ready():
        if child:
            child.close()
        child = _own.child = _Child()
    return child.parse(body, content_type, cancelled)


def _serve() -> None:
    from repomaster.daemon.web.extraction import Unreadable, extract

    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    pipe: Connection[bytes, bytes] = Connection(sys.stdin.fileno())
    while pipe.poll(_IDLE_SECONDS):
        body, content_type = msgspec.msgpack.decode(pipe.recv_bytes(), type=tuple[bytes, str])
        signal.alarm(int(SECONDS) + 5)  # in case the daemon is no longer there to stop us
        try:
            parsed = Parsed(*extract(body, content_type))
        except Unreadable as error:
            parsed = Parsed(problem=str(error))
        except Exception as error:  # on a damaged file, the parsers raise almost anything
            parsed = Parsed(problem=f"it is damaged or too complex ({type(error).__name__})")
        signal.alarm(0)
        pipe.send_bytes(msgspec.msgpack.encode(parsed))


if __name__ == "__main__":
    _serve()
