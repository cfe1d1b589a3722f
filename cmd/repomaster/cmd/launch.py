"""Starts the daemon when none is listening."""

import os
import subprocess
import sys
import threading

from repomaster.cmd import service
from repomaster.shared.hidden import LOCATION_VARIABLES
from repomaster.shared.listener import claim, is_listening
from repomaster.shared.paths import Paths

# The daemon outlives this terminal and serves others: keys and proxies reach it with each request.
_INHERITED = (
    "HOME",
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    *LOCATION_VARIABLES,
)
DAEMON = (sys.executable, "-P", "-m", "repomaster.daemon.main")


def start_service(paths: Paths) -> bool:
    """Whether systemd now listens at the common socket."""
    return service.owns(paths) and service.start_socket() and is_listening(paths.socket)


def start_daemon(paths: Paths) -> None:
    """Listen first and hand the socket over, as systemd does.

    Clients that start together then queue on it, none has to poll, and all of them see at once when
    the daemon fails to start.
    """
    listener = claim(paths)
    if listener is None:
        return
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | service.location()
    try:
        daemon = subprocess.Popen(
            [*DAEMON, "--fd", str(listener)],
            pass_fds=[listener],
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    finally:
        os.close(listener)
    # A long-lived caller, such as `chat` or a program that uses the API, must not collect zombies.
    threading.Thread(target=daemon.wait, daemon=True).start()
