"""Keeps the archive usable whatever happens to its file, and runs all work on it in one thread."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from repomaster.shared.paths import Paths, make_private, short_hash

if TYPE_CHECKING:
    from repomaster.daemon.memory.archive import Archive

T = TypeVar("T")

_PREFIX = "index-"  # the first release named a file for each conversation by a hash alone
_FORMAT = 1  # change it when passages, terms or vectors change, and the index is built anew
_MAX_FAILURES = 2  # damage is cured by one rebuild; a second failure means a full or read-only disk
_BUSY_SECONDS = 0.2

log = logging.getLogger(__name__)


class Replaced(Exception):
    """The archive was thrown away. Open it again and start over."""


class Cache:
    def __init__(self, paths: Paths) -> None:
        # Two data folders can share a cache folder.
        self._stem = f"{_PREFIX}{short_hash(paths.conversations)}"
        self.file = Path(paths.cache, "memory", f"{self._stem}-{_FORMAT}.sqlite")
        self.archive: Archive | None = None
        self.on_disk = True
        self._failures = 0
        self._thread = ThreadPoolExecutor(1, "index")

    @property
    def is_borrowed(self) -> bool:
        """In memory only because a daemon that is being replaced still has the file."""
        return not self.on_disk and self._failures < _MAX_FAILURES

    async def open(self) -> "Archive":
        if (archive := self.archive) and (not self.on_disk or os.path.exists(self.file)):
            return archive
        return await self._in_thread(self._open)

    async def run(self, archive: "Archive", work: Callable[[], T]) -> T:
        """As one transaction. Work that was queued earlier runs first, even if its caller was cancelled."""
        return await self._in_thread(lambda: self._run(archive, work))

    async def reclaim(self) -> None:
        """Go back to the file, once the other daemon has let go of it."""
        if self.is_borrowed and await self._in_thread(self._is_free):
            await self.release()

    async def delete_unused(self) -> None:
        """Files that this daemon cannot edit may hold erased text. Raises OSError."""
        await self._in_thread(lambda: self._delete(spare_current=self.on_disk))

    async def release(self) -> None:
        await self._in_thread(self._release)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _open(self) -> "Archive":
        from repomaster.daemon.memory.archive import Archive  # loads numpy

        if self.archive and self.on_disk and not self.file.exists():
            self._release()
        while not self.archive and self._failures < _MAX_FAILURES:
            db = None
            try:
                make_private(self.file.parent)
                self._delete(spare_current=self.file.exists())
                self.file.touch(0o600)
                db = sqlite3.connect(self.file, timeout=_BUSY_SECONDS)
                self.archive, self.on_disk = Archive(db), True
            # SQLite keeps no checksums, so damage can also show as a value of the wrong kind.
            except (sqlite3.Error, OSError, ValueError, TypeError, IndexError) as error:
                if db:
                    db.close()
                if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                    break
                self._discard(error)
        if not self.archive:
            self.archive, self.on_disk = Archive(sqlite3.connect(":memory:")), False
        return self.archive

    def _run(self, archive: "Archive", work: Callable[[], T]) -> T:
        if archive is not self.archive:
            raise Replaced
        try:
            with archive.db:
                return work()
        except BaseException as error:
            self._release()  # its arrays may be ahead of what was committed
            if not (self.on_disk and isinstance(error, sqlite3.Error | UnicodeDecodeError)):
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
        archive, self.archive = self.archive, None
        if archive:
            archive.db.close()
