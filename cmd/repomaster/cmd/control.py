"""Finds, starts and stops the daemon's process."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import psutil

from repomaster.cmd import client, service
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.requests import Status, Stop
from repomaster.shared.report import Reporter, Silent

_ANSWER_SECONDS = 10
_EXIT_SECONDS = 20


def status(paths: Paths) -> dict[str, Any] | None:
    """None when no daemon runs. Starts nothing."""
    if _sleeps_under_systemd(paths):
        return None
    try:
        return dict(client.request(paths, Status(), Silent(), start=False, patience=_ANSWER_SECONDS))
    except (client.NoDaemon, client.DaemonGone):
        return None


def start(paths: Paths) -> dict[str, Any]:
    return dict(client.request(paths, Status(), Silent()))


def stop(paths: Paths, reporter: Reporter) -> bool:
    """Returns once our daemon, and another version's beside it, have ended; False when there was none."""
    stopped = _stop_one(paths, reporter)
    if stopped and not service.owns(paths):
        _stop_one(paths, reporter)
    return stopped


def _stop_one(paths: Paths, reporter: Reporter) -> bool:
    """One that is stuck is killed."""
    if _sleeps_under_systemd(paths):
        return False
    with contextlib.suppress(psutil.NoSuchProcess):
        try:
            pid = client.request(paths, Stop(), reporter, start=False, patience=_ANSWER_SECONDS)["pid"]
        except (client.NoDaemon, client.DaemonGone):
            return False
        except client.DaemonSilent:
            if not (process := _recorded_process(paths)):
                raise
            process.kill()
        else:
            process = psutil.Process(pid)
        deadline = time.monotonic() + _EXIT_SECONDS
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.01)
    return True


def _sleeps_under_systemd(paths: Paths) -> bool:
    """There, merely connecting would start the daemon."""
    return service.owns(paths) and _recorded_process(paths) is None


def _recorded_process(paths: Paths) -> psutil.Process | None:
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int(Path(paths.pid_file).read_text()))
        # After a crash, the number may have gone to a process that began later.
        is_ours = process.create_time() < os.path.getmtime(paths.pid_file) + 2
        if is_ours and any("repomaster" in word for word in process.cmdline()):
            return process
    return None
