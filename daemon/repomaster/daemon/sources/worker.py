"""The child process that reads and masks transcripts, so that gigabytes of JSON neither slow nor swell the daemon."""

import asyncio
import functools
import json
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from repomaster.daemon import child
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.paths import Paths

_IDLE_SECONDS = 60
_ENV = ("PATH", "HOME")  # for git, which tells a folder's project


class ReadingJob(NamedTuple):
    kind: str
    path: str
    cursor: dict[str, Any]
    forgotten: list[str]  # fingerprints
    wants_entries: bool


class Gained(NamedTuple):
    """What a transcript has gained."""

    error: str
    threads: list[list[Message]]
    folders: list[str]  # for each thread, a name that may be shown
    continues: bool
    entries: dict[str, list[list[str]]]
    cursor: dict[str, Any]
    skipped: dict[str, int]

    @staticmethod
    def nothing(error: str) -> "Gained":
        return Gained(error, [], [], False, {}, {}, {})


class Worker:
    """The daemon's side. Jobs and reports are JSON text, which unlike MessagePack carries what is not UTF-8."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._child: child.Child | None = None
        self._used = 0.0

    async def read(self, job: ReadingJob) -> Gained:
        try:
            if not self._child or not self._child.alive:
                self._child = child.Child(
                    __name__, {name: os.environ[name] for name in _ENV if name in os.environ}
                )
                await self._child.send(json.dumps(self._paths))
            await self._child.send(json.dumps(job))
            report = await self._child.receive(str)
        except child.ChildEnded as ended:
            return Gained.nothing(f"the reader ended ({ended})")
        except asyncio.CancelledError:
            await self.stop()  # its report would be taken for that of the next file
            raise
        self._used = time.monotonic()
        return Gained(*json.loads(report))

    async def stop_if_idle(self) -> None:
        if time.monotonic() - self._used > _IDLE_SECONDS:
            await self.stop()

    async def stop(self) -> None:
        running, self._child = self._child, None
        if running:
            await running.stop()


def main() -> None:
    from repomaster.shared.transfer.faults import Fault

    os.nice(10)
    paths = Paths(*json.loads(child.read_job(str)))
    while True:
        job = ReadingJob(*json.loads(child.read_job(str)))
        try:
            gained = _read(job, paths)
        except (Fault, RepoMasterError, OSError) as fault:
            is_plain = isinstance(fault, OSError) and fault.filename in (job.path, None)
            gained = Gained.nothing((is_plain and getattr(fault, "strerror", "")) or str(fault).rstrip("."))
        child.report(json.dumps(gained))


def _read(job: ReadingJob, paths: Paths) -> Gained:
    from repomaster.shared.transfer.collector import UNUSABLE, Collector
    from repomaster.shared.transfer.masking import MARK
    from repomaster.shared.transfer.transcripts import READERS
    from repomaster.shared.transfer.turns import set_projects

    into = Collector(_redactor(tuple(job.forgotten)))
    into.entries = {} if job.wants_entries else None
    with open(job.path, "rb") as file:
        cursor = READERS[job.kind].read(file, job.path, job.cursor, into)
    threads, folders = [thread.messages for thread in into.threads], []
    for messages in threads:
        set_projects(messages, paths)
        cwd = next((message["cwd"] for message in messages if "cwd" in message), "")
        name = os.path.basename(cwd.replace("\\", "/").rstrip("/"))
        folders.append("" if MARK in name or into.redact(cwd) != cwd else name)
    entries = {id: list(map(list, each)) for id, each in (into.entries or {}).items()}
    skipped = {reason: into.skipped[reason] for reason in UNUSABLE if into.skipped[reason]}
    return Gained("", threads, folders, into.continues, entries, cursor, skipped)


@functools.lru_cache(maxsize=1)
def _redactor(fingerprints: tuple[str, ...]) -> Callable[[str], str]:
    if not fingerprints:
        return str
    from repomaster.daemon.history.forgotten import Forgotten  # loads numpy

    forgotten = Forgotten(fingerprints)
    return lambda text: functools.reduce(
        lambda kept, phrase: phrase.redact(kept), forgotten.phrases_in(text), text
    )


if __name__ == "__main__":
    main()
