"""Tells a damaged file from one that a program without our lock, such as `cp`, is still writing."""

import contextlib
import fcntl
import os
import signal
import sys
import time

_QUIET_SECONDS = 0.25
_QUIET_SECONDS_WITHOUT_LEASES = 2.0


def is_being_written(path: os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        has_writer = _has_writer(file.fileno())
        age = time.time() - os.fstat(file.fileno()).st_mtime
    quiet = _QUIET_SECONDS_WITHOUT_LEASES if has_writer is None else _QUIET_SECONDS
    return has_writer or abs(age) < quiet


def _has_writer(descriptor: int) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing. None where there are no leases."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would end us
            try:
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return False
    return None
