"""What Claude Code's tool calls did, and what the user and sub-agents said through them."""

import contextlib
import io
import re

from repomaster.shared.failures import error_lines
from repomaster.shared.transfer.faults import Fault, Record, blocks_of, object_at, text_at, texts_of
from repomaster.shared.transfer.transcripts import patches
from repomaster.shared.transfer.transcripts.json_lines import JsonLines
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import added_lines

_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_AGENTS = ("Task", "Agent")
_REFUSED = re.compile(
    r"The user doesn.t want to (?:proceed|take this action)|Permission (?:to use|for this).*?\bdenied|"
    r"Claude requested permissions to",
    re.DOTALL,
)
_REASON = re.compile(r"(?:the user said|provided the following reason for the rejection):\s*(.*)", re.DOTALL)
_NOT_THE_REASON = re.compile(
    r"The user wants to clarify these questions\..*|(?:<system-reminder>|Note: The user.s next message).*",
    re.DOTALL,
)
_EXIT = re.compile(r"(?:Error: )?Exit code (\d{1,3})\n?")
_WRAPPING = re.compile(r"</?(?:tool_use_error|persisted-output|bash-stdout|bash-stderr)>")
_AFTER_REPORT = re.compile(r"^agentId: \w+ \(.*|<usage>.*", re.DOTALL | re.MULTILINE)
_RECORD = re.compile(r'^\{"parentUuid":', re.MULTILINE)
_REPORT = re.compile(
    r"<(result|(?:teammate|cross-session)-message)\b[^>]*>((?:(?!<\1\b).)*?)</\1>", re.DOTALL
)


class Tools:
    """`folder` is the session's own, which holds its sub-agents' transcripts."""

    def __init__(self, turns: Turns, folder: str) -> None:
        self._turns, self._folder = turns, folder
        self._open: dict[str, tuple[str, Record]] = {}  # the name and arguments of each call
        self._background: dict[str, str] = {}  # calls by task id
        self._agents_read: set[str] = set()
        self.own_command = ""  # what the user ran with `!`

    def call(self, block: Record) -> None:
        name, arguments = text_at(block, "name"), object_at(block, "input")
        self._open[text_at(block, "id")] = name, arguments
        self._turns.call(text_at(block, "id"), _actions(name, arguments))

    def result(self, block: Record, record: Record) -> None:
        call, details, turns = text_at(block, "tool_use_id"), object_at(record, "toolUseResult"), self._turns
        name, arguments = self._open.pop(call, ("", {}))
        text = "\n".join(texts_of(block.get("content")))
        if block.get("is_error") or record.get("toolDenialKind"):
            self._unsuccessful(call, text, record)
        elif task := text_at(details, "backgroundTaskId"):
            self._background[task] = call
        elif name in _SHELLS:
            # A status such as grep's 1 is explained, and not given.
            status = None if details.get("returnCodeInterpretation") else 0
            turns.finish(call, "unknown" if details.get("interrupted") else "ok", text, status)
        elif name in _EDITORS:
            for action in turns.actions_of(call):
                action.added = _added_by_patch(details) or action.added
            turns.finish(call, "ok")
        elif name == "ExitPlanMode":
            turns.conclude(text_at(details, "plan") or text_at(arguments, "plan"))
        elif name.endswith("AskUserQuestion"):
            turns.interject(_answers(details, arguments, text))
        elif (
            name in _AGENTS
            and not details.get("isAsync")
            and details.get("status", "completed") == "completed"
        ):
            self._report(text_at(details, "agentId"), _AFTER_REPORT.sub("", text))
        elif name == "TaskOutput":
            self._task_output(object_at(details, "task"))

    def notification(self, text: str) -> None:
        """From a background task, a teammate or another session."""
        task = _tagged(text, "task-id")
        if task in self._background and (
            status := re.search(r"exit code (\d{1,3})", _tagged(text, "summary"))
        ):
            self._turns.finish(
                self._background[task], "failed" if int(status[1]) else "ok", "", int(status[1])
            )
        for _, report in _REPORT.findall(text):
            if not report.lstrip().startswith('{"type"'):  # a teammate's signal, such as that it is idle
                self._report(task, report)

    def own_command_output(self, text: str) -> None:
        if self.own_command and error_lines(self.own_command, output := _WRAPPING.sub("\n", text), False):
            self._turns.call("", [Action(self.own_command)])
            self._turns.finish("", "unknown", output)

    def _unsuccessful(self, call: str, text: str, record: Record) -> None:
        denial, status = text_at(record, "toolDenialKind"), _EXIT.match(text)
        if (
            denial == "interrupted"
            or text.startswith("[Request interrupted")
            or "Sibling tool call" in text[:50]
        ):
            self._turns.finish(call, "unknown")
        elif denial or _REFUSED.match(text):
            self._turns.finish(call, "refused")
            self._turns.interject(_reason(text, record))
        else:
            output = _WRAPPING.sub("", text[status.end() if status else 0 :])
            self._turns.finish(call, "failed", output, int(status[1]) if status else None)

    def _task_output(self, task: Record) -> None:
        name, status = text_at(task, "task_id"), task.get("exitCode")
        if name in self._background and isinstance(status, int):
            call = self._background.pop(name)
            self._turns.finish(call, "failed" if status else "ok", text_at(task, "output"), status)
        elif task.get("task_type") == "local_agent" and task.get("status") == "completed":
            self._report(name, _closing_reply(text_at(task, "result")))

    def _report(self, agent: str, text: str) -> None:
        """With the files that the sub-agent changed, which only its own transcript shows."""
        self._turns.conclude(text)
        if not self._folder or not agent.isalnum() or agent in self._agents_read:
            return
        self._agents_read.add(agent)
        with (
            contextlib.suppress(OSError, Fault),
            open(f"{self._folder}/subagents/agent-{agent}.jsonl", "rb") as file,
        ):
            edits = set()
            for record in JsonLines(file, None):
                for block in blocks_of(object_at(record, "message").get("content")):
                    if block.get("type") == "tool_use" and block.get("name") in _EDITORS:
                        edits.add(text_at(block, "id"))
                        self.call(block)
                    elif text_at(block, "tool_use_id") in edits:
                        self.result(block, record)


def _actions(name: str, arguments: Record) -> list[Action]:
    if name in _SHELLS:
        return patches.command_actions(text_at(arguments, "command"))
    if name not in _EDITORS:
        return []
    added = []
    for edit in blocks_of(arguments.get("edits")) or [arguments]:
        new = text_at(edit, "new_string") or text_at(edit, "content") or text_at(edit, "new_source")
        added += added_lines(new, text_at(edit, "old_string"))
    return [Action(path=text_at(arguments, "file_path") or text_at(arguments, "notebook_path"), added=added)]


def _closing_reply(result: str) -> str:
    """In place of a sub-agent's report, some versions give its transcript, with the files that it read."""
    if not (start := _RECORD.search(result)):
        return result
    records = JsonLines(io.BytesIO(result[start.start() :].encode(errors="replace")), None)
    replies = [each for each in records if each.get("type") == "assistant"]
    return "\n".join(texts_of(object_at(replies[-1], "message").get("content"))) if replies else ""


def _added_by_patch(details: Record) -> list[str]:
    """It has whole lines, where the arguments may have a part of one or a whole file."""
    hunks = blocks_of(details.get("structuredPatch"))
    return patches.added_by_diff("\n".join(line for hunk in hunks for line in texts_of(hunk.get("lines"))))


def _reason(text: str, record: Record) -> str:
    """The user's own words in a refusal."""
    said = found[1] if (found := _REASON.search(text)) else text if record.get("holdsPersonsWords") else ""
    return _NOT_THE_REASON.sub("", text_at(record, "userFeedback") or said)


def _answers(details: Record, arguments: Record, text: str) -> str:
    """Each under its question, without which "Yes, both" would mean nothing."""
    if not (answers := object_at(details, "answers")):
        questions = [text_at(each, "question") for each in blocks_of(arguments.get("questions"))]
        return "\n".join([*(f"> {question}" for question in questions if question), text])
    blocks = []
    for question, answer in answers.items():
        notes = text_at(details, "annotations", question, "notes")
        blocks.append(
            "\n".join(filter(None, dict.fromkeys([f"> {question}", ", ".join(texts_of(answer)), notes])))
        )
    return "\n\n".join(blocks)


def _tagged(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
