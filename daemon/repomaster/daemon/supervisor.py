"""What systemd hands to a service, and what it wants to hear from it."""

import contextlib
import os
import socket

_FIRST_PASSED_FD = 3


def activated_socket() -> int | None:
    ours = os.environ.pop("LISTEN_PID", "") == str(os.getpid())
    return _FIRST_PASSED_FD if os.environ.pop("LISTEN_FDS", "0") != "0" and ours else None


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), f"\0{address[1:]}" if address.startswith("@") else address)
