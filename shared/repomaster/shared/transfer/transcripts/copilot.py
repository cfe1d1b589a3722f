"""GitHub Copilot CLI: a folder for each session, with a JSON Lines file of events."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record, blocks_of, object_at, text_at
from repomaster.shared.transfer.transcripts import folders, patches
from repomaster.shared.transfer.transcripts.json_lines import Cursor, JsonLines, first_records
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import added_lines

KIND, NAME = "copilot", "Copilot CLI"

# By the part before the dot, since each release adds to these families.
_FAMILIES = """
    abort agent assistant auto_mode_switch capabilities command commands elicitation exit_plan_mode
    external_tool hook human_response mcp mcp_app model pending_messages permission prompt_cache_break sampling
    sandbox session session_limits_exhausted skill subagent system tool tool_search ui user user_input workflow
"""
_KNOWN = frozenset(_FAMILIES.split())
_PLACES = ("session.start", "session.resume", "session.context_changed")
_NOT_TYPED = re.compile(r"skill-|agent-|system|autopilot|hook")  # a message's `source`
_EXIT = re.compile(r"\s*<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,9})>\s*\Z")
_FORKED = re.compile(r"Forked from .*?\b([0-9a-f]{8}-[0-9a-f-]{27})\b")
_ANSWER = re.compile(r"\AUser (?:selected|responded): ")
_FEEDBACK = re.compile(
    r"(?:The user rejected this tool call|Plan not approved)\. User feedback:(.*?)(?:\nPlease update the plan|\Z)",
    re.DOTALL,
)


def default_path(env: Mapping[str, str], project: str) -> str:
    return os.path.join(env.get("COPILOT_HOME") or f"{folders.home(env)}/.copilot", "session-state")


def find(folder: str) -> Iterator[str]:
    """Earlier versions had a file for each session where its folder now is."""
    folder = folders.innermost(folder, "session-state")
    files = folders.files_under(folder, (".jsonl",), depth=1)
    return (path for path in files if path.endswith("/events.jsonl") or os.path.dirname(path) == folder)


def recognises(data: bytes) -> bool:
    kinds = ("session.start", "user.message")
    return any(record.get("type") in kinds and "data" in record for record in first_records(data))


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    lines, turns = JsonLines(file, cursor), Turns(KIND, into)
    session = _Session(lines, turns)
    for event in lines:
        session.take(event)
    turns.entitle(_title(path))
    lines.session = turns.collect(
        lines.state.get("session") or lines.session, lines.state.get("parent", ""), path
    )
    into.skipped += lines.skipped
    return lines.cursor()


class _Session:
    def __init__(self, lines: JsonLines, turns: Turns) -> None:
        self._lines, self._turns = lines, turns
        self._calls: dict[str, tuple[str, Record]] = {}  # each tool's name and arguments
        self._last_words: dict[str, str] = {}  # of each sub-agent, by the call that started it
        self._plan = ""  # the text of plan.md, as far as this reading has seen it written
        if "place" in lines.state:
            self._move(object_at(lines.record_at(lines.state["place"]), "data"))

    def take(self, event: Record) -> None:
        kind, data, turns = text_at(event, "type"), object_at(event, "data"), self._turns
        turns.time = event.get("timestamp")
        if kind == "tool.execution_complete":
            self._lines.skipped[collector.TOOLS] += 1
            self._finish(data)
        elif kind == "tool.user_requested":
            self._lines.mark_turn()
            turns.ask(f"!{text_at(data, 'arguments', 'command')}", text_at(event, "id"))
            self._call(text_at(data, "toolCallId"), "bash", data.get("arguments"))
        elif kind == "subagent.completed":
            turns.conclude(self._last_words.pop(text_at(data, "toolCallId"), ""))
        elif event.get("agentId") or data.get("parentToolCallId"):
            if kind == "assistant.message":  # a sub-agent's work is the session's; of its words, the last
                self._last_words[text_at(data, "parentToolCallId")] = text_at(data, "content")
                self._call_all(data)
        elif kind == "user.message":
            self._prompt(data, text_at(event, "id"))
        elif kind == "assistant.message":
            turns.model = text_at(data, "model") or turns.model
            turns.say(text_at(data, "content").strip())
            self._call_all(data)
        elif kind == "session.task_complete":
            turns.conclude(text_at(data, "summary"))
        elif data.get("infoType") == "fork" and (fork := _FORKED.match(text_at(data, "message"))):
            self._lines.state["parent"] = fork[1]
        elif kind in _PLACES:
            self._lines.state["session"] = self._lines.state.get("session") or text_at(data, "sessionId")
            if self._move(data):
                self._lines.state["place"] = self._lines.start
        elif kind.partition(".")[0] not in _KNOWN:
            self._lines.skipped[collector.UNKNOWN] += 1

    def _move(self, data: Record) -> bool:
        context = object_at(data, "context") or data
        if cwd := text_at(context, "cwd"):
            self._turns.cwd, self._turns.branch = cwd, text_at(context, "branch")
            self._turns.folder = text_at(context, "gitRoot")
        return bool(cwd)

    def _prompt(self, data: Record, key: str) -> None:
        """`content` is what was typed; injected context is in `transformedContent`."""
        text = text_at(data, "content").strip()
        if not text or data.get("isAutopilotContinuation") or _NOT_TYPED.match(text_at(data, "source")):
            self._lines.skipped[collector.INJECTED] += 1
        elif data.get("delivery") == "steering":
            self._turns.interject(text, key)
        else:
            self._lines.mark_turn()
            self._plan = ""
            self._turns.ask(text, key)

    def _call_all(self, message: Record) -> None:
        for request in blocks_of(message.get("toolRequests")):
            self._call(text_at(request, "toolCallId"), text_at(request, "name"), request.get("arguments"))

    def _call(self, call: str, tool: str, given: object) -> None:
        arguments = {"input": given} if isinstance(given, str) else object_at(given)
        self._calls[call] = tool, arguments
        self._turns.call(call, _actions(tool, arguments))

    def _finish(self, data: Record) -> None:
        call, turns = text_at(data, "toolCallId"), self._turns
        tool, arguments = self._calls.pop(call, ("", {}))
        output = text_at(data, "error", "message") or text_at(data, "result", "content")
        ending = _EXIT.search(output[-200:])
        if not data.get("success"):
            was_refused = text_at(data, "error", "code") in ("denied", "rejected") or _FEEDBACK.match(output)
            turns.finish(call, "refused" if was_refused else "failed", output)
        elif ending:
            status = int(ending[1])
            turns.finish(call, "failed" if status else "ok", output.removesuffix(ending[0]), status)
        else:  # a command without an exit status is still running
            turns.finish(call, "unknown" if tool in ("bash", "powershell") else "ok", output)
        if (tool == "exit_plan_mode" or not data.get("success")) and (feedback := _FEEDBACK.match(output)):
            turns.interject(feedback[1])
        elif data.get("success"):
            self._outcome_in_words(tool, arguments, output)

    def _outcome_in_words(self, tool: str, arguments: Record, output: str) -> None:
        if tool == "ask_user" and _ANSWER.match(output):
            question = text_at(arguments, "question") or text_at(arguments, "message")
            self._turns.interject(f"> {question}\n{_ANSWER.sub('', output)}")
        elif tool == "exit_plan_mode" and output.startswith("Plan approved"):
            self._turns.conclude(self._plan or text_at(arguments, "summary"))
        elif tool in ("create", "edit") and text_at(arguments, "path").endswith("/plan.md"):
            old, new = text_at(arguments, "old_str"), text_at(arguments, "new_str")
            self._plan = text_at(arguments, "file_text") or self._plan.replace(old, new, 1 if old else 0)


def _actions(tool: str, arguments: Record) -> list[Action]:
    if tool in ("bash", "powershell"):
        return patches.command_actions(text_at(arguments, "command"))
    if tool == "apply_patch":
        return patches.patch_actions(text_at(arguments, "input") or text_at(arguments, "patch"))
    if tool not in ("create", "edit", "str_replace_editor") or arguments.get("command") == "view":
        return []
    new = text_at(arguments, "file_text") or text_at(arguments, "new_str")
    return [Action(path=text_at(arguments, "path"), added=added_lines(new, text_at(arguments, "old_str")))]


def _title(path: str) -> str:
    """No stored event has it."""
    if os.path.basename(path) != "events.jsonl":
        return ""
    import yaml

    try:
        with open(os.path.join(os.path.dirname(path), "workspace.yaml"), "rb") as file:
            about = yaml.load(file, yaml.BaseLoader)
    except (OSError, yaml.YAMLError, RecursionError):
        return ""
    return text_at(about, "name") or text_at(about, "summary")
