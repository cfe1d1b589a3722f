"""Gemini CLI: one file for each session, in which a message recurs as its tool calls advance.

Rewinds and patches only change what its model is sent, so what they remove is kept.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.projects import first_line
from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import (
    Fault,
    Record,
    blocks_of,
    object_at,
    object_in,
    text_at,
    texts_of,
)
from repomaster.shared.transfer.transcripts import folders, patches
from repomaster.shared.transfer.transcripts.json_lines import Cursor, JsonLines, first_records
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import added_lines

KIND, NAME = "gemini", "Gemini CLI"

_ONE_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{\s*\n")  # as earlier versions wrote a session
_HEAD_BYTES = 4096
_NOTICES = ("info", "warning", "error")
_AFTER_A_SUMMARY = "Got it. Thanks for the"
_INJECTED = re.compile(
    r"<(hook_context|session_context|state_snapshot)>.*?(?:</\1>|\Z)|--- Content from referenced files ---.*",
    re.DOTALL,
)
_NOT_TYPED = re.compile(
    r"\[?System: |Please continue\.$|This is the Gemini CLI\. |Here is [^\n]*the user's editor context|"
    r"Background execution update:"
)
_HINT = re.compile(r"User (?:steering update|hints):\n<user_input>\n(.*?)\n</user_input>", re.DOTALL)
_OWN_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\n[^\n]*\n```\n(.*)```", re.DOTALL
)
_EXIT = re.compile(r"^\[?Exit Code: (\d+)", re.MULTILINE)
_UNFINISHED = re.compile(
    r"Command (?:was (?:automatically )?cancelled|moved to background|is running in background)"
)
_WRAPPING = re.compile(
    r"</?untrusted_context>\n?|^(?:Output|Stdout|Stderr): |^(?:Error|Signal): \(none\)$|"
    r"^(?:Exit Code|Process Group PGID|Background PIDs): .*",
    re.MULTILINE,
)
_REFUSED = re.compile(r"User (?:denied|did not allow)|denied by policy")
_REPORT = re.compile(r"Subagent '.*' finished\.\nTermination Reason: GOAL\nResult:\n")
_PLAN_PATH = re.compile(r"approved implementation plan is stored at: (.+)")
_PLAN_FEEDBACK = re.compile(
    r"Plan rejected\. User feedback: (.*?)(?:\n\nThe plan is stored at|\Z)", re.DOTALL
)


def default_path(env: Mapping[str, str], project: str) -> str:
    return os.path.join(env.get("GEMINI_CLI_HOME") or folders.home(env), ".gemini", "tmp")


def find(folder: str) -> Iterator[str]:
    """Sub-agents' files have other names, and the session holds their reports."""
    files = folders.files_under(folders.innermost(folder, "tmp"), (".jsonl", ".json"), depth=2)
    sessions = (path for path in files if os.path.basename(path).startswith("session-"))
    return (path for path in sessions if os.path.basename(os.path.dirname(path)) != "logs")


def recognises(data: bytes) -> bool:
    if _ONE_OBJECT.match(data):
        return all(key in data[:_HEAD_BYTES] for key in (b'"sessionId":', b'"projectHash":'))
    return any("sessionId" in record and "projectHash" in record for record in first_records(data))


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    """Always from the start, since a later line may repeat any earlier message."""
    is_one_object = _ONE_OBJECT.match(file.read(_HEAD_BYTES))
    file.seek(0)
    lines = JsonLines(file, None if cursor is None else {})
    session = _Session(Turns(KIND, into), lines.skipped)
    session.gather([_whole(file)] if is_one_object else lines)
    session.collect(path)
    into.skipped += lines.skipped
    return {}


def _whole(file: BinaryIO) -> Record:
    file.seek(0)
    if not (session := object_in(file.read().decode("utf-8-sig", "replace"))):
        raise Fault("its JSON is damaged or cut short")
    return session


class _Session:
    def __init__(self, turns: Turns, skipped: Counter[str]) -> None:
        self._turns, self._skipped = turns, skipped
        self._header: Record = {}
        self._messages: dict[str, Record] = {}
        self._titles: list[str] = []
        self._written: dict[str, str] = {}  # Markdown files by name: a plan is approved by its path

    def gather(self, records: Iterable[Record]) -> None:
        for record in records:
            if "sessionId" in record or "$set" in record:
                about = object_at(record, "$set") or record
                self._header = about | self._header
                self._titles += filter(None, [text_at(about, "summary")])
                for message in blocks_of(about.get("messages")):
                    self._keep(message)
            elif "$patch" not in record and "$rewindTo" not in record:
                self._keep(record)

    def _keep(self, message: Record) -> None:
        """The words as they first stood, since compression rewrites them; the calls as they last stood."""
        if not (id := text_at(message, "id")) or message.get("type") not in ("user", "gemini", *_NOTICES):
            self._skipped[collector.UNKNOWN] += 1
            return
        kept = self._messages.setdefault(id, message)
        if message.get("toolCalls"):
            kept["toolCalls"] = message["toolCalls"]

    def collect(self, path: str) -> None:
        if self._header.get("kind") == "subagent":
            self._skipped[collector.SUBAGENTS] += 1
            return
        turns = self._turns
        if path:
            turns.cwd = first_line(
                os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(path))), ".project_root")
            )
        for message in self._originals():
            turns.time, turns.model = message.get("timestamp"), text_at(message, "model")
            if message["type"] == "user":
                self._prompt(message)
                continue
            blocks = blocks_of(message.get("content"))
            turns.say("".join(texts_of([block for block in blocks if not block.get("thought")])).strip())
            self._skipped[collector.REASONING] += len(blocks_of(message.get("thoughts")))
            for call in blocks_of(message.get("toolCalls")):
                self._tool(call)
        for title in self._titles:
            turns.entitle(title)
        turns.collect(text_at(self._header, "sessionId"), path=path)

    def _originals(self) -> Iterator[Record]:
        """Compression writes the turns that it keeps again, under new ids. No model gave those replies."""
        seen: set[str] = set()
        waiting: list[tuple[Record, bool]] = []  # the user's, each with whether it repeats an earlier one
        for message in self._messages.values():
            if message["type"] == "user":
                waiting.append((message, (text := _typed(message.get("content"))) in seen))
                seen.add(text)
            elif message["type"] == "gemini":
                is_replay = isinstance(message.get("content"), list) and not message.get("model")
                if is_replay and _typed(message["content"]).startswith(_AFTER_A_SUMMARY):
                    del waiting[-1:]
                yield from (each for each, repeats in waiting if not (is_replay and repeats))
                yield from () if is_replay else [message]
                waiting.clear()
        yield from (each for each, _ in waiting)

    def _prompt(self, message: Record) -> None:
        content, turns = message.get("content"), self._turns
        text = _typed(message.get("displayContent") or content)
        if hint := _HINT.match(_typed(content)):
            turns.interject(hint[1], message["id"])
        elif any("functionResponse" in block for block in blocks_of(content)):
            self._skipped[collector.TOOLS] += 1
        elif own := _OWN_COMMAND.match(text):
            turns.ask(f"!{own[1]}", message["id"])
            turns.call("", [Action(own[1])])
            turns.finish("", "unknown", own[2])
        elif text and (message.get("displayContent") or not _NOT_TYPED.match(text)):
            turns.ask(text, message["id"])
        else:
            self._skipped[collector.INJECTED] += 1

    def _tool(self, call: Record) -> None:
        name, arguments, turns = text_at(call, "name"), object_at(call, "args"), self._turns
        turns.call("", _actions(name, arguments))
        if call.get("status") not in ("success", "error", "cancelled"):
            return
        turns.time = call.get("timestamp") or turns.time
        responses = [
            object_at(each, "functionResponse", "response") for each in blocks_of(call.get("result"))
        ]
        raw = "\n".join(text_at(each, "output") or text_at(each, "error") for each in responses)
        output = _WRAPPING.sub("", raw).strip()
        if call["status"] != "success" and _REFUSED.search(output[:200]):
            turns.finish("", "refused")
        elif call["status"] == "cancelled" or _UNFINISHED.match(output):
            turns.finish("", "unknown", output)
        else:
            codes = _EXIT.findall(raw) if name == "run_shell_command" else []
            status = int(codes[-1][:9]) if codes else None
            turns.finish("", "failed" if status or call["status"] == "error" else "ok", output, status)
        if call["status"] == "success":
            self._outcome_in_words(name, arguments, output)

    def _outcome_in_words(self, name: str, arguments: Record, output: str) -> None:
        file = os.path.basename(text_at(arguments, "file_path"))
        if name == "write_file" and file.endswith(".md"):
            self._written[file] = text_at(arguments, "content")
        elif name == "replace" and file in self._written:
            old, new = text_at(arguments, "old_string"), text_at(arguments, "new_string")
            self._written[file] = self._written[file].replace(old, new, 1)
        elif name == "ask_user":
            self._turns.interject(_answers(arguments, output))
        elif name == "exit_plan_mode" and (plan := _PLAN_PATH.search(output)):
            self._turns.conclude(self._written.get(os.path.basename(plan[1]), ""))
        elif name == "exit_plan_mode" and (feedback := _PLAN_FEEDBACK.match(output)):
            self._turns.interject(feedback[1])
        elif name != "run_shell_command" and (report := _REPORT.match(output)):
            self._turns.conclude(output[report.end() :])


def _typed(content: object) -> str:
    return _INJECTED.sub("", "".join(texts_of(content))).strip()


def _actions(tool: str, arguments: Record) -> list[Action]:
    if tool == "run_shell_command":
        return patches.command_actions(text_at(arguments, "command"))
    if tool not in ("write_file", "replace"):
        return []
    new = text_at(arguments, "content") or text_at(arguments, "new_string")
    return [
        Action(path=text_at(arguments, "file_path"), added=added_lines(new, text_at(arguments, "old_string")))
    ]


def _answers(arguments: Record, output: str) -> str:
    answers = object_at(object_in(output), "answers")
    questions = enumerate(blocks_of(arguments.get("questions")))
    pairs = ((text_at(asked, "question"), text_at(answers, str(number))) for number, asked in questions)
    return "\n\n".join(f"> {question}\n{answer}" for question, answer in pairs if answer)
