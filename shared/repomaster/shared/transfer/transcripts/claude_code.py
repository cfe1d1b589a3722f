"""Claude Code: one JSON Lines file for each session, whose records form a tree."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer.faults import Record, object_at, text_at
from repomaster.shared.transfer.transcripts import entries, folders
from repomaster.shared.transfer.transcripts.entries import Cursor, Entry, Reading, blocks_of
from repomaster.shared.transfer.transcripts.json_lines import JsonLines, first_records

KIND, NAME = "claude-code", "Claude Code"

_BOOKKEEPING = frozenset(
    [
        "agent-name",
        "ai-title",
        "attachment",
        "custom-title",
        "file-history-snapshot",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "progress",
        "queue-operation",
        "summary",
        "system",
        "tag",
    ]
)
_NOT_TYPED = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_INJECTED_TAGS = (
    "system-reminder|local-command-(?:stdout|stderr|caveat)|bash-std(?:out|err)|ide_[a-z_]+|"
    "task-notification|[a-z-]+-hook"
)
_INJECTED = re.compile(rf"<({_INJECTED_TAGS})>(?:(?!<\1>).)*?</\1>\s*", re.DOTALL)
_NOTICES = ("Caveat: The messages below were generated", "[Request interrupted by user")
_COMMAND_PART = re.compile(r"<(command-name|command-args|bash-input)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)


def default_path(env: Mapping[str, str], project: str) -> str:
    return os.path.join(env.get("CLAUDE_CONFIG_DIR") or f"{folders.home(env)}/.claude", "projects")


def find(folder: str) -> Iterator[str]:
    """Sub-agents have files further down, and the session holds what came of them."""
    projects = os.path.join(folder, "projects")
    return folders.files_under(projects if os.path.isdir(projects) else folder, (".jsonl",), depth=1)


def recognises(data: bytes) -> bool:
    return any(
        record.get("type") in ("user", "assistant") and "message" in record and "role" not in record
        for record in first_records(data)
    )


def read(file: BinaryIO, path: str, cursor: Cursor | None) -> Reading:
    lines, tree = JsonLines(file, cursor), _Turns()
    for record in lines:
        kind = text_at(record, "type")
        found: list[Entry] = []
        if record.get("isSidechain"):
            lines.skipped["messages of sub-agents"] += 1
            continue
        if kind not in ("user", "assistant"):
            lines.skipped[entries.UNKNOWN] += kind not in _BOOKKEEPING
        elif any(map(record.get, _NOT_TYPED)) or text_at(record, "message", "model") == "<synthetic>":
            lines.skipped[entries.INJECTED] += 1
        elif "content" not in object_at(record, "message"):
            lines.skipped[entries.DAMAGED] += 1
        else:
            found = list(_entries(record, lines.skipped))
        tree.add(text_at(record, "uuid"), text_at(record, "parentUuid"), found)
    return Reading({"": tree.live_branch(lines.skipped)}, lines.skipped, lines.cursor(), lines.from_start)


class _Turns:
    """A rewind leaves the later turns in the file, and the next question continues an earlier one."""

    def __init__(self) -> None:
        self._entries: list[list[Entry]] = [[]]  # turn 0 is whatever came before the first question
        self._parents = [0]
        self._turn_of: dict[str, int] = {}

    def add(self, uuid: str, parent: str, found: list[Entry]) -> None:
        # A record without a known parent follows a compaction, or what an earlier reading took.
        latest = len(self._entries) - 1
        turn = self._turn_of.setdefault(parent, latest) if parent else latest
        if found and found[0].role == "user":
            self._parents.append(turn)
            self._entries.append([])
        if found:
            self._entries[-1] += found
        self._turn_of[uuid] = len(self._entries) - 1 if found else turn

    def live_branch(self, skipped: Counter[str]) -> list[Entry]:
        live = {0}
        turn = len(self._entries) - 1
        while turn:
            live.add(turn)
            turn = self._parents[turn]
        dead = [entry for turn, held in enumerate(self._entries) if turn not in live for entry in held]
        skipped[entries.ABANDONED] += len(entries.turns(dead))
        return [entry for turn in sorted(live) for entry in self._entries[turn]]


def _entries(record: Record, skipped: Counter[str]) -> Iterator[Entry]:
    found: list[tuple[str, str]] = []
    blocks = blocks_of(record["message"]["content"])
    for block in blocks:
        kind = text_at(block, "type")
        if kind == "text":
            found.append((record["type"], text_at(block, "text")))
        elif kind == "tool_use" and record["type"] == "assistant":
            found.append(("action", _action(text_at(block, "name"), object_at(block, "input"))))
        elif kind in ("thinking", "redacted_thinking"):
            skipped[entries.REASONING] += 1
        else:
            skipped["attachments" if kind in ("image", "document") else entries.TOOLS] += 1
    if found and record["type"] == "user":
        typed = "\n".join(filter(None, (_typed(text) for _, text in found)))
        skipped[entries.INJECTED] += not typed
        found = [("user", typed)]
    for role, text in found:
        if text.strip():
            time = entries.time_or_none(record.get("timestamp"))
            yield Entry(role, text.strip(), time, text_at(record, "cwd"), text_at(record, "message", "model"))


def _action(tool: str, arguments: Record) -> str:
    if tool in _EDITORS:
        return entries.edited(text_at(arguments, "file_path") or text_at(arguments, "notebook_path"))
    return entries.ran(text_at(arguments, "command")) if tool in ("Bash", "PowerShell") else ""


def _typed(text: str) -> str:
    """What the user wrote, without what the program put around it."""
    text = _INJECTED.sub("", text).strip()
    if text.startswith(("<command-", "<bash-input>")):
        parts = {tag: value.strip() for tag, value in _COMMAND_PART.findall(text)}
        if parts.get("bash-input"):
            return f"!{parts['bash-input']}"
        return f"{parts.get('command-name', '')} {parts['command-args']}" if parts.get("command-args") else ""
    return "" if text.startswith(_NOTICES) else text
