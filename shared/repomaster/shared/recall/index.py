"""An index of conversations: text and keywords in SQLite, and what ranking needs in arrays."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from repomaster.shared.recall.columns import Array, Columns
from repomaster.shared.recall.entries import (
    Entry,
    from_bytes,
    moment_and_day,
    text_hash,
    to_bytes,
    wording_traits,
)
from repomaster.shared.recall.terms import AMONG, KEYWORD_TABLE, indexed_text
from repomaster.shared.recall.vectors import Vectors

_FIELDS = ", ".join(["id", *Columns.ENTRY_FIELDS])
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS entries(
        id INTEGER PRIMARY KEY, {", ".join(Columns.ENTRY_FIELDS)}, digest, time
    );
    CREATE TABLE IF NOT EXISTS passages(id INTEGER PRIMARY KEY, entry, chars, kind, hash, opening, closing, text);
    {KEYWORD_TABLE}
"""
_HOLDERS = """
    SELECT group_concat(rowid) FROM (
        SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?
    )
"""
_LOADED_AT_ONCE = 50_000


class StoredPassage(NamedTuple):
    text: str
    opening: str
    closing: str


def project_code(project: str) -> int:
    return text_hash(project) if project else 0


class Index:
    """For one thread at a time. The caller commits, and throws the index away after any exception."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.executescript(_SCHEMA)
        self.columns = Columns()
        self.vectors = Vectors()
        for rows in self._integers("entries", _FIELDS):
            self.columns.add_entries(rows)
        for rows in self._integers("passages", "id, entry, chars, kind"):
            self.columns.add_passages(rows)
        self.columns.sort()

    def add(self, conversation: int, entries: Iterable[Entry]) -> None:
        columns = self.columns
        passage_rows: list[tuple[int | bytes, ...]] = []
        entry_rows, words = [], []
        for id, entry in enumerate(entries, columns.entries):
            first = columns.passages + len(passage_rows)
            for (_, start, stop, opening, closing), kind in entry.passages():
                text, passage = entry.text[start:stop], columns.passages + len(passage_rows)
                row = (len(text), kind, text_hash(text), to_bytes(opening), to_bytes(closing), to_bytes(text))
                passage_rows.append((passage, id, *row))
                words.append((passage, indexed_text(text)))
            entry_rows.append(
                (
                    id,
                    conversation,
                    entry.number,
                    *moment_and_day(entry.time),
                    entry.traits | wording_traits(entry.text),
                    len(entry.text),
                    project_code(entry.project),
                    first,
                    columns.passages + len(passage_rows) - first,
                    entry.digest,
                    to_bytes(entry.time),
                )
            )
        if entry_rows:
            self._db.executemany(f"INSERT INTO entries VALUES ({', '.join('?' * 12)})", entry_rows)
            self._db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?)", passage_rows)
            self._db.executemany("INSERT INTO words(rowid, text) VALUES (?, ?)", words)
            columns.add_entries(np.array([row[:-2] for row in entry_rows], np.int64))
            columns.add_passages(np.array([row[:4] for row in passage_rows], np.int64))

    def remove(self, ids: list[int]) -> None:
        passages = self.columns.passages_of(np.array(ids)).tolist()
        # A table that keeps no text must be told which words each row had.
        self._db.executemany(
            "INSERT INTO words(words, rowid, text) VALUES ('delete', ?, ?)",
            [(id, indexed_text(passage.text)) for id, passage in self.passages(passages).items()],
        )
        self._db.execute(f"DELETE FROM passages WHERE id {AMONG}", (json.dumps(passages),))
        self._db.execute(f"DELETE FROM entries WHERE id {AMONG}", (json.dumps(ids),))
        self.columns.remove(ids)

    def renumber(self, numbers: dict[int, int]) -> None:
        self._db.executemany("UPDATE entries SET number = ?2 WHERE id = ?1", numbers.items())
        self.columns.renumber(numbers)

    def holders(self, query: str, limit: int, first: int = 0, last: int = 2**62) -> Array:
        """The passages that match an FTS5 query, the latest indexed first."""
        (ids,) = self._db.execute(_HOLDERS, (query, first, last, limit)).fetchone()
        return np.fromstring(ids or "", np.int64, sep=",")

    def passages(self, ids: Sequence[int]) -> dict[int, StoredPassage]:
        rows = self._db.execute(
            f"SELECT id, text, opening, closing FROM passages WHERE id {AMONG} ORDER BY id",
            (json.dumps(ids),),
        )
        return {row[0]: StoredPassage(*map(from_bytes, row[1:])) for row in rows}

    def hashes(self, ids: Sequence[int]) -> dict[int, int]:
        return dict(self._db.execute(f"SELECT id, hash FROM passages WHERE id {AMONG}", (json.dumps(ids),)))

    def times(self, ids: Sequence[int]) -> dict[int, str]:
        rows = self._db.execute(f"SELECT id, time FROM entries WHERE id {AMONG}", (json.dumps(ids),))
        return {id: from_bytes(time) for id, time in rows}

    def digests(self, ids: Sequence[int]) -> dict[int, int]:
        return dict(self._db.execute(f"SELECT id, digest FROM entries WHERE id {AMONG}", (json.dumps(ids),)))

    def _integers(self, table: str, fields: str) -> Iterable[Array]:
        """As one string for each column, which is several times quicker than a tuple for each row."""
        (last,) = self._db.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()
        joined = ", ".join(f"group_concat({field})" for field in fields.split(", "))
        for first in range(1, last + 1, _LOADED_AT_ONCE):
            query = f"SELECT {joined} FROM {table} WHERE id >= ? AND id < ?"
            texts = self._db.execute(query, (first, first + _LOADED_AT_ONCE)).fetchone()
            if texts[0]:
                yield np.stack([np.fromstring(text, np.int64, sep=",") for text in texts], axis=1)
