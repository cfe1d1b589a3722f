"""Finds and kills every process of one program. Run as a module, it does so for a client that was killed."""

import contextlib
import json
import os
import signal
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MARKER = "REPOMASTER_PROCESS"
_UNLOCK_SECONDS = 0.5
_SWEEPS = 10  # a process can fork between being found and being stopped


def kill(leader: int, marker: str) -> None:
    """Kill the leader's session and descendants, and what left both but has the marker in its environment.

    All are stopped before any is killed: a shell that saw its child die would go on to its next command.
    A leader of 0 is not known.
    """
    import psutil  # 20 ms that a confined command does not need

    def find() -> set[psutil.Process]:
        found = set()
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                candidate = psutil.Process(pid)
                if (leader and os.getsid(pid) == leader) or candidate.environ().get(MARKER) == marker:
                    found.add(candidate)
        with contextlib.suppress(psutil.Error):
            found.update(psutil.Process(leader).children(recursive=True) if leader else ())
        return found

    if leader:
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
            if stray.name() == "git":
                _let_git_unlock(stray)
    for stray in stopped:
        with contextlib.suppress(psutil.Error):
            stray.kill()


def _let_git_unlock(git: "Process") -> None:
    """On SIGTERM git removes its lock files, which would block the user's next commit."""
    git.terminate()
    git.resume()
    deadline = time.monotonic() + _UNLOCK_SECONDS
    while git.status() != "zombie" and time.monotonic() < deadline:
        time.sleep(0.005)


if __name__ == "__main__":
    _cleanups, _marker, _leader = sys.argv[1:]
    kill(int(_leader), _marker)
    for _argv in json.loads(_cleanups):
        os.spawnvp(os.P_WAIT, _argv[0], _argv)
