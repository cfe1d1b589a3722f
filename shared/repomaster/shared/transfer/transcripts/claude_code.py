"""Claude Code: one JSON Lines file for each session, whose records form a tree.

Every branch is kept, because a rewind cannot be told from a second terminal on the same session.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record, blocks_of, object_at, text_at, texts_of
from repomaster.shared.transfer.transcripts import folders
from repomaster.shared.transfer.transcripts.claude_tools import Tools
from repomaster.shared.transfer.transcripts.json_lines import Cursor, JsonLines, first_records
from repomaster.shared.transfer.turns import Turn, Turns

KIND, NAME = "claude-code", "Claude Code"

# By the first word of the type, since each release adds to these families.
_BOOKKEEPING = re.compile(
    r"(?:agent|api|artifact|atis|attachment|attribution|bridge|call|content|continued|cost|file|fork|frame|"
    r"history|isolation|last|marble|mode|permission|pr|progress|queued|relocated|session|speculation|system|"
    r"tag|task|tools|worktree)(?:-|$)"
)
_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}  # the weakest first
_NOT_TYPED = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_INJECTED = re.compile(
    r"<(system-reminder|local-command-(?:stdout|stderr|caveat)|bash-std(?:out|err)|ide_[a-z_]+|"
    r"task-notification|[a-z-]+-hook)>(?:(?!<\1>).)*?</\1>\s*",
    re.DOTALL,
)
_ADDED_TO_PROMPT = re.compile(
    r"<(system[_-]instruction)>(?:(?!<\1>).)*?</\1>\s*|\n\nIf you need specific details from before exiting plan.*",
    re.DOTALL,
)
_NOTICES = ("Caveat: The messages below were generated", "[Request interrupted by user")
_COMMAND_PART = re.compile(r"<(command-name|command-args|bash-input)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)
_FROM_AGENT = re.compile(
    r"\s*+(?:Another Claude session sent a message:\s*+)?"
    r'<(?:task-notification|(?:teammate|cross-session)-message)\b|\{"task_id":'
)
_MAX_SETTING_WORDS = 4  # more after a command, as after /plan, is something that the user said
_AGENT_ORIGINS = ("task-notification", "peer", "coordinator")
# Memory tools run Claude Code in the background, to digest the user's sessions.
_MEMORY_TOOL_FOLDER = re.compile(r"[/\\]\.claude-mem(?:[/\\]|$)")
_MEMORY_TOOL_PROMPT = re.compile(
    r"You are (?:a )?Claude-Mem\b|Hello memory agent\b|<observed_from_primary_session>|"
    r"<INSTRUCTIONS-TO-EPISODIC-MEMORY>|Context: This summary will be shown in a list"
)


def default_path(env: Mapping[str, str], project: str) -> str:
    return os.path.join(env.get("CLAUDE_CONFIG_DIR") or f"{folders.home(env)}/.claude", "projects")


def find(folder: str) -> Iterator[str]:
    """Sub-agents have files further down, and the session holds what came of them."""
    return folders.files_under(folders.innermost(folder, "projects"), (".jsonl",), depth=1)


def recognises(data: bytes) -> bool:
    return any(
        record.get("type") in ("user", "assistant") and "message" in record and "role" not in record
        for record in first_records(data)
    )


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    lines = JsonLines(file, cursor)
    try:
        _Session(lines, Turns(KIND, into), path).read()
    except _EarlierTurnGrew:
        file.seek(0)
        return read(file, path, {"session": lines.session}, into)
    into.skipped += lines.skipped
    return lines.cursor()


class _EarlierTurnGrew(Exception):
    """A second terminal went on with a turn that lies before the cursor."""


class _Session:
    def __init__(self, lines: JsonLines, turns: Turns, path: str) -> None:
        self._lines, self._turns, self._state = lines, turns, lines.state
        self._path = path
        self._tools = Tools(turns, path.removesuffix(".jsonl"))
        self._turn_of: dict[str, Turn | None] = {}  # by record; None for a turn before the cursor
        self._latest, self._follows_summary = turns.turn, False
        self._own_turn: Turn | None = None  # of the record at hand
        self._before: dict[Turn, Turn] = {}
        self._interjected: Counter[tuple[Turn, str, str]] = Counter()
        if "folder" in self._state:
            turns.folder = text_at(lines.record_at(self._state["folder"]), "cwd")
        self._queue = {at: text_at(lines.record_at(at), "content") for at in self._state.get("queue", ())}

    def read(self) -> None:
        for record in self._lines:
            if record.get("isSidechain"):
                self._lines.skipped["messages of sub-agents"] += 1
            elif self._is_memory_tool(record):
                self._lines.skipped["sessions of memory tools"] += 1
                return
            else:
                self._take(record)
        session = self._state.get("session") or self._lines.session
        self._lines.session = self._turns.collect(session, self._state.get("parent", ""), self._path)

    def _is_memory_tool(self, record: Record) -> bool:
        if "asked" in self._state or record.get("type") != "user":
            return False
        prompt = "".join(texts_of(object_at(record, "message").get("content"))).lstrip()
        return bool(_MEMORY_TOOL_FOLDER.search(text_at(record, "cwd")) or _MEMORY_TOOL_PROMPT.match(prompt))

    def _take(self, record: Record) -> None:
        kind, parent, turns = text_at(record, "type"), text_at(record, "parentUuid"), self._turns
        # A record without a known parent follows a compaction, or a record that was lost.
        unknown = self._latest if self._lines.from_start or not parent else None
        self._own_turn = self._turn_of.get(parent, unknown)
        turns.turn, turns.time = self._own_turn or self._latest, record.get("timestamp")
        if turns.turn.needs_reply and len(turns.turn.parts) == 1 and _is_local_output(record):
            self._own_turn = self._latest = self._before[turns.turn]  # the program has answered it
        elif kind in ("user", "assistant"):
            self._place(record)
            self._message(record)
        elif kind == "queue-operation":
            self._queued(text_at(record, "operation"), text_at(record, "content"))
        elif text_at(record, "attachment", "type") == "queued_command":
            attachment = object_at(record, "attachment")
            self._need_turn()
            self._mid_turn("\n".join(texts_of(attachment.get("prompt"))), "attachment", attachment)
        elif kind in _TITLES:
            if (rank := list(_TITLES).index(kind)) >= self._state.get("title", 0):
                self._state["title"] = rank
                turns.entitle(text_at(record, _TITLES[kind]))
        elif not _BOOKKEEPING.match(kind):
            self._lines.skipped[collector.UNKNOWN] += 1
        if uuid := text_at(record, "uuid"):
            self._turn_of[uuid] = self._own_turn

    def _place(self, record: Record) -> None:
        turns, state = self._turns, self._state
        turns.cwd, turns.branch = text_at(record, "cwd"), text_at(record, "gitBranch")
        turns.model = text_at(record, "message", "model")
        if turns.cwd and "folder" not in state:
            state["folder"], turns.folder = self._lines.start, turns.cwd
        if turns.branch == "HEAD":  # detached, or no repository
            turns.branch = ""
        if (session := text_at(record, "sessionId")) and session != state.get("session"):
            # Earlier versions began a resumed session with the records of the one before, as they were.
            state |= {"parent": state.get("session", ""), "session": session}
        state["parent"] = text_at(record, "forkedFrom", "sessionId") or state.get("parent", "")

    def _need_turn(self) -> None:
        if self._own_turn is None:
            raise _EarlierTurnGrew

    def _message(self, record: Record) -> None:
        message, skipped = object_at(record, "message"), self._lines.skipped
        if "content" not in message:
            skipped[collector.DAMAGED] += 1
            return
        is_own = not any(map(record.get, _NOT_TYPED)) and message.get("model") != "<synthetic>"
        if record["type"] == "assistant" and self._follows_summary:
            self._take_in_queue()  # a prompt that sets off a compaction gets no record of its own
        self._follows_summary = bool(record.get("isCompactSummary"))
        texts = []
        for block in blocks_of(message["content"]):
            kind = text_at(block, "type")
            if kind == "text" and record["type"] == "user":
                texts.append(text_at(block, "text"))
            elif not is_own:
                skipped[collector.INJECTED] += 1
            elif kind == "text":
                self._need_turn()
                self._turns.say(text_at(block, "text").strip())
            elif kind == "tool_use":
                self._need_turn()
                self._tools.call(block)
            elif kind == "tool_result":
                self._need_turn()
                self._tools.result(block, record)
                skipped[collector.TOOLS] += 1
            elif kind in ("thinking", "redacted_thinking"):
                skipped[collector.REASONING] += 1
            else:
                skipped["attachments" if kind in ("image", "document") else collector.TOOLS] += 1
        if not texts:
            return
        self._dequeue("\n".join(texts))
        if _is_from_agent("\n".join(texts), record):
            self._need_turn()
            self._turns.pause()
            self._tools.notification("\n".join(texts))
        elif not (is_own and self._prompt(texts, record)):
            skipped[collector.INJECTED] += 1

    def _prompt(self, texts: list[str], record: Record) -> bool:
        """False if the user wrote none of it."""
        if texts[0].startswith("<bash-std"):
            self._need_turn()
            self._tools.own_command_output(texts[0])
        typed = "\n".join(filter(None, map(_typed, texts))).strip()
        if not typed:
            return False
        # A front end's instructions are all there is when the user only attached a file.
        shown = _ADDED_TO_PROMPT.sub("", typed).strip() or "(attachments)"
        if any(block.get("type") == "tool_result" for block in blocks_of(record["message"]["content"])):
            self._turns.interject(shown)  # a note that came with an approval
            return True
        # Commands that the program carries out itself put their name first, and have no reply.
        is_local = texts[0].lstrip().startswith("<command-name>") and len(shown.split()) <= _MAX_SETTING_WORDS
        if not is_local:  # a title that follows /rename needs the turn before it
            self._lines.mark_turn()
        self._state["asked"] = True
        key = f"{text_at(record, 'uuid')} {text_at(record, 'timestamp')}"
        self._turns.ask(typed, key, shown, needs_reply=is_local)
        self._before[self._turns.turn] = self._own_turn or self._latest
        self._own_turn = self._latest = self._turns.turn
        self._tools.own_command = typed[1:] if texts[0].lstrip().startswith("<bash-input>") else ""
        return True

    def _queued(self, operation: str, text: str) -> None:
        """Earlier versions show only here what a running turn took in, and do not say which it was."""
        if operation == "enqueue" and text:
            self._queue[self._lines.start] = text
        elif operation == "remove" and not text:
            self._take_in_queue()
        elif operation == "popAll":  # back into the editor
            self._queue.clear()
        self._dequeue("" if operation == "enqueue" else text)

    def _take_in_queue(self) -> None:
        waiting, self._queue, self._state["queue"] = self._queue, {}, []
        for text in waiting.values():
            self._mid_turn(text, "queue", {})

    def _dequeue(self, delivered: str) -> None:
        if delivered := delivered.strip():
            self._queue = {at: text for at, text in self._queue.items() if text.strip() not in delivered}
        self._state["queue"] = list(self._queue)

    def _mid_turn(self, text: str, channel: str, attachment: Record) -> None:
        if _is_from_agent(text, attachment):
            self._tools.notification(text)
            return
        is_typed = attachment.get("commandMode", "prompt") == "prompt" and not attachment.get("isMeta")
        shown = _ADDED_TO_PROMPT.sub("", _typed(text)).strip()
        if is_typed and not (channel == "queue" and re.match(r"/[\w:-]+(?:\s|$)", shown)):
            # Some versions record it in both ways.
            counts, turn = self._interjected, self._turns.turn
            counts[turn, channel, shown] += 1
            if counts[turn, channel, shown] > counts[turn, "taken", shown]:
                counts[turn, "taken", shown] += 1
                self._turns.interject(shown)


def _is_local_output(record: Record) -> bool:
    texts = texts_of(record.get("content") or object_at(record, "message").get("content"))
    return any(text.startswith("<local-command-std") for text in texts)


def _is_from_agent(text: str, record: Record) -> bool:
    origin = text_at(record, "origin", "kind")
    return origin in _AGENT_ORIGINS or (origin != "human" and _FROM_AGENT.match(text) is not None)


def _typed(text: str) -> str:
    """What the user wrote, without what the program put around it."""
    text = _INJECTED.sub("", text).strip()
    if text.startswith(("<command-", "<bash-input>")):
        parts = {tag: value.strip() for tag, value in _COMMAND_PART.findall(text)}
        if parts.get("bash-input"):
            return f"!{parts['bash-input']}"
        return f"{parts.get('command-name', '')} {parts.get('command-args', '')}".strip()
    return "" if text.startswith(_NOTICES) else text
