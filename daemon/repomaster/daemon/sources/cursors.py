"""How far each transcript has been read, and which sessions it gave. Nothing here is anything that was said."""

import contextlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from repomaster.daemon.sources.registry import Source, Transcript, state_folder
from repomaster.shared.ids import derived_id
from repomaster.shared.paths import Paths, make_private

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (id TEXT PRIMARY KEY, source TEXT, stamp TEXT, cursor TEXT, skipped TEXT);
CREATE TABLE IF NOT EXISTS sessions (own TEXT, file TEXT, first TEXT, session TEXT, PRIMARY KEY (own, file));
"""


def file_id(transcript: Transcript) -> str:
    return derived_id(transcript.source.kind, transcript.path)


@contextlib.contextmanager
def opened(paths: Paths) -> Iterator["Cursors"]:
    """One transaction. Raises OSError."""
    make_private(state_folder(paths))
    file = f"{state_folder(paths)}/cursors.sqlite"
    try:
        with contextlib.closing(sqlite3.connect(file, timeout=30)) as connection:
            connection.executescript(_SCHEMA)
            with connection:
                yield Cursors(connection)
    except sqlite3.Error as error:
        raise OSError(f"Cannot use {file} ({error}); deleting it loses nothing") from None


class Cursors:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._query = connection.execute

    def stamps(self) -> dict[str, str]:
        """Of the files as they were last copied. One that was read in part has an empty stamp."""
        return dict(self._query("SELECT id, stamp FROM files"))

    def load(self, transcripts: Iterable[Transcript]) -> list[dict[str, Any]]:
        query = "SELECT cursor FROM files WHERE id = ?"
        rows = (self._query(query, [file_id(each)]).fetchone() for each in transcripts)
        return [json.loads(row[0]) if row else {} for row in rows]

    def save(self, transcript: Transcript, cursor: dict[str, Any], skipped: dict[str, int]) -> None:
        row = file_id(transcript), _source_id(transcript.source), transcript.stamp
        self._query(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?)", [*row, json.dumps(cursor), json.dumps(skipped)]
        )

    def session_for(self, transcript: Transcript, own: str, first: str) -> str:
        """The assistant's own id, unless a file that begins with another message has it already.

        `first` is empty for a file that goes on from another.
        """
        key, file = derived_id(transcript.source.kind, own), file_id(transcript)
        rows = self._query(
            "SELECT file, first, session FROM sessions WHERE own = ? ORDER BY rowid", [key]
        ).fetchall()
        if same := [session for its_file, _, session in rows if its_file == file]:
            return str(json.loads(same[0]))
        alike = [json.loads(session) for _, its, session in rows if its == first or not (its and first)]
        session = str(alike[0]) if alike else f"{own}-{first[:6]}" if rows else own
        self._query("INSERT INTO sessions VALUES (?, ?, ?, ?)", [key, file, first, json.dumps(session)])
        return session

    def sessions(self, source: Source) -> set[str]:
        query = "SELECT session FROM sessions JOIN files ON id = file WHERE source = ?"
        return {json.loads(session) for (session,) in self._query(query, [_source_id(source)])}

    def skipped(self, source: Source) -> dict[str, int]:
        rows = self._query(
            "SELECT skipped FROM files WHERE source = ? AND skipped != '{}'", [_source_id(source)]
        )
        return dict(sum((Counter(json.loads(counts)) for (counts,) in rows), Counter[str]()))


def _source_id(source: Source) -> str:
    return derived_id(source.kind, source.path)
