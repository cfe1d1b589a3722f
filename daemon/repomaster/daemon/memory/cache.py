"""Keeping a conversation's database usable, whatever happens to its file."""

import asyncio
import contextlib
import logging
import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from repomaster.daemon.memory.database import Database, Outdated
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message

T = TypeVar("T")

log = logging.getLogger(__name__)


def delete(file: Path) -> None:
    """Remove a database with its journals, which hold words of the conversation too."""
    for suffix in ("-wal", "-shm", "-journal", ""):
        path = Path(f"{file}{suffix}")
        if path.exists():
            path.unlink(missing_ok=True)


class Cache:
    """Runs work on the database in a thread, one piece at a time. Nothing is opened until then."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.on_disk = True
        self._database: Database | None = None
        self._closed = False
        # A cancelled caller's thread runs on, so an asyncio lock would be released too early.
        self._lock = threading.Lock()

    @property
    def exists(self) -> bool:
        return self._database is not None or (self.on_disk and os.path.exists(self.file))

    async def use(self, messages: list[Message], work: Callable[[Database], T]) -> T:
        """`work` gets a database that describes `messages`, or a beginning of them. It may run again."""
        return await asyncio.to_thread(self._use, messages, work)

    async def close(self) -> None:
        self._closed = True
        if self._database or self._lock.locked():
            await asyncio.to_thread(self._close)

    def _use(self, messages: list[Message], work: Callable[[Database], T]) -> T:
        with self._lock:
            if self._closed:  # work that was queued must not bring back an erased file
                raise RepoMasterError("The conversation changed while it was being read; ask again.")
            for last_try_on_disk in (False, True):
                try:
                    return self._attempt(messages, work)
                except (Outdated, sqlite3.Error, OSError, ValueError, TypeError) as error:
                    # SQLite keeps no checksums, so damage can also show as a value of the wrong kind.
                    log.info("Rebuilding %s: %r", self.file, error)
                    self._release()
                    with contextlib.suppress(OSError):
                        delete(self.file)
                    self.on_disk = self.on_disk and not last_try_on_disk
            log.warning("Cannot write %s; its indexes are kept in memory", self.file)
            return self._attempt(messages, work)

    def _attempt(self, messages: list[Message], work: Callable[[Database], T]) -> T:
        self._database = self._database or Database(self.file if self.on_disk else None)
        self._database.follow(messages)
        return work(self._database)

    def _close(self) -> None:
        with self._lock:
            self._release()

    def _release(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
