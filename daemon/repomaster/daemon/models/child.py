"""Child processes that know only what they are told, and end when the daemon does."""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Mapping
from typing import IO, Any

_TO_RUN_PYTHON = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "LANG", "LC_ALL")


async def spawn(
    module: str, order: object, env: Mapping[str, str], stderr: IO[bytes] | None = None
) -> asyncio.subprocess.Process:
    """Run a module that starts with `take_order`. It reports on stdout, one JSON object a line."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=stderr,
        cwd="/",
        env={name: os.environ[name] for name in _TO_RUN_PYTHON if name in os.environ} | dict(env),
        start_new_session=True,  # Ctrl-C on a foreground daemon is the daemon's to handle
    )
    assert process.stdin
    process.stdin.write(json.dumps(order).encode() + b"\n")
    return process


async def end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.kill()
    await process.wait()


def how_it_ended(status: int) -> str:
    if status == -9:
        return "it was killed, perhaps for lack of memory"
    return f"signal {-status}" if status < 0 else f"exit status {status}"


def take_order() -> Any:
    """In the child: its order. The kernel closes stdin however the daemon dies, and then the child exits."""
    os.umask(0o077)
    order = json.loads(sys.stdin.buffer.readline())

    def wait_for_the_daemon() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=wait_for_the_daemon, daemon=True).start()
    return order


def tell(**report: object) -> None:
    """In the child: one report to the daemon."""
    print(json.dumps(report), flush=True)
