"""Which terminal a command runs in."""

import contextlib
import os

_PSEUDO_TERMINAL_MAJOR = 136


def current_terminal() -> str:
    """A name for it, or nothing. It holds the device's age, as a new window may get a closed one's device."""
    for descriptor in (2, 0, 1):
        if os.isatty(descriptor):
            return _name(os.fstat(descriptor))
    # Every stream is redirected. Linux still tells.
    with contextlib.suppress(OSError, ValueError, IndexError), open("/proc/self/stat", "rb") as file:
        device = int(file.read().rpartition(b")")[2].split()[4])
        if os.major(device) == _PSEUDO_TERMINAL_MAJOR:
            return _name(os.stat(f"/dev/pts/{os.minor(device)}"))
    return ""


def _name(device: os.stat_result) -> str:
    return f"{device.st_rdev:x}-{device.st_ctime_ns:x}"
