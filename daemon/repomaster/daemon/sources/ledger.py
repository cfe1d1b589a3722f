"""What has been copied and what was deleted, as positions and digests. It holds nothing that was said."""

import contextlib
import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from repomaster.daemon.sources.registry import Source, Transcript, state_folder
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private

DIGEST_BYTES = 8

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS files (id BLOB PRIMARY KEY, source BLOB, stamp TEXT, cursor TEXT, skipped TEXT);
CREATE TABLE IF NOT EXISTS chats (id BLOB PRIMARY KEY, source BLOB, copy BLOB);
CREATE TABLE IF NOT EXISTS copies (
    id BLOB PRIMARY KEY, address TEXT, messages INTEGER, highest_deleted INTEGER, entries BLOB
);
CREATE TABLE IF NOT EXISTS deleted (message BLOB PRIMARY KEY) WITHOUT ROWID;
"""


class Copy(NamedTuple):
    """The conversation that a chat is copied into."""

    id: bytes
    address: Address
    messages: int = 0
    highest_deleted: int = 0  # the `entry` number of the newest message that the user took out
    entries: bytes = b""  # the digests of all that were taken, whether they are still there or not


def digest(*parts: str) -> bytes:
    data = "\0".join(parts).encode("utf-8", "surrogatepass")
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest()


def file_id(transcript: Transcript) -> bytes:
    return digest(transcript.source.kind, transcript.path)


def entry_number(message: Message) -> int:
    """How many of its chat's entries had been taken when a copied message ended; 0 for any other."""
    number = message.get("entry", "")
    return int(number) if number.isascii() and number.isdigit() and len(number) < 16 else 0


@contextlib.contextmanager
def opened(paths: Paths) -> Iterator["Ledger"]:
    make_private(state_folder(paths))
    file = f"{state_folder(paths)}/ledger.sqlite"
    try:
        with contextlib.closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as connection:
            connection.executescript(_SCHEMA)
            yield Ledger(connection)
    except sqlite3.Error as error:
        raise OSError(f"Cannot use {file} ({error})") from None


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._query = connection, connection.execute

    def stamps(self) -> dict[bytes, str]:
        return dict(self._query("SELECT id, stamp FROM files"))

    def position(self, transcript: Transcript) -> tuple[dict[str, Any], Counter[str]]:
        """The reader's cursor, and what it could not use so far."""
        row = self._query("SELECT cursor, skipped FROM files WHERE id = ?", [file_id(transcript)]).fetchone()
        return (json.loads(row[0]), Counter(json.loads(row[1]))) if row else ({}, Counter())

    def save_position(self, transcript: Transcript, cursor: dict[str, Any], skipped: Counter[str]) -> None:
        row = file_id(transcript), _source_id(transcript.source), transcript.stamp
        self._query(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?)", [*row, json.dumps(cursor), json.dumps(skipped)]
        )

    def find_copy(self, transcript: Transcript, chat: str, copy_id: bytes) -> Copy | None:
        """The one that this chat of this file went to before, or else the one with that id."""
        known = self._query("SELECT copy FROM chats WHERE id = ?", [_chat_id(transcript, chat)]).fetchone()
        row = self._query("SELECT * FROM copies WHERE id = ?", known or [copy_id]).fetchone()
        return Copy(row[0], Address(*json.loads(row[1])), *row[2:]) if row else None

    def save_copy(self, transcript: Transcript, chat: str, copy: Copy) -> None:
        self._query(
            "REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", [copy.id, json.dumps(copy.address), *copy[2:]]
        )
        row = _chat_id(transcript, chat), _source_id(transcript.source), copy.id
        self._query("REPLACE INTO chats VALUES (?, ?, ?)", row)

    def was_deleted(self, message: Message) -> bool:
        return bool(self._query("SELECT 1 FROM deleted WHERE message = ?", [_message_id(message)]).fetchone())

    def note_deleted(self, address: Address, messages: Sequence[Message]) -> None:
        with self.transaction():
            self._connection.executemany("REPLACE INTO deleted VALUES (?)", zip(map(_message_id, messages)))
            self._query(
                "UPDATE copies SET highest_deleted = max(highest_deleted, ?) WHERE address = ?",
                [max(map(entry_number, messages)), json.dumps(address)],
            )

    def rename(self, old: Address, new: Address) -> None:
        self._query("UPDATE copies SET address = ? WHERE address = ?", [json.dumps(new), json.dumps(old)])

    def totals(self, source: Source) -> dict[str, Any]:
        """All that was ever copied from it."""
        key = [_source_id(source)]
        conversations, messages = self._query(
            "SELECT count(*), coalesce(sum(messages), 0) FROM copies "
            "WHERE id IN (SELECT copy FROM chats WHERE source = ?)",
            key,
        ).fetchone()
        rows: Iterable[tuple[str]] = self._query(
            "SELECT skipped FROM files WHERE source = ? AND skipped != '{}'", key
        )
        skipped = sum((Counter(json.loads(counts)) for (counts,) in rows), Counter[str]())
        return {"conversations": conversations, "messages": messages, "skipped": dict(skipped)}

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self._query("BEGIN IMMEDIATE")
        with self._connection:
            yield


def _source_id(source: Source) -> bytes:
    return digest(source.kind, source.path)


def _chat_id(transcript: Transcript, chat: str) -> bytes:
    return digest(transcript.source.kind, transcript.path, chat)


def _message_id(message: Message) -> bytes:
    return digest(message.get("id", ""))
