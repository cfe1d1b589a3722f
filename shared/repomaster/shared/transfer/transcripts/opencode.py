"""opencode: every session in one SQLite database. It holds credentials too, in tables that are never read."""

import json
import os
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, blocks_of, object_at, text_at, texts_of
from repomaster.shared.transfer.transcripts import databases, folders, patches
from repomaster.shared.transfer.transcripts.json_lines import Cursor
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import added_lines

KIND, NAME = "opencode", "opencode"

_NOT_OURS = "it is no database of opencode's; for llm, import the output of `llm logs -n 0 --json`"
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
_UNTITLED = re.compile(r"New session - \d{4}-")
_REFUSED = re.compile(r"(?:Error: )?The user (?:rejected|dismissed|has specified a rule)|permission\.")
_REPORT_WRAPPING = re.compile(
    r"</?(?:task|task_result|subagent)\b[^>]*>|^task_id: .*|<task_metadata>[^<]*</task_metadata>",
    re.MULTILINE,
)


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
    return data.startswith(databases.HEADER)


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    with databases.snapshot(file, path, _NOT_OURS) as connection:
        return _Database(connection, into).read(cursor)


class _Database:
    """Version 1 has `message` and `part`; version 2 has `session_message`. Both may be there."""

    def __init__(self, connection: sqlite3.Connection, into: Collector) -> None:
        self._query = connection.execute
        self._into, self._skipped = into, into.skipped
        self._columns = {
            table: {column[1] for column in self._query(f"PRAGMA table_info({table})")}
            for table in ("session", "session_v2", "message", "part", "session_message")
        }

    def read(self, cursor: Cursor | None) -> Cursor:
        if not self._columns["part"] and not self._columns["session_message"]:
            raise Fault(_NOT_OURS)
        sessions, stamps = self._sessions(), self._stamps()
        known = dict(cursor.get("sessions", {})) if cursor else {}
        for session, about in sessions.items():
            if session in stamps:
                stamps[session] += f" {len(about.get('title', ''))}"
        # Oldest first, so that what a fork repeats is stored with the session that it came from.
        changed = [each for each in sessions | stamps if known.get(each) != stamps.get(each)]
        taken = changed if cursor is None else changed[:_SESSIONS_AT_ONCE]
        for session in taken:
            known[session], about = stamps.get(session), sessions.get(session, {})
            if "parent_id" in about:
                self._skipped[collector.SUBAGENTS] += 1
                continue
            rows = list(self._rows_v2(session)) or list(self._rows_v1(session))
            if rows and cursor is not None and (unfinished := _first_unfinished(rows[-1])) is not None:
                del rows[-1].parts[unfinished:]
            turns = Turns(KIND, self._into)
            turns.cwd = about.get("directory", "")
            for before, row in zip([None, *rows], rows, strict=False):
                self._take(row, before, turns)
            turns.entitle("" if _UNTITLED.match(title := about.get("title", "")) else title)
            turns.collect(session, about.get("fork_session_id", ""))
        # Sessions that did not change were not read, so their faults are carried over.
        self._skipped |= Counter(cursor.get("skipped") if cursor else None)
        skipped = {reason: self._skipped[reason] for reason in collector.UNUSABLE}
        return {"sessions": known, "skipped": skipped} | ({"more": True} if len(taken) < len(changed) else {})

    def _sessions(self) -> dict[str, dict[str, str]]:
        found = {}
        for table in ("session", "session_v2"):
            wanted = ("id", "directory", "title", "parent_id", "fork_session_id")
            names = [name for name in wanted if name in self._columns[table]]
            order = "time_created" if "time_created" in self._columns[table] else "rowid"
            for row in (
                self._query(f"SELECT {', '.join(names)} FROM {table} ORDER BY {order}")
                if "id" in names
                else ()
            ):
                found[str(row[0])] = {
                    name: str(value) for name, value in zip(names, row, strict=True) if value
                }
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
                self._skipped[collector.UNKNOWN] += 1

    def _parse(self, raw: object) -> Record:
        try:
            return object_at(json.loads(raw if isinstance(raw, str | bytes) else ""))
        except (ValueError, RecursionError):
            self._skipped[collector.DAMAGED] += 1
            return {}

    def _take(self, row: _Row, before: _Row | None, turns: Turns) -> None:
        if row.role not in ("user", "assistant") or row.data.get("summary") is True:  # of a compaction
            self._skipped[collector.INJECTED] += bool(row.data)
            return
        model = object_at(row.data, "model") or row.data
        names = text_at(model, "providerID"), text_at(model, "modelID") or text_at(model, "id")
        turns.model = ":".join(names) if all(names) else names[1]
        turns.time = created = object_at(row.data, "time").get("created") or row.created
        typed = []
        for part in row.parts:
            kind = text_at(part, "type")
            if part.get("synthetic") or part.get("ignored"):
                self._skipped[collector.INJECTED] += 1
            elif kind == "text" and row.role == "user":
                typed.append(text_at(part, "text").strip())
            elif kind == "text":
                turns.say(text_at(part, "text").strip())
            elif kind == "tool":
                self._skipped[collector.TOOLS] += 1
                _take_tool(part, turns)
            elif kind == "reasoning":
                self._skipped[collector.REASONING] += 1
            elif part and kind not in _BOOKKEEPING:
                self._skipped[collector.UNKNOWN] += 1
        if text := "\n".join(filter(None, typed)):
            # A fork gives its rows new ids, and keeps their times to the millisecond.
            ended = object_at(before.data, "time").get("completed") if before else None
            if isinstance(ended, int) and isinstance(created, int) and created < ended:
                turns.interject(text, str(created))
            else:
                turns.ask(text, str(created))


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


def _take_tool(part: Record, turns: Turns) -> None:
    tool, state = text_at(part, "tool") or text_at(part, "name"), object_at(part, "state")
    arguments, details = object_at(state, "input"), object_at(state, "metadata")
    output = text_at(state, "output") or "\n".join(texts_of(state.get("content")))
    turns.call("", _actions(tool, arguments, details))
    if state.get("status") == "error":
        error = text_at(state, "error") or text_at(state, "error", "message")
        if _REFUSED.match(text_at(state, "error", "type")) or _REFUSED.match(error):
            turns.finish("", "refused")
            turns.interject(error.partition("following feedback:")[2])
        else:
            turns.finish("", "unknown" if "aborted" in error[:40] else "failed", error)
    elif state.get("status") == "completed":
        status = details["exit"] if isinstance(details.get("exit"), int) else None
        was_stopped = "exit" in details and status is None
        turns.finish("", "failed" if status else "unknown" if was_stopped else "ok", output, status)
        if tool in ("task", "subagent"):
            turns.conclude(_REPORT_WRAPPING.sub("", output))
        elif tool == "question" and isinstance(answers := details.get("answers"), list):
            pairs = zip(blocks_of(arguments.get("questions")), answers, strict=False)
            lines = (
                f"> {text_at(asked, 'question')}\n{', '.join(texts_of(answer))}" for asked, answer in pairs
            )
            turns.interject("\n\n".join(lines))


def _actions(tool: str, arguments: Record, details: Record) -> list[Action]:
    if tool in ("bash", "shell"):
        return patches.command_actions(text_at(arguments, "command"))
    if tool not in _EDITORS:
        return patches.patch_actions(text_at(arguments, "patchText"))
    diffs = [text_at(details, "diff"), *(text_at(each, "patch") for each in blocks_of(details.get("files")))]
    added = patches.added_by_diff("\n".join(diffs))
    for edit in [] if added else blocks_of(arguments.get("edits")) or [arguments]:
        added += added_lines(
            text_at(edit, "newString") or text_at(edit, "content"), text_at(edit, "oldString")
        )
    return [Action(path=text_at(arguments, "filePath") or text_at(arguments, "path"), added=added)]
