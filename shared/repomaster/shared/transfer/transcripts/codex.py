"""Codex: one rollout file for each session.

Most things are in it twice: as an event that the user saw, and as an item that the model was sent.
The items also hold injected context under the user's role, but old files have nothing else.
"""

import json
import os
import re
import shlex
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer.faults import Record, object_at, text_at
from repomaster.shared.transfer.transcripts import entries, folders
from repomaster.shared.transfer.transcripts.entries import Cursor, Entry, Reading, blocks_of
from repomaster.shared.transfer.transcripts.json_lines import JsonLines, first_records

KIND, NAME = "codex", "Codex"

_SUFFIXES = (".jsonl", ".jsonl.zst")
_CONTEXTS = ("session_meta", "turn_context")
_BOOKKEEPING = ("compacted", "token_usage_record", "world_state")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_BARE_ITEMS = ("message", "reasoning", "function_call_output", *_CALLS)  # as the first versions wrote them
_SHELLS = ("shell", "shell_command", "exec_command", "container.exec")
_SPEAKERS = {
    **dict.fromkeys(("user_message", "UserMessage"), "user"),
    **dict.fromkeys(("agent_message", "AgentMessage", "Plan"), "assistant"),
}
_INJECTED = re.compile(
    r"# AGENTS\.md instructions|</?image\b|<(?:skill|INSTRUCTIONS|[a-z]+[_ ][a-z_ ]+)>.*</[^<>]+>\Z",
    re.DOTALL,
)
_IDE_CONTEXT, _IDE_REQUEST = "# Context from my IDE setup:", "## My request for Codex:"


def default_path(env: Mapping[str, str], project: str) -> str:
    return env.get("CODEX_HOME") or f"{folders.home(env)}/.codex"


def find(folder: str) -> Iterator[str]:
    inside = [os.path.join(folder, name) for name in ("sessions", "archived_sessions")]
    for each in [path for path in inside if os.path.isdir(path)] or [folder]:
        yield from folders.files_under(each, _SUFFIXES, depth=3)


def recognises(data: bytes) -> bool:
    return any(
        (record.get("type") in ("session_meta", "response_item", "event_msg") and "payload" in record)
        or record.get("record_type") == "state"
        for record in first_records(data)
    )


def read(file: BinaryIO, path: str, cursor: Cursor | None) -> Reading:
    lines = JsonLines(file, cursor)
    session = _Session(dict(cursor["session"]) if cursor and not lines.from_start else {}, lines.skipped)
    # The cursor points at the records that name the folder and the model, and so holds no words itself.
    for start in [session.state[kind] for kind in _CONTEXTS if kind in session.state]:
        session.take(lines.record_at(start), start)
    for record in lines:
        session.take(record, lines.start)
    cursor = lines.cursor() | {"session": session.state}
    return Reading({"": session.entries}, lines.skipped, cursor, lines.from_start)


class _Session:
    """`state` is what later records depend on, and carries over to the next reading."""

    def __init__(self, state: Cursor, skipped: Counter[str]) -> None:
        self.state, self._skipped = state, skipped
        self.entries: list[Entry] = []
        self._context: dict[str, str] = {}
        self._timestamp: object = None

    def take(self, record: Record, start: int) -> None:
        kind, payload = text_at(record, "type"), object_at(record, "payload")
        self._timestamp = record.get("timestamp") or self.state.get("started")
        if kind in _CONTEXTS:
            self.state[kind] = start
            self._context |= {
                key: value for key in ("cwd", "model", "model_provider") if (value := text_at(payload, key))
            }
            if "subagent" in object_at(payload, "source"):
                self.state["subagent"] = True
        elif self.state.get("subagent"):
            self._skipped["messages of sub-agents"] += text_at(payload, "type") == "message"
        elif kind == "event_msg":
            self._event(object_at(payload, "item") if payload.get("type") == "item_completed" else payload)
        elif kind == "response_item" or kind in _BARE_ITEMS:
            self._item(payload if kind == "response_item" else record)
        elif not kind and "id" in record:  # the first line of the first versions
            self.state["started"] = entries.time_or_none(record.get("timestamp"))
        elif kind not in _BOOKKEEPING and "record_type" not in record:
            self._skipped[entries.UNKNOWN] += 1

    def _event(self, event: Record) -> None:
        kind = text_at(event, "type")
        if role := _SPEAKERS.get(kind):
            text = text_at(event, "message") or text_at(event, "text") or "\n".join(_texts(event))
            if _is_injected(text) and role == "user":
                return
            # The first event of a role may repeat the item that was taken just before it.
            repeated = self.state.pop(f"last {role} item", None) == _checksum(text)
            self.state[f"{role} events"] = True
            if not repeated:
                self._add(role, text)
        elif kind in ("CommandExecution", "exec_command_end"):
            self._command(event.get("command"))
        elif kind in ("FileChange", "patch_apply_end"):
            for path in object_at(event, "changes"):
                self._edit(path)
        elif kind == "thread_rolled_back" and isinstance(count := event.get("num_turns"), int) and count > 0:
            questions = [at for at, entry in enumerate(self.entries) if entry.role == "user"][-count:]
            start = questions[0] if questions else len(self.entries)
            self._skipped[entries.ABANDONED] += len(entries.turns(self.entries[start:]))
            del self.entries[start:]

    def _item(self, item: Record) -> None:
        kind, role = text_at(item, "type"), text_at(item, "role")
        if kind in _CALLS:
            self._call(item)
        elif kind == "reasoning":
            self._skipped[entries.REASONING] += 1
        elif not role:
            self._skipped[entries.TOOLS] += 1
        elif role not in ("user", "assistant"):
            self._skipped[entries.INJECTED] += 1
        elif not self.state.get(f"{role} events"):
            texts = [text for text in _texts(item) if role == "assistant" or not _is_injected(text)]
            if text := "\n".join(texts):
                self.state[f"last {role} item"] = _checksum(text)
                self._add(role, text)
            else:
                self._skipped[entries.INJECTED] += 1

    def _call(self, call: Record) -> None:
        name = text_at(call, "name")
        try:
            arguments = object_at(json.loads(text_at(call, "arguments")))
        except (ValueError, RecursionError):
            arguments = object_at(call, "action") or object_at(call, "arguments")
        if name == "apply_patch":
            self._patch(text_at(call, "input") or text_at(arguments, "input") or text_at(arguments, "patch"))
        elif name in _SHELLS or call["type"] == "local_shell_call":
            self._command(arguments.get("command") or arguments.get("cmd"))

    def _command(self, command: object) -> None:
        if isinstance(command, list):
            words = list(map(str, command))
            command = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
        if isinstance(command, str) and "*** Begin Patch" in command:
            self._patch(command)
        elif isinstance(command, str):
            self._add("action", entries.ran(command))

    def _patch(self, patch: str) -> None:
        for path in entries.patched_files(patch):
            self._edit(path)

    def _edit(self, path: str) -> None:
        """By its full path, so that a call and its event give the same line."""
        self._add("action", entries.edited(path and os.path.join(self._context.get("cwd", ""), path)))

    def _add(self, role: str, text: str) -> None:
        if text := _request(text) if role == "user" else text.strip():
            provider, model = self._context.get("model_provider"), self._context.get("model", "")
            model = f"{provider}:{model}" if provider and model else model
            time = entries.time_or_none(self._timestamp)
            self.entries.append(Entry(role, text, time, self._context.get("cwd", ""), model))


def _texts(item: Record) -> list[str]:
    return [text for block in blocks_of(item.get("content")) if (text := text_at(block, "text"))]


def _is_injected(text: str) -> bool:
    return _INJECTED.match(text.strip()) is not None


def _request(text: str) -> str:
    """The editor's extension puts the open files before the question."""
    text = text.strip()
    return text.rpartition(_IDE_REQUEST)[2].strip() if text.startswith(_IDE_CONTEXT) else text


def _checksum(text: str) -> int:
    """Sixteen bits tell a repetition from other text, and say nothing about words that get erased."""
    return zlib.crc32("".join(text.split()).encode("utf-8", "surrogatepass")) & 0xFFFF
