"""Decides when transcripts are copied."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from repomaster.daemon.background import BackgroundTasks
from repomaster.daemon.memory import Indexer
from repomaster.daemon.sources import registry
from repomaster.daemon.sources.copier import Copier
from repomaster.daemon.sources.cursors import Cursors, file_id
from repomaster.daemon.sources.registry import Source, Transcript
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter, Silent

T = TypeVar("T")

_IDLE_SHARE = 0.002  # of one core, at most, goes to looking for changes
_MAX_PAUSE_SECONDS = 300
_INDEX_PAUSE_SECONDS = 1
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 3600
_COPYING = "Copying transcripts"

_log = logging.getLogger(__name__)


class _Failure(NamedTuple):
    transcript: Transcript
    cause: str
    pause: float
    retry_at: float


class Sources:
    def __init__(self, paths: Paths, copier: Copier, indexer: Indexer) -> None:
        self._paths, self._copier, self._indexer = paths, copier, indexer
        self._sync_lock = asyncio.Lock()
        self._background = BackgroundTasks()
        self._next_look = 0.0
        self._stamps: dict[str, str] | None = None  # of the files as they were last copied
        self._failures: dict[str, _Failure] = {}
        self._removed: set[Source] = set()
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
        gone = {each for each in registry.load(self._paths) if each.kind == kind and path in ("", each.path)}
        if not gone:
            raise RepoMasterError(f"{path or kind} is not followed; `repomaster sources list` shows what is.")
        await asyncio.to_thread(registry.update, self._paths, lambda old: [s for s in old if s not in gone])
        self._removed |= gone
        return sorted(each.path for each in gone)

    async def describe(self) -> list[dict[str, Any]]:
        return await self._describe(await asyncio.to_thread(self._look))

    async def sync(self, reporter: Reporter) -> dict[str, Any]:
        before = self._copier.added
        while self._sync_lock.locked():
            reporter.progress(_COPYING, *self._progress)
            await asyncio.sleep(0.02)
        async with self._sync_lock:
            found = await asyncio.to_thread(self._look)
            await self._copy(await self._changed(found), reporter)
        await self._index_copies(reporter)
        return {"added": self._copier.added - before, "sources": await self._describe(found)}

    async def catch_up(self, seconds: float, but: str = "") -> None:
        """Copy what has changed, waiting no longer than this. It passes over the file of the session `but`."""
        deadline = time.monotonic() + seconds
        await self._background.wait("follow", seconds)  # it may have looked before the latest change
        if not self._is_busy:
            self._background.start("follow", self._follow(but))
        await self._background.wait("follow", max(deadline - time.monotonic(), 0))

    async def sweep(self) -> None:
        if not self._is_busy:
            await self._copier.worker.stop_if_idle()
        if not self._is_busy and time.monotonic() >= self._next_look:
            self._background.start("follow", self._follow())

    async def close(self) -> None:
        await self._background.cancel()
        await self._copier.worker.stop()

    @property
    def _is_busy(self) -> bool:
        return self._sync_lock.locked() or "follow" in self._background

    async def _follow(self, but: str = "") -> None:
        try:
            async with self._sync_lock:
                found, seconds = await asyncio.to_thread(_timed, self._look)
                if not but:
                    self._next_look = time.monotonic() + min(seconds / _IDLE_SHARE, _MAX_PAUSE_SECONDS)
                changed = filter(self._is_due, await self._changed(found))
                due = [each for each in changed if not _is_named_after(each, but)]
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
            self._stamps = await self._copier.with_cursors(Cursors.stamps)
        stamps = self._stamps or {}
        return [each for each in present if stamps.get(file_id(each)) != each.stamp]

    def _is_due(self, transcript: Transcript) -> bool:
        failure = self._failures.get(file_id(transcript))
        return not failure or failure.transcript != transcript or time.monotonic() >= failure.retry_at

    async def _copy(self, transcripts: list[Transcript], reporter: Reporter) -> None:
        if not transcripts:
            return
        indexing = asyncio.create_task(self._index_meanwhile())
        try:
            await self._copy_each(transcripts, reporter)
        finally:
            self._files_copied += 1  # a cancelled copy may have stored some more
            indexing.cancel()

    async def _index_copies(self, reporter: Reporter) -> None:
        """Looking through thousands of conversations would be most of a sync that has nothing new."""
        if (copied := self._files_copied) != self._files_indexed:
            await self._indexer.index_all(reporter)
            self._files_indexed = copied

    async def _index_meanwhile(self) -> None:
        """So that a long first copy and its indexing use two cores. A failure shows at the copy's end."""
        with contextlib.suppress(OSError, RepoMasterError):
            while True:
                await asyncio.sleep(_INDEX_PAUSE_SECONDS)
                await self._index_copies(Silent())

    async def _copy_each(self, transcripts: list[Transcript], reporter: Reporter) -> None:
        self._progress = 0, len(transcripts)
        reporter.progress(_COPYING, *self._progress)
        in_order = await asyncio.to_thread(lambda: sorted(transcripts, key=registry.age))
        copying = self._copier.copy(in_order, lambda each: each.source not in self._removed, reporter)
        async with contextlib.aclosing(copying):
            async for transcript, error in copying:
                self._files_copied += 1
                self._progress = self._progress[0] + 1, len(transcripts)
                reporter.progress(_COPYING, *self._progress)
                earlier = self._failures.pop(key := file_id(transcript), None)
                if error:
                    pause = min(2 * earlier.pause, _LAST_RETRY_SECONDS) if earlier else _FIRST_RETRY_SECONDS
                    self._failures[key] = _Failure(transcript, error, pause, time.monotonic() + pause)
                elif self._stamps is not None:
                    self._stamps[key] = transcript.stamp

    async def _describe(self, found: dict[Source, list[Transcript] | OSError]) -> list[dict[str, Any]]:
        waiting = await self._changed(found)
        described = []
        for source, listed in found.items():
            own = [each for each in waiting if each.source == source]
            failures = filter(None, (self._failures.get(file_id(each)) for each in own))
            problems = [f"{failure.transcript.path}: {failure.cause}" for failure in failures]
            if isinstance(listed, OSError) and not isinstance(listed, FileNotFoundError):
                problems.append(f"{source.path}: {listed.strerror}")
            totals = await self._totals(source)
            counts = {"transcripts": len(listed) if isinstance(listed, list) else 0, "waiting": len(own)}
            described.append(
                {"kind": source.kind, "path": source.path, **counts, **totals, "problems": problems}
            )
        return described

    async def _totals(self, source: Source) -> dict[str, Any]:
        ids, skipped = await self._copier.with_cursors(
            lambda each: (each.sessions(source), each.skipped(source))
        )
        held = [
            each
            for each in await self._indexer.catalog.sessions_with(ids)
            if each.address.user_id == source.user_id
        ]
        conversations, messages = len({each.address for each in held}), sum(each.messages for each in held)
        return {"conversations": conversations, "messages": messages, "skipped": skipped}


def _is_named_after(transcript: Transcript, session: str) -> bool:
    """Gemini CLI's names end with the start of the id."""
    name = os.path.splitext(os.path.basename(transcript.path))[0]
    return bool(session) and (session in name or name.endswith(f"-{session[:8]}"))


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the processor time that it took."""
    start = time.thread_time()
    return work(), time.thread_time() - start
