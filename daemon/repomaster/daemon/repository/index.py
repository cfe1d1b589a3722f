"""Keeping the index of one tree up to date."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, msgpack

from repomaster.daemon.repository.cache import Cache
from repomaster.daemon.repository.corpus import Corpus
from repomaster.daemon.repository.record import Record
from repomaster.daemon.repository.snapshot import Snapshot
from repomaster.daemon.repository.walk import Stamp, Walker
from repomaster.daemon.repository.worker import Batch, parse_files, parse_in_workers
from repomaster.shared.report import Reporter

T = TypeVar("T")

# Up to here, parsing takes less time than starting a child process would.
_INLINE_BYTES = 400_000
_INLINE_FILES = 200

_RECORD = msgpack.Decoder(Record | None)


class Index:
    def __init__(self, root: str, caches: Path, private: Collection[str]) -> None:
        self._root = root
        self._walker = Walker(root, private)
        self._cache = Cache(caches, root)
        self._lock = asyncio.Lock()
        # A cancelled caller's step runs on. With one thread, the next caller's steps come after it.
        self._thread = ThreadPoolExecutor(1, "index")
        self._files: dict[str, tuple[Stamp, Record | None]] = {}
        self._snapshot: Snapshot | None = None

    async def refresh(self, reporter: Reporter) -> Snapshot:
        """What was parsed before a cancellation is kept, so the next call carries on from there."""
        label = f"Indexing {Path(self._root).name}"
        if self._snapshot is None:
            reporter.progress(label)
        async with self._lock:
            stale = await self._run(self._find_stale)
            done = 0

            async def deliver(batch: Batch) -> None:
                nonlocal done
                await self._run(lambda: self._keep(batch, stale))
                done += len(batch)
                reporter.progress(label, done, len(stale))

            if len(stale) > _INLINE_FILES or sum(stamp.size for stamp in stale.values()) > _INLINE_BYTES:
                reporter.progress(label, 0, len(stale))
                await parse_in_workers(self._root, list(stale), deliver)
            elif stale:
                await self._run(lambda: self._keep(parse_files(self._root, list(stale)), stale))
            return await self._run(self._publish)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    async def _run(self, step: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, step)

    def _find_stale(self) -> dict[str, Stamp]:
        stamps = self._walker.walk()
        if not self._files:
            for key, stamp, record in self._cache.load():
                with suppress(DecodeError):
                    self._files[key.decode()] = (msgpack.decode(stamp, type=Stamp), _RECORD.decode(record))
        if removed := self._files.keys() - stamps.keys():
            self._snapshot = None
            self._cache.save([], [path.encode() for path in removed])
            for path in removed:
                del self._files[path]
        return {
            path: stamp
            for path, stamp in stamps.items()
            if not stamp.settled or path not in self._files or self._files[path][0] != stamp
        }

    def _keep(self, batch: Batch, stamps: dict[str, Stamp]) -> None:
        self._cache.save((path.encode(), msgpack.encode(stamps[path]), data) for path, data in batch.items())
        for path, data in batch.items():
            record = _RECORD.decode(data)
            if path not in self._files or self._files[path][1] != record:
                self._snapshot = None
            self._files[path] = (stamps[path], record)

    def _publish(self) -> Snapshot:
        if self._snapshot is None:
            records = {
                path: record for path, (_, record) in sorted(self._files.items()) if record is not None
            }
            self._snapshot = Snapshot(self._root, Corpus(records))
        return self._snapshot
