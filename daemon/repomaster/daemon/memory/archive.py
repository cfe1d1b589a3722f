"""The index of every conversation, in one SQLite file: passages, vectors and summaries."""

import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from repomaster.daemon.memory.directory import Directory, Row
from repomaster.daemon.memory.files import Snapshot
from repomaster.daemon.memory.summary import Summary
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase
from repomaster.shared.recall.columns import largest
from repomaster.shared.recall.entries import ENTRY_CHARS, Entry, entries_of, text_hash
from repomaster.shared.recall.index import AMONG, Index

T = TypeVar("T")

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 8000000;
    CREATE TABLE IF NOT EXISTS vectors(hash INTEGER PRIMARY KEY, vector);
    CREATE TABLE IF NOT EXISTS summaries(conversation INTEGER PRIMARY KEY, stop, text);
"""
# A step takes about 15 ms, which is how long a question may have to wait for background work.
_ENTRY_OVERHEAD = 100  # in characters
_COMPARED_CHARS = 20 * ENTRY_CHARS
_ROWS_A_STEP = 4000
_REMOVED_A_STEP = 100
_MERGED_PAGES = 100


class Archive:
    """For one thread at a time. The caller commits, and throws it away after any exception."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        db.executescript(_SCHEMA)
        self.index = Index(db)
        self.directory = Directory(db)
        self._compacted = self.index.columns.passages
        self._vectors_read = 1  # the passages before this one have been given their stored vectors

    def follow(self, address: Address, messages: Snapshot) -> Iterator[int]:
        """Bring a conversation up to date in short steps, each giving the number of messages done.

        It may be abandoned after any step. Only what has changed is indexed again.
        """
        row = self.directory.row(address)
        missing: Iterable[Entry]
        if row.is_complete and row.stamp in messages.stamps:
            missing = entries_of(messages, range(row.total, len(messages)))
            row = row.having(messages[row.total :])
        else:
            missing = yield from self._reconcile(row, messages)
            row = Row(row.id, address).having(messages)
        row = self.directory.save(row._replace(stamp=messages.stamp, total=len(messages)))
        for number, batch in enumerate(_batches(missing, ENTRY_CHARS)):
            if number:
                yield self.directory.save(row._replace(indexed=batch[0].number)).indexed
            self.index.add(row.id, batch)
        self.directory.save(row._replace(indexed=len(messages)))
        if not messages.stamp:
            self.directory.remove(address)

    def rename(self, old: Address, new: Address) -> None:
        if (row := self.directory.rows.get(old)) and new not in self.directory.rows:
            self.directory.remove(old)
            self.directory.save(row._replace(address=new))

    @property
    def needs_compacting(self) -> bool:
        return self.index.columns.passages - self._compacted > max(_ROWS_A_STEP, self._compacted // 4)

    def compact_some(self) -> None:
        """Merge some of the keyword table's segments, as each of them slows every search."""
        before = self.db.total_changes
        self.db.execute("INSERT INTO words(words, rank) VALUES ('merge', ?)", (-_MERGED_PAGES,))
        if self.db.total_changes - before < 2:  # FTS5's sign that nothing was left to merge
            self._compacted = self.index.columns.passages

    @property
    def has_remains(self) -> bool:
        """Whether anything was removed since the last `purge`."""
        return bool(self.db.execute("PRAGMA user_version").fetchone()[0])

    def purge(self) -> None:
        """Removed text is overwritten at once, but its words and vectors stay in the file until this."""
        if self.has_remains:
            self.db.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM passages)")
            self.db.execute("INSERT INTO words(words) VALUES ('optimize')")
            self.db.commit()
            self.db.executescript("VACUUM; PRAGMA user_version = 0")
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def summary(self, address: Address) -> Summary:
        query = "SELECT stop, text FROM summaries WHERE conversation = ?"
        return Summary(*self.db.execute(query, (self._id(address),)).fetchone() or ())

    def set_summary(self, address: Address, summary: Summary) -> None:
        row = (self.directory.row(address).id, summary.stop, summary.text)
        self.db.execute("REPLACE INTO summaries VALUES (?, ?, ?)", row)

    def forget_summaries(self, phrase: Phrase) -> None:
        """A model may have put together what no message says."""
        for id, text in self.db.execute("SELECT conversation, text FROM summaries").fetchall():
            if phrase.found_in(text):
                self._drop_summary(id)
        self._note_remains()  # an earlier version of a summary may have had it

    @property
    def has_unread_vectors(self) -> bool:
        return self._vectors_read < self.index.columns.passages

    def read_vectors(self) -> None:
        """Give some more passages their stored vectors."""
        stop = min(self._vectors_read + _ROWS_A_STEP, self.index.columns.passages)
        self._attach("BETWEEN ? AND ?", self._vectors_read, stop - 1)
        self._vectors_read = stop

    def unembedded(self, limit: int, only: Address | None = None) -> tuple[dict[int, str], int]:
        """The texts of the newest passages that have no vector, and how many such passages there are."""
        columns = self.index.columns
        ids = np.flatnonzero(~self.index.vectors.present(columns.passages))
        owners = columns.conversation[columns.entry_of[ids]]
        ids = ids[(owners > 0) & (owners == self._id(only) if only else True)]
        order = columns.moment[columns.entry_of[ids]] + ids / columns.passages
        newest = ids[largest(order, limit)]
        self._attach(AMONG, json.dumps(newest.tolist()))  # the same text may have been embedded meanwhile
        newest = newest[~self.index.vectors.present(columns.passages)[newest]]
        return {id: each.text for id, each in self.index.passages(newest.tolist()).items()}, len(ids)

    def add_vectors(self, ids: list[int], vectors: dict[str, bytes]) -> None:
        """`vectors` are by text. That of a passage which was erased meanwhile is not kept."""
        held = set(self.index.hashes(ids).values())
        hashed = ((text_hash(text), vector) for text, vector in vectors.items())
        self.db.executemany("REPLACE INTO vectors VALUES (?, ?)", [row for row in hashed if row[0] in held])
        self._attach(AMONG, json.dumps(ids))

    def _id(self, address: Address) -> int:
        return self.directory.rows[address].id if address in self.directory.rows else 0

    def _attach(self, condition: str, *values: object) -> None:
        query = f"SELECT id, vector FROM passages CROSS JOIN vectors USING (hash) WHERE id {condition}"
        if found := dict(self.db.execute(query, values)):
            self.index.vectors.put(np.array(list(found)), list(found.values()))

    def _reconcile(self, row: Row, messages: Sequence[Message]) -> Generator[int, None, Iterable[Entry]]:
        """Remove the entries that no message has any more, renumber the others, and return the new ones."""
        columns, wanted = self.index.columns, entries_of(messages, range(len(messages)))
        if not row.total:
            return wanted
        held: dict[int, deque[int]] = defaultdict(deque)
        for ids in _slices(columns.in_conversation(row.id).tolist(), _ROWS_A_STEP):
            digests = self.index.digests(ids)
            for id in ids:
                held[digests[id]].append(id)
            yield 0
        missing, moved = [], {}
        for batch in _batches(wanted, _COMPARED_CHARS):
            for entry in batch:
                if not (same := held.get(entry.digest)):
                    missing.append(entry)
                elif columns.number[id := same.popleft()] != entry.number:
                    moved[id] = entry.number
            yield 0
        removed = [id for ids in held.values() for id in ids]
        changed = [*columns.number[[*removed, *moved]].tolist(), *moved.values()]
        changed += (entry.number for entry in missing[:1])
        if changed and min(changed) < self.summary(row.address).stop:
            self._drop_summary(row.id)
        for ids in _slices(removed, _REMOVED_A_STEP):
            self.index.remove(ids)
            self._note_remains()
            yield 0
        for ids in _slices(list(moved), _ROWS_A_STEP):
            self.index.renumber({id: moved[id] for id in ids})
            yield 0
        return missing

    def _drop_summary(self, conversation: int) -> None:
        self.db.execute("DELETE FROM summaries WHERE conversation = ?", (conversation,))
        self._note_remains()

    def _note_remains(self) -> None:
        self.db.execute("PRAGMA user_version = 1")


def _batches(entries: Iterable[Entry], chars: int) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    room = chars
    for entry in entries:
        if batch and room < len(entry.text):
            yield batch
            batch, room = [], chars
        batch.append(entry)
        room -= len(entry.text) + _ENTRY_OVERHEAD
    if batch:
        yield batch


def _slices(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))
