"""A network that has only a loopback of its own, shared by the commands of one turn."""

import ctypes
import os
import time

from repomaster.cmd import process
from repomaster.shared.errors import RepoMasterError

_START_SECONDS = 20


class PrivateNetwork:
    """Bubblewrap can make a network namespace but not join one, so each command joins it before its exec.

    Open descriptors keep the namespaces alive, so the process that made them need not stay.
    """

    def __init__(self, bubblewrap: str) -> None:
        self._setns = ctypes.CDLL(None, use_errno=True).setns
        line = [bubblewrap, "--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/"]
        maker = process.Child(process.Program([*line, "/bin/sh", "-c", "echo $$; kill -s STOP $$"], {}))
        try:
            said, status, deadline = b"", None, time.monotonic() + _START_SECONDS
            while not said.endswith(b"\n") and status is None and time.monotonic() < deadline:
                status = maker.follow(0.005)
                said += maker.take_output()
            if said.strip().isdigit():
                self._namespaces = [
                    os.open(f"/proc/{int(said)}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")
                ]
                return
        finally:
            maker.stop()
        reason = " ".join((said + maker.take_output()).decode(errors="replace").split())[:200]
        raise RepoMasterError(f"Commands must have no network, but it cannot be cut off here ({reason}).")

    def join(self) -> None:
        """For a child, before it starts its program. If this raises, the program does not start."""
        for namespace in self._namespaces:
            if self._setns(namespace, 0) != 0:
                raise OSError(ctypes.get_errno(), "setns")

    def close(self) -> None:
        while self._namespaces:
            os.close(self._namespaces.pop())
