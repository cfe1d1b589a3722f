"""Parsed files on disk: one folder for each root, which can be deleted at any time."""

import hashlib
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from zlib import crc32

from repomaster.shared.paths import Paths, make_private

log = logging.getLogger(__name__)

_FORMAT = 5  # raise it when a record, or how a text becomes one, changes
_UNUSED_SECONDS = 90 * 24 * 3600
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp BLOB, record BLOB, checksum INTEGER);
"""

Row = tuple[bytes, bytes, bytes]  # path, stamp, record


class RecordCache:
    """No failure here fails a question: the index lives in memory, and what is lost is parsed again."""

    def __init__(self, paths: Paths, root: str, stemmer: str) -> None:
        self._root = os.fsencode(root)
        self._folder = _caches(paths) / hashlib.sha256(self._root).hexdigest()[:24]
        self._file = self._folder / f"index-{_FORMAT}-{stemmer}.sqlite"

    def load(self) -> list[Row]:
        """The rows that are intact. Writes are not synced, so the checksums matter after a power cut."""
        rows: list[Row] = []
        with self._recovering(), self._connect() as database:
            (self._folder / "root").touch()
            columns = "CAST(path AS BLOB), CAST(stamp AS BLOB), CAST(record AS BLOB), checksum"
            for path, stamp, record, checksum in database.execute(f"SELECT {columns} FROM files"):
                if path and stamp and record and crc32(path + stamp + record) == checksum:
                    rows.append((path, stamp, record))
        return rows

    def save(self, rows: Iterable[Row], removed: Iterable[bytes] = ()) -> None:
        with self._recovering(), self._connect() as database:
            database.executemany("DELETE FROM files WHERE path = ?", ((path,) for path in removed))
            database.executemany(
                "REPLACE INTO files VALUES (?, ?, ?, ?)", ((*row, crc32(b"".join(row))) for row in rows)
            )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        file = self._file
        if not file.exists():
            shutil.rmtree(self._folder, ignore_errors=True)  # it may hold an older format
            make_private(self._folder)
            (self._folder / "root").touch(0o600)
            (self._folder / "root").write_bytes(self._root)
            file.touch(0o600)
        with closing(sqlite3.connect(file)) as database, database:
            database.executescript(_SCHEMA)
            yield database

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            log.warning("Dropping the index cache in %s: %s", self._folder, error)
            shutil.rmtree(self._folder, ignore_errors=True)


def prune(paths: Paths) -> None:
    """Delete the caches of roots that have vanished or that nobody has opened for months, and older formats.

    Format 4 can hold lines of files that are now on the list of hidden paths.
    """
    for marker in list(_caches(paths).glob("*/root")):
        with suppress(OSError):
            unused = time.time() - marker.stat().st_mtime > _UNUSED_SECONDS
            outdated = any((marker.parent / f"index-{number}.sqlite").exists() for number in range(_FORMAT))
            root = marker.read_bytes()
            if unused or outdated or (root and not os.path.isdir(root)):  # an empty one is being written
                shutil.rmtree(marker.parent)


def _caches(paths: Paths) -> Path:
    return Path(paths.cache, "indexes")
