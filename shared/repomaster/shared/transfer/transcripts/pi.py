"""pi: one JSON Lines file for each session. Its entries form a tree, and every branch is kept."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record, blocks_of, object_at, text_at, texts_of
from repomaster.shared.transfer.transcripts import folders, patches
from repomaster.shared.transfer.transcripts.json_lines import Cursor, JsonLines, first_records
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import added_lines

KIND, NAME = "pi", "pi"

_INJECTED = ("compaction", "branch_summary", "custom_message")
_BOOKKEEPING = ("model_change", "thinking_level_change", "usage", "context_edit", "custom", "label")
_FILE = re.compile(r'^<file name="([^"\n]*)">.*?</file>\n', re.DOTALL | re.MULTILINE)
_SKILL = re.compile(r'\A<skill name="([^"\n]*)" location=.*?\n</skill>\s*', re.DOTALL)
_ENDING = re.compile(r"\s*^Command (?:exited with code (\d{1,9})|(aborted))\Z", re.MULTILINE)
_FILE_NAME = re.compile(r".*[/\\][^_/\\]*_([^/\\]+)\.jsonl")  # the time, then the session's id


def default_path(env: Mapping[str, str], project: str) -> str:
    folder = env.get("PI_CODING_AGENT_DIR") or f"{folders.home(env)}/.pi/agent"
    return env.get("PI_CODING_AGENT_SESSION_DIR") or os.path.join(folder, "sessions")


def find(folder: str) -> Iterator[str]:
    return folders.files_under(folders.innermost(folder, "agent", "sessions"), (".jsonl",), depth=1)


def recognises(data: bytes) -> bool:
    return any(
        each.get("type") == "session" and "cwd" in each and "id" in each for each in first_records(data)
    )


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    lines, turns = JsonLines(file, cursor), Turns(KIND, into)
    header = lines.record_at(lines.state["header"]) if "header" in lines.state else {}
    last_result: Record = {}
    for entry in lines:
        kind, message = entry.get("type"), object_at(entry, "message")
        turns.cwd, turns.time = text_at(header, "cwd"), entry.get("timestamp")
        if kind == "session":
            header, lines.state["header"] = entry, lines.start
        elif kind == "session_info":
            turns.entitle(text_at(entry, "name"))
        elif kind == "message":
            is_mid_turn = bool(last_result) and entry.get("parentId") == last_result.get("id")
            _take(entry, is_mid_turn, lines, turns)
            last_result = entry if message.get("role") == "toolResult" else {}
        elif kind not in _BOOKKEEPING:
            lines.skipped[collector.INJECTED if kind in _INJECTED else collector.UNKNOWN] += 1
    parent = _FILE_NAME.fullmatch(text_at(header, "parentSession") or text_at(header, "branchedFrom"))
    lines.session = turns.collect(text_at(header, "id") or lines.session, parent[1] if parent else "", path)
    into.skipped += lines.skipped
    return lines.cursor()


def _take(entry: Record, is_mid_turn: bool, lines: JsonLines, turns: Turns) -> None:
    message = object_at(entry, "message")
    role, text = message.get("role"), "\n".join(texts_of(message.get("content"))).strip()
    # A fork keeps the time, while the first version's entries only get ids when a later one opens them.
    key = text_at(entry, "timestamp") or text_at(entry, "id")
    if role == "user":
        typed = _SKILL.sub(r"/skill:\1 ", _FILE.sub(r"@\1 ", f"{text}\n")).strip() or "(attachments)"
        if is_mid_turn:
            turns.interject(typed, key)
        else:
            lines.mark_turn()
            turns.ask(typed, key)
    elif role == "assistant":
        turns.model = ":".join(filter(None, [text_at(message, "provider"), text_at(message, "model")]))
        for block in blocks_of(message.get("content")):
            if block.get("type") == "text":
                turns.say(text_at(block, "text").strip())
            elif block.get("type") == "toolCall":
                turns.call(
                    text_at(block, "id"), _actions(text_at(block, "name"), object_at(block, "arguments"))
                )
            else:
                lines.skipped[collector.REASONING] += 1
    elif role == "toolResult":
        lines.skipped[collector.TOOLS] += 1
        _finish(message, text, turns)
    elif role == "bashExecution" and not message.get("excludeFromContext"):  # `!!` keeps it from models
        command, status = text_at(message, "command"), message.get("exitCode")
        lines.mark_turn()
        turns.ask(f"!{command}", key)
        turns.call("", [Action(command)])
        if isinstance(status, int):
            turns.finish("", "failed" if status else "ok", text_at(message, "output"), status)
    else:
        lines.skipped[collector.INJECTED] += 1


def _finish(result: Record, output: str, turns: Turns) -> None:
    call = text_at(result, "toolCallId")
    if not result.get("isError"):
        turns.finish(call, "ok", output, 0)
    elif ending := _ENDING.search(output[-100:]):
        status = int(ending[1]) if ending[1] else None
        turns.finish(call, "unknown" if ending[2] else "failed", output.removesuffix(ending[0]), status)
    else:
        turns.finish(call, "failed", output)


def _actions(tool: str, arguments: Record) -> list[Action]:
    if tool in ("bash", "powershell"):
        return patches.command_actions(text_at(arguments, "command"))
    if tool not in ("write", "edit"):
        return []
    added = added_lines(text_at(arguments, "content"))
    for edit in (arguments, *blocks_of(arguments.get("edits"))):
        added += added_lines(text_at(edit, "newText"), text_at(edit, "oldText"))
    return [Action(path=text_at(arguments, "path").removeprefix("@"), added=added)]
