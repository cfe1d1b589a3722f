"""Parsing many files in child processes: in a thread it would hold the GIL against every conversation."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from msgspec import msgpack

from repomaster.daemon.repository.record import analyse
from repomaster.daemon.repository.source import read_text
from repomaster.shared.errors import RepoMasterError

Batch = dict[str, bytes]  # an encoded `Record | None` by path

_BATCH_FILES = 100
_FILES_PER_WORKER = 500
_MAX_WORKERS = 4


def parse_files(root: str, paths: Sequence[str]) -> Batch:
    batch = {}
    for path in paths:
        text = read_text(root, path)
        batch[path] = msgpack.encode(None if text is None else analyse(path, text))
    return batch


async def parse_in_workers(
    root: str, paths: Sequence[str], deliver: Callable[[Batch], Awaitable[None]]
) -> None:
    """No child outlives the call, however it ends."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(cores, _MAX_WORKERS, len(paths) // _FILES_PER_WORKER + 1)
    try:
        async with asyncio.TaskGroup() as group:
            for first in range(count):
                group.create_task(_supervise(root, paths[first::count], deliver))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _supervise(root: str, paths: Sequence[str], deliver: Callable[[Batch], Awaitable[None]]) -> None:
    pipe = asyncio.subprocess.PIPE
    # The child needs to find this package and nothing else: no key in the environment reaches it.
    env = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path))),
        "OMP_NUM_THREADS": "1",
    }
    env |= {name: os.environ[name] for name in ("LANG", "LC_ALL", "LD_LIBRARY_PATH") if name in os.environ}
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, env=env, cwd="/"
    )
    assert child.stdin is not None and child.stdout is not None
    try:
        child.stdin.write(msgpack.encode((os.fsencode(root), paths)))
        child.stdin.close()
        while size := int.from_bytes(await child.stdout.readexactly(8)):
            await deliver(msgpack.decode(await child.stdout.readexactly(size), type=Batch))
        await child.wait()
    except asyncio.IncompleteReadError:
        status = await child.wait()
        raise RepoMasterError(
            f"Indexing {root} stopped with status {status}; see `repomaster daemon logs`, and ask again."
        ) from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.stdout.read()  # `wait` returns only once the pipe is drained
        await child.wait()


def _serve() -> None:
    # End quietly with a daemon that was killed or interrupted.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # parsing makes no cycles, and collecting would keep walking the vocabulary
    root, paths = msgpack.decode(sys.stdin.buffer.read(), type=tuple[bytes, list[str]])
    for first in range(0, len(paths), _BATCH_FILES):
        frame = msgpack.encode(parse_files(os.fsdecode(root), paths[first : first + _BATCH_FILES]))
        sys.stdout.buffer.write(len(frame).to_bytes(8) + frame)
        sys.stdout.buffer.flush()
    sys.stdout.buffer.write(bytes(8))


if __name__ == "__main__":
    _serve()
