"""One conversation's cache file: its keyword index, vectors and summary, and which history they describe."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from repomaster.shared.messages import Message
from repomaster.shared.paths import make_private
from repomaster.shared.recall.index import KeywordIndex, Scores, settled

if TYPE_CHECKING:
    from repomaster.daemon.memory.vectors import Vectors

# Part of the digest. Change it when passages, terms or vectors change, and every cache is rebuilt.
_FORMAT = b"1"

_BATCH_CHARS = 40_000  # about 10 ms, which is how long a question may have to wait
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS history(id INTEGER PRIMARY KEY, count, digest);
    CREATE TABLE IF NOT EXISTS summary(id INTEGER PRIMARY KEY, stop, text);
    CREATE TABLE IF NOT EXISTS vectors(id INTEGER PRIMARY KEY, vector);
"""


class Outdated(Exception):
    """The cache describes another history, or its file is gone."""


@dataclass(frozen=True)
class Summary:
    stop: int = 0  # the first message that it does not cover
    text: str = ""


class Database:
    """For one thread at a time. After any exception it is closed and thrown away."""

    def __init__(self, file: Path | None) -> None:
        """Without a file it lives in memory."""
        if file:
            make_private(file.parent)
            os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
        self._file = file
        self._db = sqlite3.connect(file or ":memory:", timeout=0.2, check_same_thread=False)
        self._messages: list[Message] = []
        self._indexed: list[Message] = []
        self._digest = hashlib.sha256(_FORMAT)
        self._vectors: Vectors | None = None
        try:
            self._db.executescript(_SCHEMA)
            self._keywords = KeywordIndex(self._db)
            self._unverified = self._db.execute("SELECT count, digest FROM history").fetchone()
            self.summary = Summary(*self._db.execute("SELECT stop, text FROM summary").fetchone() or ())
            (count,) = self._db.execute("SELECT coalesce(max(id) + 1, 0) FROM vectors").fetchone()
            self.embedded: int = count
        except sqlite3.Error:
            self._db.close()
            raise

    @property
    def indexed(self) -> int:
        """How many messages the keyword index covers."""
        return len(self._indexed)

    @property
    def passages(self) -> int:
        return self._keywords.size

    def follow(self, messages: list[Message]) -> None:
        """Take these as the history. They must begin with the messages that were indexed."""
        if self._file and not self._file.exists():
            raise Outdated
        if messages is self._messages:
            return
        if self._unverified:
            count, digest = self._unverified
            self._unverified, self._indexed = None, messages[:count]
            self._absorb(self._indexed)
            if self._digest.digest() != digest:
                raise Outdated
        elif 0 < len(messages) < self.indexed and messages == self._indexed[: len(messages)]:
            return  # a reader that began before the history grew; its caller ignores later passages
        else:
            self._check_beginning(messages)
        self._messages = messages

    def index_some(self) -> bool:
        """Index one batch of messages, and say whether that was the last."""
        stop, chars, last = self.indexed, 0, settled(self._messages)
        while stop < last and chars < _BATCH_CHARS:
            chars += len(self._messages[stop]["content"]) + 100
            stop += 1
        if batch := self._messages[self.indexed : stop]:
            self._absorb(batch)
            with self._db:
                self._keywords.add(self.indexed, batch)
                self._db.execute("REPLACE INTO history VALUES (0, ?, ?)", (stop, self._digest.digest()))
            self._indexed += batch
        return stop >= last

    def by_words(self, terms: list[str]) -> Scores:
        return self._keywords.search(terms)

    def by_meaning(self, vector: bytes) -> Scores:
        return self._keywords.resolve(self.load_vectors().nearest(vector))

    def unembedded(self, limit: int) -> list[str]:
        """The texts of the next passages that have no vector."""
        passages = self._keywords.passages(range(self.embedded, self.embedded + limit)).values()
        return [self._messages[number]["content"][start:stop] for number, start, stop, *_ in passages]

    def add_vectors(self, texts: list[str], vectors: list[bytes]) -> None:
        if texts != self.unembedded(len(texts)):
            return  # the history changed while they were being embedded
        with self._db:
            self._db.executemany("INSERT INTO vectors VALUES (?, ?)", enumerate(vectors, self.embedded))
        self.embedded += len(vectors)

    def load_vectors(self) -> "Vectors":
        if self._vectors is None:
            from repomaster.daemon.memory.vectors import Vectors

            self._vectors = Vectors()
        if self._vectors.size < self.embedded:
            rows = self._db.execute("SELECT vector FROM vectors WHERE id >= ?", (self._vectors.size,))
            while batch := rows.fetchmany(4096):
                self._vectors.extend([vector for (vector,) in batch])
        return self._vectors

    def set_summary(self, summary: Summary, of: list[Message]) -> None:
        """Keep it, unless the history changed while it was being written."""
        if self._indexed[: summary.stop] == of[: summary.stop]:
            with self._db:
                self._db.execute("REPLACE INTO summary VALUES (0, ?, ?)", (summary.stop, summary.text))
            self.summary = summary

    def close(self) -> None:
        self._db.close()

    def _check_beginning(self, messages: list[Message]) -> None:
        # Comparing whole lists of identical dicts reads only pointers, where a slice would touch each dict.
        count = self.indexed
        self._indexed += messages[count:]
        if self._indexed != messages:
            raise Outdated
        del self._indexed[count:]
        if count and self._indexed[0] is not messages[0]:  # the file was read again; let the old copies go
            self._indexed = messages[:count]

    def _absorb(self, messages: Iterable[Message]) -> None:
        for message in messages:
            text = message["content"]
            record = f"{message['role']} {message.get('time')} {len(text)} {text}"
            self._digest.update(record.encode("utf-8", "surrogatepass"))
