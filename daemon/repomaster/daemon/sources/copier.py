"""Takes what transcripts have gained from the worker to the intake, and then moves their cursors.

A kill in between only makes the same messages come again, and the intake knows them by their ids.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from repomaster.daemon.history.intake import Incoming, Intake
from repomaster.daemon.sources import cursors
from repomaster.daemon.sources.format2 import EarlierCopies
from repomaster.daemon.sources.registry import Transcript
from repomaster.daemon.sources.worker import Gained, ReadingJob, Worker
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.ids import derived_id
from repomaster.shared.marks import FORGOTTEN, Marks
from repomaster.shared.naming import COPIED_PREFIX, Address, derived_name
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter

T = TypeVar("T")
_Batch = list[tuple[Transcript, Gained]]

_READ_AHEAD = 32  # transcripts, which are then stored together


class Copier:
    def __init__(self, paths: Paths, intake: Intake, marks: Marks, earlier: EarlierCopies) -> None:
        self._paths, self._intake, self._marks, self._earlier = paths, intake, marks, earlier
        self.worker = Worker(paths)
        self.added = 0  # messages

    async def copy(
        self, transcripts: list[Transcript], is_wanted: Callable[[Transcript], bool], reporter: Reporter
    ) -> AsyncGenerator[tuple[Transcript, str], None]:
        """Gives each once it is stored, with the cause if it could not be."""
        queue: asyncio.Queue[tuple[Transcript, Gained] | None] = asyncio.Queue()
        room = asyncio.Semaphore(_READ_AHEAD)
        failed: set[Transcript] = set()

        async def read() -> None:
            starts = await self.with_cursors(lambda opened: opened.load(transcripts))
            for transcript, cursor in zip(transcripts, starts, strict=True):
                while is_wanted(transcript) and transcript not in failed:
                    await room.acquire()
                    is_first = (not cursor or "more" in cursor) and self._earlier.exist
                    forgotten = list(self._marks.in_force(FORGOTTEN))
                    job = ReadingJob(transcript.source.kind, transcript.path, cursor, forgotten, is_first)
                    queue.put_nowait((transcript, gained := await self.worker.read(job)))
                    if "more" not in (cursor := gained.cursor):
                        break

        reading = asyncio.create_task(read())
        reading.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            is_last = False
            while not is_last:
                waiting = [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
                batch, is_last = list(filter(None, waiting)), waiting[-1] is None
                for _ in batch:
                    room.release()
                async for transcript, error in self._store_each(batch, failed, reporter):
                    yield transcript, error
            await reading
        finally:
            reading.cancel()
            await asyncio.wait([reading])

    async def with_cursors(self, use: Callable[[cursors.Cursors], T]) -> T:
        def run() -> T:
            with cursors.opened(self._paths) as opened:
                return use(opened)

        return await asyncio.to_thread(run)

    async def _store_each(
        self, batch: _Batch, failed: set[Transcript], reporter: Reporter
    ) -> AsyncGenerator[tuple[Transcript, str], None]:
        """Together, or else one by one, so that a conversation that cannot be written holds up no other."""
        is_stored = False
        with contextlib.suppress(OSError, RepoMasterError):
            await self._store(
                [each for each in batch if each[0] not in failed and not each[1].error], reporter
            )
            is_stored = True
        for transcript, gained in batch:
            if transcript in failed:  # in an earlier part, which its cursor must not pass
                continue
            error = gained.error
            try:
                if not (is_stored or error):
                    await self._store([(transcript, gained)], reporter)
            except (OSError, RepoMasterError) as fault:
                error = str(fault).rstrip(".")
            if error:
                failed.add(transcript)
            if error or "more" not in gained.cursor:
                yield transcript, error

    async def _store(self, batch: _Batch, reporter: Reporter) -> None:
        def save(opened: cursors.Cursors) -> None:
            for transcript, gained in batch:
                stamp = "" if "more" in gained.cursor else transcript.stamp
                opened.save(transcript._replace(stamp=stamp), gained.cursor, gained.skipped)

        if not batch:
            return
        found = await self.with_cursors(lambda opened: [list(_incoming(*each, opened)) for each in batch])
        threads = []
        for (transcript, gained), own in zip(batch, found, strict=True):
            for thread in own:
                address = await self._earlier.upgrade(transcript, thread, gained.entries, reporter)
                threads.append(replace(thread, address=address))
        results = await self._intake.add(threads, reporter)
        self.added += sum(len(result.ids) for result in results.values())
        await self.with_cursors(save)


def _incoming(transcript: Transcript, gained: Gained, opened: cursors.Cursors) -> Iterable[Incoming]:
    source = transcript.source
    for messages, folder in zip(gained.threads, gained.folders, strict=True):
        own = messages[0]["session"]
        session = opened.session_for(transcript, own, "" if gained.continues else messages[0]["id"])
        if session != own:  # it may be related after all, and is then as private as the other
            messages = [message | {"session": session, "parent": own} for message in messages]
        # Named after the folder and not the title, whose words `forget` could not take out of a name.
        label = derived_name(folder[:20] or "chat", "").rpartition("-")[0]
        name = f"{COPIED_PREFIX}{source.kind}-{label}-{derived_id(source.kind, session)[:10]}"
        yield Incoming(Address(source.user_id, "unified", name), messages, is_copy=True)
