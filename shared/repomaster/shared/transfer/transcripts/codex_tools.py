"""What Codex's tool calls did. A call and its output are items; an event may tell of them too, or alone."""

import os
import re
import shlex

from repomaster.shared.transfer.faults import Record, blocks_of, object_at, object_in, text_at, texts_of
from repomaster.shared.transfer.transcripts import patches
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import Outcome, added_lines

CALLS = ("function_call", "custom_tool_call", "local_shell_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
_SHELLS = ("shell", "shell_command", "exec_command", "container.exec")
_STATUSES: dict[str, Outcome] = {"completed": "ok", "failed": "failed", "declined": "refused"}
_EXIT = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_REFUSED = re.compile(r"rejected by (?:the )?user|\bRejected\(|patch rejected|approval policy is")
_FAILED = re.compile(r"[\w ]{0,30}\b(?:failed|error)\b", re.IGNORECASE)


class Tools:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._open: dict[str, tuple[str, Record]] = {}  # the name and arguments of each call
        self._processes: dict[str, str] = {}  # the calls that left one running, by its id
        self._told: set[str] = set()  # calls whose outcome an event gave, which is the better source

    def call(self, item: Record) -> None:
        name, call = text_at(item, "name"), text_at(item, "call_id")
        arguments = (
            object_in(text_at(item, "arguments")) or object_at(item, "action") or object_at(item, "arguments")
        )
        actions = []
        if name == "apply_patch":
            patch = text_at(item, "input") or text_at(arguments, "input") or text_at(arguments, "patch")
            actions = patches.patch_actions(patch)
        elif name in _SHELLS or item["type"] == "local_shell_call":
            actions = _command(arguments.get("command") or arguments.get("cmd"))
        for action in actions:
            action.path = action.path and os.path.join(
                self._turns.cwd, text_at(arguments, "workdir"), action.path
            )
        self._open[call] = name, arguments
        self._told.discard(call)
        self._turns.call(call, actions)

    def output(self, item: Record) -> None:
        call = text_at(item, "call_id")
        name, arguments = self._open.pop(call, ("", {}))
        text = "\n".join(texts_of(item.get("output"))) or text_at(item, "output", "content")
        if name == "write_stdin":
            call = self._processes.get(str(arguments.get("session_id")), "none")
        if call in self._told:
            return
        if name == "request_user_input":
            answers = object_at(object_in(text), "answers")
            asked = blocks_of(arguments.get("questions"))
            self._answers([(each, object_at(answers, text_at(each, "id")).get("answers")) for each in asked])
        elif name in ("wait", "wait_agent"):
            self.reports(text)
        elif self._turns.actions_of(call):
            self._finish(call, text)

    def event(self, event: Record) -> None:
        kind, call = text_at(event, "type"), text_at(event, "call_id") or text_at(event, "id")
        if kind in ("CommandExecution", "exec_command_end"):
            actions = _command(event.get("command"))
        elif kind in ("FileChange", "patch_apply_end"):
            actions = [_change(path, change) for path, change in object_at(event, "changes").items()]
        else:
            return
        if not self._turns.actions_of(call):
            self._turns.call(call, actions)
        status = code if isinstance(code := event.get("exit_code"), int) else None
        outcome = _STATUSES.get(text_at(event, "status"), "unknown")
        if outcome != "refused" and (status is not None or "success" in event):
            outcome = "ok" if event.get("success", not status) else "failed"
        if outcome != "unknown":
            self._told.add(call)
            output = (
                text_at(event, "aggregated_output")
                or f"{text_at(event, 'stdout')}\n{text_at(event, 'stderr')}"
            )
            self._turns.finish(call, outcome, output, status)

    def answered(self, retained: Record) -> None:
        """Its question goes on with the description of the option that was chosen."""
        if retained.get("type") == "verified_answer":
            self._told.add(text_at(retained, "call_id"))
            self._answers([(each, each.get("answer")) for each in blocks_of(retained.get("questions"))])

    def reports(self, text: str) -> None:
        """From JSON with the status of one sub-agent, or of several by their ids."""
        status = object_at(object_in(text), "status")
        for each in (status, *status.values()):
            self._turns.conclude(text_at(each, "completed"))

    def _answers(self, pairs: list[tuple[Record, object]]) -> None:
        answered = ((text_at(asked, "question"), ", ".join(texts_of(answer))) for asked, answer in pairs)
        lines = [
            "> {}\n{}".format(question.replace("\n", "\n> "), answer)
            for question, answer in answered
            if answer
        ]
        self._turns.interject("\n\n".join(lines))

    def _finish(self, call: str, text: str) -> None:
        """Earlier versions give JSON, and later ones some lines of facts before the output."""
        wrapped = object_in(text)
        facts, found, output = text.partition("\nOutput:\n")
        if output.startswith("Exit code: ") and not _EXIT.search(
            facts
        ):  # a patch that came through the shell
            facts, found, output = output.partition("\nOutput:\n")
        status = object_at(wrapped, "metadata").get("exit_code")
        if exited := _EXIT.search(facts if found else facts.partition("\n")[0]):
            status = int(exited[1])
        if isinstance(status, int):
            self._turns.finish(
                call, "failed" if status else "ok", text_at(wrapped, "output") or output, status
            )
        elif found and (running := _RUNNING.search(facts)):
            self._processes[running[1]] = call
        elif _REFUSED.search(facts[:200]):
            self._turns.finish(call, "refused")
        elif text.startswith("Success."):
            self._turns.finish(call, "ok")
        else:
            self._turns.finish(call, "failed" if _FAILED.match(text) else "unknown", text)


def _command(command: object) -> list[Action]:
    if isinstance(command, list):
        words = list(map(str, command))
        if words[:1] == ["apply_patch"]:
            return patches.patch_actions("\n".join(words))
        command = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    return patches.command_actions(command) if isinstance(command, str) else []


def _change(path: str, change: object) -> Action:
    whole = text_at(change, "content") if text_at(change, "type") == "add" else ""
    added = added_lines(whole) or patches.added_by_diff(text_at(change, "unified_diff"))
    return Action(path=text_at(change, "move_path") or path, added=added)
