"""Reading a SQLite database that another program may be writing to."""

import contextlib
import io
import os
import sqlite3
import urllib.parse
from collections.abc import Iterator
from typing import BinaryIO

from repomaster.shared.transfer.faults import Fault

HEADER = b"SQLite format 3\0"
_LOCK_WAIT_SECONDS = 1


@contextlib.contextmanager
def snapshot(file: BinaryIO, path: str, not_a_database: str) -> Iterator[sqlite3.Connection]:
    """One read-only transaction. Raises Fault, with the given cause for another kind of file."""
    if not path:
        raise Fault("a database cannot be read from a pipe or a zip; name its file")
    path = os.path.realpath(path)
    # Even a read-only connection would create the two files of write-ahead logging. Where they are
    # missing nobody has the database open, and a writer that starts now writes to its log first.
    closed = file.read(19)[18:] == b"\x02" and not os.path.exists(f"{path}-wal")
    uri = f"file:{urllib.parse.quote(os.fsencode(path))}?mode=ro{'&immutable=1' if closed else ''}"
    try:
        with contextlib.closing(sqlite3.connect(uri, timeout=_LOCK_WAIT_SECONDS, uri=True)) as connection:
            connection.text_factory = lambda raw: raw.decode("utf-8", "replace")
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB:
            raise Fault(not_a_database) from None
        raise Fault(str(error)) from None


def table_names(header: bytes, path: str) -> bytes:
    """They tell whose it is, and may be in its log alone. Empty at a fault, which a reader then meets and names."""
    with contextlib.suppress(Fault), snapshot(io.BytesIO(header), path, "") as connection:
        return " ".join(name for (name,) in connection.execute("SELECT name FROM sqlite_master")).encode()
    return b""
