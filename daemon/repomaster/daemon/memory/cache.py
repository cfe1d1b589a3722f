"""Keeps the one SQLite file usable whatever happens to it, and runs all work on it in one thread."""

import asyncio
import contextlib
import functools
import json
import logging
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from repomaster.daemon.memory.tables import Tables
from repomaster.shared.paths import Paths, make_private, short_hash

P = ParamSpec("P")
T = TypeVar("T")

_PREFIX = "index-"  # the first release named a file for each conversation by a hash alone
_FORMAT = 3  # change it when passages, terms or vectors change, and the index is built anew
_MAX_FAILURES = 2  # damage is cured by one rebuild; a second failure means a full or read-only disk
_BUSY_SECONDS = 0.2
_UNCOMMITTED_SECONDS = 1.0

log = logging.getLogger(__name__)


class Replaced(Exception):
    """The tables were thrown away. Open them again and start over."""


def restarting(work: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """For a function that opens the tables: it starts over if they are replaced under it."""

    @functools.wraps(work)
    async def restarted(*args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            with contextlib.suppress(Replaced):
                return await work(*args, **kwargs)

    return restarted


class Cache:
    def __init__(self, paths: Paths) -> None:
        # Two data folders can share a cache folder.
        self._stem = f"{_PREFIX}{short_hash(paths.conversations)}"
        self.file = Path(paths.cache, "memory", f"{self._stem}-{_FORMAT}.sqlite")
        self.tables: Tables | None = None
        self.on_disk = True
        self._failures = 0
        self._committed = 0.0
        self._thread = ThreadPoolExecutor(1, "index")

    @property
    def exists(self) -> bool:
        return self.tables is not None or self.file.exists()

    @property
    def is_borrowed(self) -> bool:
        """In memory only because a daemon that is being replaced still has the file."""
        return not self.on_disk and self._failures < _MAX_FAILURES

    async def open(self) -> Tables:
        if (tables := self.tables) and (not self.on_disk or os.path.exists(self.file)):
            return tables
        return await self._in_thread(self._open)

    async def run(self, tables: Tables, work: Callable[..., T], *args: Any, commit: bool = True) -> T:
        """All of it or none is kept. Work that was queued earlier runs first, even if its caller was cancelled.

        Without `commit` that may wait a second, which spares a long run of steps most of its writing.
        """
        return await self._in_thread(lambda: self._run(tables, functools.partial(work, *args), commit))

    async def reclaim(self) -> None:
        """Go back to the file, once the other daemon has let go of it."""
        if self.is_borrowed and await self._in_thread(self._is_free):
            await self.release()

    async def delete_unused(self) -> None:
        """Files that this daemon cannot edit may hold erased text. Raises OSError."""
        await self._in_thread(lambda: self._delete(spare_current=self.on_disk))

    async def release(self) -> None:
        if tables := self.tables:
            with contextlib.suppress(Replaced):
                await self.run(tables, tables.db.commit)
        await self._in_thread(self._release)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _open(self) -> Tables:
        if self.tables and self.on_disk and not self.file.exists():
            self._release()
        while not self.tables and self._failures < _MAX_FAILURES:
            db = None
            try:
                make_private(self.file.parent)
                self._delete(spare_current=self.file.exists())
                self.file.touch(0o600)
                db = sqlite3.connect(self.file, timeout=_BUSY_SECONDS)
                self.tables, self.on_disk = Tables(db), True
            # SQLite keeps no checksums, so damage can also show as a value of the wrong kind.
            except (sqlite3.Error, OSError, ValueError, TypeError, IndexError) as error:
                if db:
                    db.close()
                if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                    break
                self._discard(error)
        if not self.tables:
            self.tables, self.on_disk = Tables(sqlite3.connect(":memory:")), False
        return self.tables

    def _run(self, tables: Tables, work: Callable[[], T], commit: bool) -> T:
        if tables is not self.tables:
            raise Replaced
        try:
            result = work()
            if commit or time.monotonic() > self._committed + _UNCOMMITTED_SECONDS:
                tables.db.commit()
                self._committed = time.monotonic()
            return result
        except BaseException as error:
            self._release()  # its arrays may be ahead of what was committed
            if not (
                self.on_disk and isinstance(error, sqlite3.Error | UnicodeDecodeError | json.JSONDecodeError)
            ):
                raise
            self._discard(error)
            raise Replaced from error

    def _discard(self, cause: BaseException) -> None:
        log.warning("Rebuilding %s: %s", self.file, type(cause).__name__)
        self._failures += 1
        try:
            self._delete(spare_current=False)
        except OSError:
            self._failures = _MAX_FAILURES

    def _delete(self, spare_current: bool) -> None:
        """With the journals, the files of other formats, and those of the first release."""
        for path in self.file.parent.glob("*.sqlite*"):
            is_ours = path.name.startswith(self._stem) or not path.name.startswith(_PREFIX)
            if is_ours and not (spare_current and path.name.startswith(self.file.name)):
                path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the second release's counts, which hold no words
            self.file.parent.with_name("conversations.json").unlink()

    def _is_free(self) -> bool:
        if not self.file.exists():
            return True
        db = sqlite3.connect(self.file, timeout=0)
        try:
            db.execute("PRAGMA user_version")
        except sqlite3.Error as error:
            return error.sqlite_errorcode != sqlite3.SQLITE_BUSY
        finally:
            db.close()
        return True

    def _release(self) -> None:
        tables, self.tables = self.tables, None
        if tables:
            tables.db.close()
