"""Keeping a conversation's database usable, whatever happens to its file."""

import asyncio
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

# Damage is cured by one rebuild. A second failure means a disk that is full or read-only.
_MAX_FAILURES = 2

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
        self._failures = 0
        self._database: Database | None = None
        self._closed = False
        # A cancelled caller's thread runs on, so an asyncio lock would be released too early.
        self._lock = threading.Lock()

    @property
    def on_disk(self) -> bool:
        return self._failures < _MAX_FAILURES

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
            while True:
                try:
                    self._database = self._database or Database(self.file if self.on_disk else None)
                    self._database.follow(messages)
                    return work(self._database)
                except Outdated:
                    self._discard()
                except (sqlite3.Error, OSError, ValueError, TypeError) as error:
                    # SQLite keeps no checksums, so damage can also show as a value of the wrong kind.
                    was_on_disk = self.on_disk
                    self._failures += 1
                    self._discard()
                    if not was_on_disk:
                        raise
                    where = "" if self.on_disk else " in memory"
                    log.warning("Rebuilding %s%s: %s", self.file, where, type(error).__name__)

    def _discard(self) -> None:
        self._release()
        try:
            delete(self.file)
        except OSError:
            self._failures = _MAX_FAILURES

    def _close(self) -> None:
        with self._lock:
            self._release()

    def _release(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
