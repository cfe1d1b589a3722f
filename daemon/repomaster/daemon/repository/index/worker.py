"""Parsing many files at once, on several cores."""

import asyncio
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from msgspec import msgpack

from repomaster.daemon import child
from repomaster.daemon.repository.parsing.record import analyse
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.tree.text import read_text

Batch = dict[str, bytes]  # an encoded `Record | None` by path

_BATCH_FILES = 100
_FILES_PER_WORKER = 500
_MAX_WORKERS = 4


def parse_in_batches(root: str, paths: Sequence[str], deliver: Callable[[Batch], None]) -> None:
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    count = min(cores, _MAX_WORKERS, len(paths) // _FILES_PER_WORKER + 1)
    if count == 1:
        for batch in _batches(root, paths):
            deliver(batch)
        return

    async def run_workers() -> None:
        await asyncio.gather(*(_run_worker(root, paths[first::count], deliver) for first in range(count)))

    asyncio.run(run_workers())


def _batches(root: str, paths: Sequence[str]) -> Iterator[Batch]:
    """A batch ends early after a second, so that slow files still show progress."""
    batch: Batch = {}
    started = time.monotonic()
    for path in paths:
        text = read_text(root, path)
        batch[path] = msgpack.encode(None if text is None else analyse(path, text))
        if len(batch) == _BATCH_FILES or time.monotonic() - started > 1:
            yield batch
            batch, started = {}, time.monotonic()
    if batch:
        yield batch


async def _run_worker(root: str, paths: Sequence[str], deliver: Callable[[Batch], None]) -> None:
    worker = child.Child(__name__, {"OMP_NUM_THREADS": "1"})
    try:
        await worker.send((os.fsencode(root), paths))
        while batch := await worker.receive(Batch):
            deliver(batch)
    except child.ChildEnded as ending:
        raise RepoMasterError(
            f"Indexing {root} stopped ({ending}); see `repomaster daemon logs`, and ask again."
        ) from None
    finally:
        await worker.stop()


def _serve() -> None:
    gc.disable()  # parsing makes no cycles, and collecting would keep walking the vocabulary
    root, paths = child.read_job(tuple[bytes, list[str]])
    for batch in _batches(os.fsdecode(root), paths):
        child.report(batch)
    child.report({})


if __name__ == "__main__":
    _serve()
