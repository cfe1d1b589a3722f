"""Codex: one rollout file for each session, and another after each rewind.

Most things are in it twice: as an event that the user saw, and as an item that the model was sent.
The items also hold injected context under the user's role, but old files have nothing else.
"""

import contextlib
import functools
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, blocks_of, object_at, text_at, texts_of
from repomaster.shared.transfer.times import time_or_none
from repomaster.shared.transfer.transcripts import folders
from repomaster.shared.transfer.transcripts.codex_tools import CALLS, OUTPUTS, Tools
from repomaster.shared.transfer.transcripts.json_lines import Cursor, JsonLines, first_records
from repomaster.shared.transfer.turns import Turns

KIND, NAME = "codex", "Codex"

_SUFFIXES = (".jsonl", ".jsonl.zst")
_CONTEXTS = ("session_meta", "turn_context")
_BOOKKEEPING = ("compacted", "token_usage", "world_state", "inter_agent", "realtime", "security")  # prefixes
_BARE_ITEMS = ("message", "reasoning", *CALLS, *OUTPUTS)  # as the first versions wrote them
_SPEAKERS = {
    **dict.fromkeys(("user_message", "UserMessage"), "user"),
    **dict.fromkeys(("agent_message", "AgentMessage", "Plan"), "assistant"),
}
_INJECTED = re.compile(
    r"# AGENTS\.md instructions|</?image\b[^>]*>$|<(skill|INSTRUCTIONS|environment_context|user_instructions|"
    r"turn_aborted|user_shell_command|user_action|subagent_notification|hook_prompt)\b.*</\1>",
    re.DOTALL,
)
_WRAPPED = re.compile(r"<([a-z]+[_ ][a-z_ ]+)>.*</\1>", re.DOTALL)
_IDE_CONTEXT, _IDE_REQUEST = "# Context from my IDE setup:", "## My request for Codex:"
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-.{17}")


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


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    lines = JsonLines(file, cursor)
    session = _Session(lines, Turns(KIND, into))
    session.read(path)
    into.continues = "history_base" in session.header
    into.skipped += lines.skipped
    return lines.cursor()


class _Session:
    def __init__(self, lines: JsonLines, turns: Turns) -> None:
        self._lines, self._turns, self._state = lines, turns, lines.state
        self._tools = Tools(turns)
        self.header: Record = {}
        self._context: dict[str, str] = {}
        for start in [self._state[kind] for kind in _CONTEXTS if kind in self._state]:
            self._take_context(lines.record_at(start))

    def read(self, path: str) -> None:
        for record in self._lines:
            self._take(record)
            if "subagent" in object_at(self.header, "source"):
                self._lines.skipped[collector.SUBAGENTS] += 1
                return
        session = text_at(self.header, "id") or self._lines.session
        self._turns.entitle(_titles(path).get(session, ""))
        self._lines.session = self._turns.collect(session, text_at(self.header, "forked_from_id"))

    def _take(self, record: Record) -> None:
        kind, payload, state = text_at(record, "type"), object_at(record, "payload"), self._state
        self._turns.time = record.get("timestamp") or state.get("started")
        if kind == "session_meta":
            # A fork repeats its ancestors' headers after its own.
            state["origin"] = text_at(payload, "forked_from_id") or text_at(payload, "id")
            if kind not in state:
                state[kind] = self._lines.start
                self._take_context(record)
        elif kind == "turn_context":
            state[kind] = self._lines.start
            self._take_context(record)
            self._enter(text_at(payload, "turn_id"))
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "response_item" or kind in _BARE_ITEMS:
            self._item(payload if kind == "response_item" else record)
        elif kind == "retained_context":
            self._tools.answered(payload)
        elif not kind and "id" in record:  # the first line of the first versions
            state["started"], self._lines.session = (
                time_or_none(record.get("timestamp")),
                text_at(record, "id"),
            )
        elif not kind.startswith(_BOOKKEEPING) and "record_type" not in record:
            self._lines.skipped[collector.UNKNOWN] += 1

    def _take_context(self, record: Record) -> None:
        payload, turns, context = object_at(record, "payload"), self._turns, self._context
        context |= {
            key: text for key in ("cwd", "model", "model_provider") if (text := text_at(payload, key))
        }
        provider, model = context.get("model_provider"), context.get("model", "")
        turns.cwd, turns.model = (
            context.get("cwd", ""),
            f"{provider}:{model}" if provider and model else model,
        )
        if record.get("type") == "session_meta":
            self.header, turns.folder, turns.branch = payload, turns.cwd, text_at(payload, "git", "branch")

    def _enter(self, turn_id: str) -> None:
        if turn_id and turn_id != self._state.get("turn"):
            self._state |= {"turn": turn_id, "questions": 0}

    def _event(self, payload: Record) -> None:
        event = object_at(payload, "item") if payload.get("type") == "item_completed" else payload
        kind, state = text_at(event, "type"), self._state
        if role := _SPEAKERS.get(kind):
            self._enter(text_at(payload, "turn_id"))
            text = (
                text_at(event, "message")
                or text_at(event, "text")
                or "\n".join(texts_of(event.get("content")))
            )
            if role == "assistant" or not _INJECTED.match(text.strip()):
                # The first event of a role may repeat the item that was taken just before it.
                repeated = state.pop(f"last {role} item", None) == _checksum(text)
                state[f"{role} events"] = True
                if not repeated:
                    self._add(role, text)
        elif kind in ("task_started", "turn_started"):
            self._enter(text_at(event, "turn_id"))
            state |= {"running": True, "asked": False, "turn started": time_or_none(event.get("started_at"))}
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            state["running"] = False
            self._turns.pause()
        elif kind == "thread_name_updated":
            self._turns.entitle(text_at(event, "thread_name"))
        elif kind == "thread_rolled_back" and isinstance(count := event.get("num_turns"), int) and count > 0:
            self._turns.take_back(count)
        else:
            self._tools.event(event)

    def _item(self, item: Record) -> None:
        kind, role, skipped = text_at(item, "type"), text_at(item, "role"), self._lines.skipped
        if kind in CALLS:
            self._tools.call(item)
        elif kind == "reasoning":
            skipped[collector.REASONING] += 1
        elif not role:
            self._tools.output(item)
            skipped[collector.TOOLS] += 1
        elif role not in ("user", "assistant"):
            skipped[collector.INJECTED] += 1
        elif role == "user" and (text := "".join(texts_of(item.get("content")))).startswith(
            "<subagent_notif"
        ):
            self._tools.reports(text.partition(">")[2].rpartition("<")[0])
        elif not self._state.get(f"{role} events"):
            if text := "\n".join(texts_of(item.get("content")) if role == "assistant" else _typed(item)):
                self._add(role, text)
                self._state[f"last {role} item"] = _checksum(text)
            else:
                skipped[collector.INJECTED] += 1

    def _add(self, role: str, text: str) -> None:
        turns, state, text = self._turns, self._state, text.strip()
        if role == "assistant":
            turns.say(text)
            return
        if text.startswith(_IDE_CONTEXT):  # the editor's extension puts the open files before the question
            text = text.rpartition(_IDE_REQUEST)[2].strip()
        if not text:
            return
        # Messages have no lasting ids, but a fork keeps those of turns and of the session that it came from.
        place = state.get("turn") or state.get("origin") or time_or_none(turns.time)
        key = f"{place} {state.get('questions', 0)}"
        if state.get("running") and state.get("asked"):
            turns.interject(text, key)
        else:
            self._lines.mark_turn()
            turns.ask(text, key)
            turns.turn.original_time = self._original_time()
        state |= {"questions": state.get("questions", 0) + 1, "asked": True}

    def _original_time(self) -> str:
        """Of a turn that is older than the fork which replays it. A version 7 UUID begins with its time."""
        if "forked_from_id" not in self.header:
            return ""
        uuid = _UUID_7.fullmatch(self._state.get("turn", ""))
        began: str = self._state.get("turn started") or (
            time_or_none(int(uuid[1] + uuid[2], 16)) if uuid else ""
        )
        forked = time_or_none(self.header.get("timestamp") or self._turns.time)
        return began if began[:19] < forked[:19] else ""


def _typed(item: Record) -> list[str]:
    """Without what may be injected. If the user did type such a text, its event follows."""
    texts = (text_at(block, "text") for block in blocks_of(item.get("content")))
    return [
        text
        for text in texts
        if text and not _INJECTED.match(text.strip()) and not _WRAPPED.fullmatch(text.strip())
    ]


def _titles(path: str) -> Mapping[str, str]:
    """By session, from the index at the top of Codex's folder."""
    for folder in Path(path).parents[:5] if path else ():
        with contextlib.suppress(OSError, Fault):
            if (index := folder / "session_index.jsonl").is_file():
                return _read_titles(index, index.stat().st_mtime_ns)
    return {}


@functools.lru_cache(maxsize=1)
def _read_titles(index: Path, version: int) -> Mapping[str, str]:
    with index.open("rb") as file:
        return {text_at(record, "id"): text_at(record, "thread_name") for record in JsonLines(file, None)}


def _checksum(text: str) -> int:
    """Sixteen bits tell a repetition from other text, and say nothing about words that get erased."""
    return zlib.crc32("".join(text.split()).encode("utf-8", "surrogatepass")) & 0xFFFF
