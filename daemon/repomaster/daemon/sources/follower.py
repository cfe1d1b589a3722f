"""Decides when transcripts are copied, and keeps the copies in step with what the user erases."""

import asyncio
import contextlib
import functools
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from repomaster.daemon.child import Child, ChildEnded
from repomaster.daemon.sources import ledger, registry
from repomaster.daemon.sources.registry import Source, Transcript
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Reporter, Silent

T = TypeVar("T")

_IDLE_SHARE = 0.002  # of one core, at most, goes to looking for changes
_MAX_PAUSE_SECONDS = 300
_INDEX_PAUSE_SECONDS = 1
_WORKER_IDLE_SECONDS = 60
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 3600
_WORKER_ENV = ("PATH", "HOME")  # for git, which tells a folder's project
_COPYING = "Copying transcripts"

_log = logging.getLogger(__name__)


class _Failure(NamedTuple):
    transcript: Transcript
    cause: str
    pause: float
    retry_at: float


class Sources:
    """`index` returns once every conversation on disk is searchable by keywords."""

    def __init__(self, paths: Paths, index: Callable[[Reporter], Awaitable[object]]) -> None:
        self._paths, self._index = paths, index
        self._sync_lock = asyncio.Lock()
        self._background: asyncio.Task[None] | None = None
        self._next_look = 0.0
        self._worker: Child | None = None
        self._worker_used = 0.0
        self._stamps: dict[bytes, str] | None = None  # of the files as they were last copied
        self._failures: dict[bytes, _Failure] = {}
        self._removed: set[Source] = set()
        self._added = 0
        self._files_copied, self._files_indexed = 0, -1  # an earlier daemon may have left some unindexed
        self._progress = 0, 0

    async def add(self, source: Source) -> dict[str, Any]:
        try:
            found = await asyncio.to_thread(registry.transcripts, source)
        except OSError as error:
            advice = f"give the place as `repomaster sources add {source.kind} PATH`"
            raise RepoMasterError(f"Cannot read {source.path} ({error.strerror}); {advice}.") from None

        def with_source(sources: list[Source]) -> list[Source]:
            return [*(each for each in sources if each[:2] != source[:2]), source]

        await asyncio.to_thread(registry.update, self._paths, with_source)
        self._removed.discard(source)
        self._stamps, self._next_look = None, 0
        return {"transcripts": len(found), "bytes": sum(each.size for each in found)}

    async def remove(self, kind: str, path: str) -> list[str]:
        """The ledger stays, so that adding it again brings back nothing that was deleted."""
        gone = {each for each in registry.load(self._paths) if each.kind == kind and path in ("", each.path)}
        if not gone:
            raise RepoMasterError(f"{path or kind} is not followed; `repomaster sources list` shows what is.")
        await asyncio.to_thread(registry.update, self._paths, lambda old: [s for s in old if s not in gone])
        self._removed |= gone
        return sorted(each.path for each in gone)

    async def describe(self) -> list[dict[str, Any]]:
        return await self._describe(await asyncio.to_thread(self._look))

    async def sync(self, reporter: Reporter) -> dict[str, Any]:
        before = self._added
        while self._sync_lock.locked():
            reporter.progress(_COPYING, *self._progress)
            await asyncio.sleep(0.02)
        async with self._sync_lock:
            found = await asyncio.to_thread(self._look)
            await self._copy(await self._changed(found), reporter)
        await self._index_copies(reporter)
        return {"added": self._added - before, "sources": await self._describe(found)}

    async def sweep(self) -> None:
        if self._sync_lock.locked() or (self._background and not self._background.done()):
            return
        if self._worker and time.monotonic() - self._worker_used > _WORKER_IDLE_SECONDS:
            await self._stop_worker()
        if time.monotonic() >= self._next_look:
            self._background = asyncio.create_task(self._follow())

    async def close(self) -> None:
        if self._background:
            self._background.cancel()
            await asyncio.wait([self._background])
        await self._stop_worker()

    async def forget(self, phrase: Phrase) -> None:
        """Also without a source, since one that is added later may have the text."""

        def record() -> None:
            from repomaster.daemon.sources import forgotten

            with registry.state_lock(self._paths):
                forgotten.record(self._paths, phrase)

        await asyncio.to_thread(record)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        if copied := [message for message in removed if "source" in message]:
            await self._change_ledger(lambda opened: opened.note_deleted(address, copied))

    async def rename(self, old: Address, new: Address) -> None:
        if os.path.isdir(registry.state_folder(self._paths)):
            await self._change_ledger(lambda opened: opened.rename(old, new))

    async def _follow(self) -> None:
        try:
            async with self._sync_lock:
                found, seconds = await asyncio.to_thread(_timed, self._look)
                self._next_look = time.monotonic() + min(seconds / _IDLE_SHARE, _MAX_PAUSE_SECONDS)
                due = [each for each in await self._changed(found) if self._is_due(each)]
                await self._copy(due, Silent())
            if due:
                await self._index_copies(Silent())
        except (OSError, RepoMasterError) as error:
            self._next_look = time.monotonic() + _MAX_PAUSE_SECONDS
            _log.warning("Cannot follow the sources: %s", error)

    def _look(self) -> dict[Source, list[Transcript] | OSError]:
        found: dict[Source, list[Transcript] | OSError] = {}
        for source in registry.load(self._paths):
            try:
                found[source] = registry.transcripts(source)
            except OSError as error:
                found[source] = error
        return found

    async def _changed(self, found: dict[Source, list[Transcript] | OSError]) -> list[Transcript]:
        present = [each for listed in found.values() if isinstance(listed, list) for each in listed]
        if present and self._stamps is None:
            self._stamps = await asyncio.to_thread(self._with_ledger, ledger.Ledger.stamps)
        stamps = self._stamps or {}
        return [each for each in present if stamps.get(ledger.file_id(each)) != each.stamp]

    def _is_due(self, transcript: Transcript) -> bool:
        failure = self._failures.get(ledger.file_id(transcript))
        return not failure or failure.transcript != transcript or time.monotonic() >= failure.retry_at

    async def _copy(self, transcripts: list[Transcript], reporter: Reporter) -> None:
        indexing = asyncio.create_task(self._index_meanwhile())
        try:
            await self._copy_each(transcripts, reporter)
        finally:
            indexing.cancel()

    async def _index_copies(self, reporter: Reporter) -> None:
        """Looking through thousands of conversations would be most of a sync that has nothing new."""
        if (copied := self._files_copied) != self._files_indexed:
            await self._index(reporter)
            self._files_indexed = copied

    async def _index_meanwhile(self) -> None:
        """So that a long first copy and its indexing use two cores. A failure shows at the copy's end."""
        with contextlib.suppress(OSError, RepoMasterError):
            while True:
                await asyncio.sleep(_INDEX_PAUSE_SECONDS)
                await self._index_copies(Silent())

    async def _copy_each(self, transcripts: list[Transcript], reporter: Reporter) -> None:
        for done, transcript in enumerate(transcripts):
            if transcript.source in self._removed:
                continue
            self._progress = done, len(transcripts)
            reporter.progress(_COPYING, *self._progress)
            key, result = ledger.file_id(transcript), await self._ask_worker(transcript)
            self._files_copied += 1
            self._added += result.get("added", 0)
            for warning in result.get("warnings", []):
                reporter.notice(f"Warning: {warning}")
            earlier = self._failures.pop(key, None)
            if result["error"]:
                pause = min(2 * earlier.pause, _LAST_RETRY_SECONDS) if earlier else _FIRST_RETRY_SECONDS
                self._failures[key] = _Failure(transcript, result["error"], pause, time.monotonic() + pause)
            elif self._stamps is not None:
                self._stamps[key] = transcript.stamp

    async def _ask_worker(self, transcript: Transcript) -> dict[str, Any]:
        try:
            if not self._worker or not self._worker.alive:
                env = {name: os.environ[name] for name in _WORKER_ENV if name in os.environ}
                self._worker = Child("repomaster.daemon.sources.worker", env)
                await self._worker.send(json.dumps(self._paths))
            await self._worker.send(json.dumps(transcript))
            result: dict[str, Any] = json.loads(await self._worker.receive(str))
        except ChildEnded as ended:
            return {"error": f"the reader ended ({ended})"}
        except asyncio.CancelledError:
            self._files_copied += 1  # perhaps
            await self._stop_worker()  # its report would be taken for that of the next file
            raise
        self._worker_used = time.monotonic()
        return result

    async def _stop_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.stop()

    async def _describe(self, found: dict[Source, list[Transcript] | OSError]) -> list[dict[str, Any]]:
        waiting = await self._changed(found)
        described = []
        for source, listed in found.items():
            own = [each for each in waiting if each.source == source]
            failures = filter(None, (self._failures.get(ledger.file_id(each)) for each in own))
            problems = [f"{failure.transcript.path}: {failure.cause}" for failure in failures]
            if isinstance(listed, OSError) and not isinstance(listed, FileNotFoundError):
                problems.append(f"{source.path}: {listed.strerror}")
            totals = await asyncio.to_thread(
                self._with_ledger, functools.partial(ledger.Ledger.totals, source=source)
            )
            counts = {"transcripts": len(listed) if isinstance(listed, list) else 0, "waiting": len(own)}
            described.append(
                {"kind": source.kind, "path": source.path, **counts, **totals, "problems": problems}
            )
        return described

    def _with_ledger(self, query: Callable[[ledger.Ledger], T]) -> T:
        with ledger.opened(self._paths) as opened:
            return query(opened)

    async def _change_ledger(self, change: Callable[[ledger.Ledger], None]) -> None:
        def locked() -> None:
            with registry.state_lock(self._paths):
                self._with_ledger(change)

        await asyncio.to_thread(locked)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the processor time that it took."""
    start = time.thread_time()
    return work(), time.thread_time() - start
