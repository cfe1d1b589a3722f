"""Cursor: the editor's database, and the CLI's transcripts, which have no ids and no tool results."""

import glob
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record, blocks_of, object_at, object_in, text_at, texts_of
from repomaster.shared.transfer.transcripts import cursor_editor, databases, folders
from repomaster.shared.transfer.transcripts.json_lines import Cursor, JsonLines, first_records
from repomaster.shared.transfer.turns import Turns

KIND, NAME = cursor_editor.KIND, "Cursor"

# From the home folder.
_DATABASES = (
    ".config/Cursor/User/globalStorage/state.vscdb",
    "Library/Application Support/Cursor/User/globalStorage/state.vscdb",
)
_TRANSCRIPTS = (
    ".cursor/projects/*/agent-transcripts/*.jsonl",
    ".cursor/projects/*/agent-transcripts/*/*.jsonl",
)
_QUERY = re.compile(r"^<user_query>(.*)</user_query>", re.DOTALL | re.MULTILINE)
_TIME = re.compile(r"<timestamp>([^<(]*)\((UTC[^<)]*)\)</timestamp>")
_INJECTED = re.compile(r"\s*<(\w+_\w+|rules|timestamp)>.*?</\1>", re.DOTALL)
_REASONING = re.compile(r"^\[REDACTED\]$|<think(ing)?>.*?</think(ing)?>", re.DOTALL | re.MULTILINE)


def default_path(env: Mapping[str, str], project: str) -> str:
    """The one folder that holds both places."""
    return folders.home(env)


def find(folder: str) -> Iterator[str]:
    """Looks only at Cursor's own places. The folder is a home folder, or one that their paths name."""
    os.scandir(folder).close()  # glob would not say that it cannot be listed
    above, name = os.path.split(os.path.normpath(folder))
    name = "*" if above.endswith("/.cursor/projects") else name
    paths: list[str] = []
    for place in (*_DATABASES, *_TRANSCRIPTS):
        parts = place.split("/")
        rest = parts[parts.index(name) + 1 :] if name in parts else parts
        paths += sorted(glob.glob(os.path.join(glob.escape(folder), *rest)))
    return iter(dict.fromkeys(paths))


def recognises(data: bytes) -> bool:
    if data.startswith(databases.HEADER):
        return cursor_editor.TABLE.encode() in data
    return any(
        record.get("role") in ("user", "assistant")
        and "content" in object_at(record, "message")
        and "content" not in record
        for record in first_records(data)
    )


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    is_database = file.read(len(databases.HEADER)) == databases.HEADER
    file.seek(0)
    if is_database:
        return cursor_editor.read(file, path, cursor, into)
    path = path and os.path.abspath(path)
    project = path.rpartition("/agent-transcripts/")[0]
    # Only its name tells a session from another that begins with the same words.
    session = os.path.basename(path).removesuffix(".jsonl") or f"{zlib.crc32(file.read()):08x}"
    file.seek(0)
    # The editor writes these transcripts too. Its database has the same chat in full, under other ids.
    home, is_in_home, _ = project.rpartition("/.cursor/projects/")
    for database in filter(os.path.isfile, (f"{home}/{place}" for place in _DATABASES if is_in_home)):
        if cursor_editor.read_chat(database, session, into):
            return {}
    lines, turns = JsonLines(file, cursor), Turns(KIND, into)
    turns.cwd = _workspace(project) if project else ""
    for record in lines:
        if record.get("role") == "user":
            _prompt(record, session, lines, turns)
        elif record.get("role") == "assistant":
            _reply(record, turns)
        elif record.get("type") != "turn_ended":
            lines.skipped[collector.UNKNOWN] += 1
    turns.collect(session)
    into.skipped += lines.skipped
    return lines.cursor()


def _workspace(project: str) -> str:
    """The folder's own name cannot be decoded."""
    try:
        with open(f"{project}/.workspace-trusted", "rb") as file:
            return text_at(object_in(file.read()), "workspacePath")
    except OSError:
        return ""


def _prompt(record: Record, session: str, lines: JsonLines, turns: Turns) -> None:
    text = "\n".join(texts_of(object_at(record, "message").get("content")))
    typed = query[1] if (query := _QUERY.search(text)) else text if _INJECTED.sub("", text).strip() else ""
    if not typed.strip():
        lines.skipped[collector.INJECTED] += 1
        return
    lines.mark_turn()
    lines.state["asked"] = number = lines.state.get("asked", 0) + 1
    turns.time = time[1] + time[2] if (time := _TIME.search(text)) else None
    turns.ask(typed.strip(), f"{session} {number}")


def _reply(record: Record, turns: Turns) -> None:
    for block in blocks_of(object_at(record, "message").get("content")):
        if block.get("type") == "text":
            turns.say(_REASONING.sub("", text_at(block, "text")).strip())
        elif block.get("type") == "tool_use":
            turns.call("", cursor_editor.actions(text_at(block, "name"), block.get("input")))
            if block.get("name") == "CreatePlan":
                turns.conclude(text_at(block, "input", "plan"))
