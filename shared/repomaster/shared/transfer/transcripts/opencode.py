"""opencode: every session in one SQLite database. It holds credentials too, in tables that are never read."""

import contextlib
import json
import os
import sqlite3
import time
import urllib.parse
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from repomaster.shared.transfer.faults import Fault, Record, object_at, text_at
from repomaster.shared.transfer.transcripts import entries, folders
from repomaster.shared.transfer.transcripts.entries import Cursor, Entry, Reading, blocks_of

KIND, NAME = "opencode", "opencode"
_SQLITE_HEADER = b"SQLite format 3\0"

_NOT_OURS = "it is no database of opencode's; for llm, import the output of `llm logs -n 0 --json`"
_LOCK_WAIT_SECONDS = 1
_ABANDONED_AFTER_MS = 10 * 60 * 1000  # a reply that is still unfinished then was cut off by a crash
_SESSIONS_AT_ONCE = 200
_BOOKKEEPING = frozenset(
    [
        "agent",
        "agent-switched",
        "compaction",
        "file",
        "idle",
        "model-switched",
        "patch",
        "retry",
        "shell",
        "skill",
        "snapshot",
        "step-finish",
        "step-start",
        "subtask",
        "synthetic",
        "system",
    ]
)
_EDITORS = ("edit", "multiedit", "write")


class _Row(NamedTuple):
    role: str
    created: object
    data: Record
    parts: list[Record]


def default_path(env: Mapping[str, str], project: str) -> str:
    return os.path.join(env.get("XDG_DATA_HOME") or f"{folders.home(env)}/.local/share", "opencode")


def find(folder: str) -> Iterator[str]:
    databases = folders.files_under(folder, (".db",), depth=0)
    return (path for path in databases if os.path.basename(path).startswith("opencode"))


def recognises(data: bytes) -> bool:
    return data.startswith(_SQLITE_HEADER)


def read(file: BinaryIO, path: str, cursor: Cursor | None) -> Reading:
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
            return _Database(connection).read(cursor)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB:
            raise Fault(_NOT_OURS) from None
        raise Fault(str(error)) from None


class _Database:
    """Version 1 has `message` and `part`; version 2 has `session_message`. Both may be there."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._query = connection.execute
        self._skipped: Counter[str] = Counter()
        self._columns = {
            table: {column[1] for column in self._query(f"PRAGMA table_info({table})")}
            for table in ("session", "session_v2", "message", "part", "session_message")
        }

    def read(self, cursor: Cursor | None) -> Reading:
        if not self._columns["part"] and not self._columns["session_message"]:
            raise Fault(_NOT_OURS)
        cwds, stamps = self._session_folders(), self._stamps()
        known = dict(cursor.get("sessions", {})) if cursor else {}
        changed = [session for session, stamp in stamps.items() if known.get(session) != stamp]
        taken = changed if cursor is None else changed[:_SESSIONS_AT_ONCE]
        chats = {}
        for session in taken:
            known[session] = stamps[session]
            if (cwd := cwds.get(session, "")) is None:
                self._skipped["sessions of sub-agents"] += 1
                continue
            rows = list(self._rows_v2(session)) or list(self._rows_v1(session))
            if rows and cursor is not None and (unfinished := _first_unfinished(rows[-1])) is not None:
                del rows[-1].parts[unfinished:]
            chats[session] = [entry for row in rows for entry in self._entries(row, cwd)]
        return Reading(chats, self._skipped, {"sessions": known}, True, more=len(taken) < len(changed))

    def _session_folders(self) -> dict[str, str | None]:
        """None for the session of a sub-agent."""
        found: dict[str, str | None] = {}
        for table in ("session", "session_v2"):
            if {"id", "directory"} <= self._columns[table]:
                parent = "parent_id" if "parent_id" in self._columns[table] else "NULL"
                rows = self._query(f"SELECT id, directory, {parent} FROM {table}")
                found |= {str(key): None if above else str(folder or "") for key, folder, above in rows}
        return found

    def _stamps(self) -> dict[str, str]:
        """For each session, something that changes whenever one of its rows does."""
        stamps: dict[str, str] = {}
        for table in ("message", "part", "session_message"):
            if columns := self._columns[table]:
                version = "t.time_updated" if "time_updated" in columns else "length(t.data)"
                join = "" if "session_id" in columns else "JOIN message m ON m.id = t.message_id"
                query = f"SELECT session_id, count(*), total({version}) FROM {table} t {join} GROUP BY 1"
                for session, count, total in self._query(query):
                    stamps[str(session)] = f"{stamps.get(str(session), '')} {count} {total:.0f}"
        return stamps

    def _rows_v1(self, session: str) -> Iterator[_Row]:
        if not self._columns["part"]:
            return
        query = "SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        for key, created, raw in self._query(query, [session]).fetchall():
            data = self._parse(raw)
            parts = self._query("SELECT data FROM part WHERE message_id = ? ORDER BY id", [key])
            yield _Row(text_at(data, "role"), created, data, [self._parse(part) for (part,) in parts])

    def _rows_v2(self, session: str) -> Iterator[_Row]:
        if not (columns := self._columns["session_message"]):
            return
        order = "seq" if "seq" in columns else "time_created, id"
        query = f"SELECT type, time_created, data FROM session_message WHERE session_id = ? ORDER BY {order}"
        for kind, created, raw in self._query(query, [session]):
            if kind in ("user", "assistant"):
                data = self._parse(raw)
                yield _Row(kind, created, data, blocks_of(data.get("text") or data.get("content")))
            elif kind not in _BOOKKEEPING:
                self._skipped[entries.UNKNOWN] += 1

    def _parse(self, raw: object) -> Record:
        try:
            return object_at(json.loads(raw if isinstance(raw, str | bytes) else ""))
        except (ValueError, RecursionError):
            self._skipped[entries.DAMAGED] += 1
            return {}

    def _entries(self, row: _Row, cwd: str) -> Iterator[Entry]:
        if row.role not in ("user", "assistant") or row.data.get("summary") is True:  # of a compaction
            self._skipped[entries.INJECTED] += bool(row.data)
            return
        found: list[tuple[str, str]] = []
        for part in row.parts:
            kind = text_at(part, "type")
            if part.get("synthetic") or part.get("ignored"):
                self._skipped[entries.INJECTED] += 1
            elif kind == "text":
                found.append((row.role, text_at(part, "text").strip()))
            elif kind == "tool":
                self._skipped[entries.TOOLS] += 1
                found += (("action", action) for action in _actions(part))
            elif kind == "reasoning":
                self._skipped[entries.REASONING] += 1
            elif part and kind not in _BOOKKEEPING:
                self._skipped[entries.UNKNOWN] += 1
        if row.role == "user":
            found = [("user", "\n".join(text for role, text in found if role == "user" and text))]
        created = entries.time_or_none(object_at(row.data, "time").get("created") or row.created)
        model = object_at(row.data, "model") or row.data
        names = text_at(model, "providerID"), text_at(model, "modelID") or text_at(model, "id")
        for role, text in found:
            if text:
                yield Entry(role, text, created, cwd, ":".join(names) if all(names) else names[1])


def _first_unfinished(row: _Row) -> int | None:
    """Where the session's last reply is still being written. Finishing it changes the session's stamp."""
    recent = isinstance(row.created, int) and time.time() * 1000 - row.created < _ABANDONED_AFTER_MS
    times = object_at(row.data, "time")
    if row.role != "assistant" or not recent or not times or "completed" in times:
        return None
    return next((at for at, part in enumerate(row.parts) if not _has_ended(part)), None)


def _has_ended(part: Record) -> bool:
    if part.get("type") == "tool":
        return text_at(part, "state", "status") != "pending"
    return part.get("type") != "text" or "end" in object_at(part, "time")


def _actions(part: Record) -> list[str]:
    tool, arguments = text_at(part, "tool") or text_at(part, "name"), object_at(part, "state", "input")
    if tool in ("bash", "shell"):
        return [entries.ran(text_at(arguments, "command"))]
    if tool in _EDITORS:
        return [entries.edited(text_at(arguments, "filePath") or text_at(arguments, "path"))]
    return list(map(entries.edited, entries.patched_files(text_at(arguments, "patchText"))))
