"""How the client runs a program: with bounded output, and leaving none of its processes behind."""

import contextlib
import json
import os
import re
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from repomaster.cmd import strays
from repomaster.shared.errors import CommandInterrupted

HEAD_BYTES = 300_000
TAIL_BYTES = 700_000  # a test runner's or compiler's verdict comes last
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0e-\x1f\x7f]")
# It reads the program's id, then waits for a second line. If the pipe closes instead, the client has died.
_WATCHDOG = 'read leader; read done || { kill -s STOP -- "-$leader"; exec "$0" -P -m "$@" "${leader:-0}"; }'

Watch = Callable[[bytes], None]


class Program(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str = "/"
    contained: bool = False  # its descendants end with it, as in a sandbox
    before_exec: Callable[[], None] | None = None  # runs in the child
    if_orphaned: Sequence[Sequence[str]] = ()  # commands that clean up after it when the client is killed


class Finished(NamedTuple):
    status: int | None  # None if it has not ended
    data: bytes  # stdout and stderr together

    @property
    def output(self) -> str:
        text = _ESCAPES.sub("", self.data.decode(errors="replace"))
        # A progress bar redraws its line; only the last drawing says anything.
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")).strip("\n")


class _Capture:
    """The start and the end of a stream. One thread may add while another takes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        with self._lock:
            self._kept += chunk
            if len(self._kept) > HEAD_BYTES + 2 * TAIL_BYTES:  # not at each chunk, as it moves the tail
                self._drop_middle()

    def take(self) -> bytes:
        with self._lock:
            self._drop_middle()
            kept, dropped = self._kept, self._dropped
            self._kept, self._dropped = bytearray(), 0
        if dropped:
            kept[HEAD_BYTES:HEAD_BYTES] = f"\n[... {dropped:,} bytes left out ...]\n".encode()
        return bytes(kept)

    def _drop_middle(self) -> None:
        extra = max(len(self._kept) - HEAD_BYTES - TAIL_BYTES, 0)
        del self._kept[HEAD_BYTES : HEAD_BYTES + extra]
        self._dropped += extra


class Child:
    """A running program. `stop` must be called, also after it has ended by itself."""

    def __init__(self, program: Program) -> None:
        self._contained = program.contained
        self._marker = os.urandom(8).hex()
        self._capture = _Capture()
        self._watchdog = _start_watchdog(self._marker, program.if_orphaned)
        try:
            # In a session of its own, the program can neither prompt on the terminal nor type into it.
            self._process = subprocess.Popen(
                program.argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=program.cwd,
                env={**program.env, strays.MARKER: self._marker},
                start_new_session=True,
                preexec_fn=program.before_exec,
            )
        except (OSError, ValueError, subprocess.SubprocessError):
            self._watchdog.communicate(b"\n\n")
            raise
        assert self._process.stdout and self._watchdog.stdin
        self.pid, self._pipe = self._process.pid, self._process.stdout
        self._watchdog.stdin.write(b"%d\n" % self._process.pid)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._pipe, selectors.EVENT_READ)

    def follow(self, seconds: float, watch: Watch | None = None) -> int | None:
        """Collect output for this long at most. The exit status, or None if the program still runs."""
        deadline = time.monotonic() + seconds
        # The end is the program's exit and not the pipe's, which a process that it left can hold open.
        while self._process.poll() is None and time.monotonic() < deadline:
            if self._read(0.05, watch) == b"":
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(deadline - time.monotonic())
        status = self._process.poll()
        return 128 - status if status and status < 0 else status

    def take_output(self) -> bytes:
        """What was collected since the last call."""
        return self._capture.take()

    def stop(self, watch: Watch | None = None) -> None:
        """Kill all of its processes, and collect the rest of their output."""
        # A sandbox that is killed while it starts up can leave its inner process, so look for that too.
        if not self._contained or self._process.poll() is None:
            strays.kill(self._process.pid, self._marker)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._watchdog.communicate(b"\n")
        with self._pipe, self._selector:
            deadline = time.monotonic() + 1
            while time.monotonic() < deadline and self._read(0.2, watch):
                pass

    def _read(self, seconds: float, watch: Watch | None) -> bytes | None:
        chunk = os.read(self._pipe.fileno(), 1 << 16) if self._selector.select(seconds) else None
        if chunk:
            self._capture.add(chunk)
            if watch:
                watch(chunk)
        return chunk


def run(program: Program, seconds: float, watch: Watch | None = None) -> Finished:
    """Run a program to its end, or kill it when its time is up."""
    child = Child(program)
    try:
        status = child.follow(seconds, watch)
    except BaseException as error:
        child.stop()
        if watch and isinstance(error, KeyboardInterrupt):
            raise CommandInterrupted(Finished(None, child.take_output()).output) from None
        raise
    child.stop(watch)
    return Finished(status, child.take_output())


def _start_watchdog(marker: str, if_orphaned: Sequence[Sequence[str]]) -> "subprocess.Popen[bytes]":
    """A shell costs a millisecond, so Python starts only when there is something to kill."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, sys.executable, strays.__name__, json.dumps(if_orphaned), marker],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
