"""Run a program to its end, with bounded output, and leave none of its processes behind."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

HEAD_BYTES = 4_000
TAIL_BYTES = 8_000  # a test runner's or compiler's verdict comes last
_MARKER = "REPOMASTER_PROCESS"
_SWEEPS = 10  # a process can fork between being found and being stopped
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0e-\x1f\x7f]")


class Finished(NamedTuple):
    status: int | None  # None after a timeout
    output: str


class _Capture:
    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._total = 0

    def add(self, chunk: bytes) -> None:
        room = HEAD_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-TAIL_BYTES:]
        self._total += len(chunk)

    def text(self) -> str:
        missing = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {missing:,} bytes left out ...]\n".encode() if missing else b""
        text = _ESCAPES.sub("", (self._head + gap + self._tail).decode(errors="replace"))
        # A progress bar redraws its line; only the last drawing says anything.
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")).strip("\n")


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    seconds: float,
    cwd: str = "/",
    contained: bool = False,
    watch: Callable[[bytes], None] | None = None,
    prepare: Callable[[], None] | None = None,
) -> Finished:
    """`contained` says that the program takes its descendants with it. `prepare` runs in the child."""
    capture = _Capture()
    marker = os.urandom(8).hex()
    deadline = time.monotonic() + seconds
    # In a session of its own, the program can neither prompt on the terminal nor type into it.
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=cwd,
        env={**env, _MARKER: marker},
        start_new_session=True,
        preexec_fn=prepare,
    ) as process:
        assert process.stdout
        pipe = process.stdout.fileno()
        try:
            # The end is the program's exit and not the pipe's, which a background job can hold open.
            while process.poll() is None and time.monotonic() < deadline:
                chunk = _read(pipe, 0.05)
                if chunk:
                    capture.add(chunk)
                    if watch:
                        watch(chunk)
                elif chunk is not None:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(deadline - time.monotonic())
            status = process.poll()
        finally:
            if not contained:
                _kill_strays(process.pid, marker)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and (chunk := _read(pipe, 0.2)):
            capture.add(chunk)
    return Finished(128 - status if status and status < 0 else status, capture.text())


def _read(pipe: int, seconds: float) -> bytes | None:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return os.read(pipe, 1 << 16) if poller.poll(seconds * 1000) else None


def _kill_strays(leader: int, marker: str) -> None:
    """Kill the tree, with what left its process group. Those that lost their parent still carry the marker.

    All are stopped before any is killed: a shell that saw its child die would go on to its next command.
    """
    import psutil  # 20 ms that a confined command does not need

    def find() -> set[psutil.Process]:
        found = set()
        with contextlib.suppress(psutil.Error):
            found = set(psutil.Process(leader).children(recursive=True))
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if (candidate := psutil.Process(pid)).environ().get(_MARKER) == marker:
                    found.add(candidate)
        return found

    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGSTOP)
    stopped: set[psutil.Process] = set()
    for _ in range(_SWEEPS):
        if not (running := find() - stopped):
            break
        for stray in running:
            with contextlib.suppress(psutil.Error):
                stray.suspend()
        stopped |= running
    for stray in stopped:
        with contextlib.suppress(psutil.Error):
            stray.kill()
