"""What a turn's reply keeps of its steps, for people and for recall, in the form that copied replies have."""

import os
import re

from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Call, Decided, Finished, Noted, Replied, SawFile
from repomaster.daemon.journal.journal import Journal
from repomaster.shared import failures, work
from repomaster.shared.messages import Fields, given

# A longer text is left out, not cut: `forget` could not find one that was cut.
_MAX_LINE_CHARS = 2000
_MAX_FILES = 200
_EDITORS = ("write_file", "edit_file")
_REFUSALS = ("refused", "unattended", "read-only")
_REASON = re.compile(r"said to do this instead:\n(.+)", re.DOTALL)
_ENDING = re.compile(r"\[(?:job \d+ )?(.*?(?:exit (\d+))?)\]")  # the last line of a command's output


def work_of(journal: Journal, answer: str) -> Fields:
    """`actions`, `edits` and `asides`."""
    before_steps = (reply.text.strip() for reply in journal.of(Replied))
    asides = {
        each for text in filter(work.is_aside, before_steps) for each in text.split(work.PARAGRAPH_BREAK)
    }
    paragraphs = answer.split(work.PARAGRAPH_BREAK) if asides - {""} else []
    return given(
        {
            "actions": work.encode_actions(_actions(journal)),
            "edits": work.encode_edits(_edits(journal)),
            "asides": work.encode_asides((each, each in asides) for each in paragraphs),
        }
    )


def _actions(journal: Journal) -> list[list[str]]:
    calls = {call.number: call for call in progress.calls(journal)}
    refused = {event.call for event in journal.of(Decided) if event.verdict in _REFUSALS} - progress.started(
        journal
    )
    actions: list[list[str]] = []
    for event in journal.events:
        if isinstance(event, Finished) and event.call in calls:
            call = calls[event.call]
            if event.call in refused:
                actions.append([_refusal(call)])
                actions += ([f"{work.SAID_INSTEAD} {reason}"] for reason in _REASON.findall(event.output))
            else:
                actions.append(_result(call, event))
        elif isinstance(event, Noted) and event.kind == "typed":
            actions += ([line] for line in event.text.splitlines() if line.strip())
    begun = progress.started(journal)
    actions += (
        [progress.interruption(call)] for call in progress.open_calls(journal) if call.number in begun
    )
    fitting = (action for action in actions if action and len(action[0]) <= _MAX_LINE_CHARS + 100)
    return [[line for line in action if len(line) <= _MAX_LINE_CHARS + 100] for action in fitting]


def _argument(call: Call, name: str) -> str:
    text = str(progress.arguments_of(call).get(name, ""))
    return text if len(text) <= _MAX_LINE_CHARS else f"({len(text):,} characters)"


def _refusal(call: Call) -> str:
    if call.name in _EDITORS:
        return work.edit_line(_argument(call, "path"), "refused")
    if call.name == "run_command":
        return work.command_line(_argument(call, "command"), "refused")
    return f"refused to let it call {progress.describe(call)}"


def _result(call: Call, result: Finished) -> list[str]:
    """The line on what it did, and its error lines. Empty if it only read."""
    output, _, last = result.output.rpartition("\n")
    ending, command = _ENDING.fullmatch(last), _argument(call, "command")
    if call.name in _EDITORS and not result.ok:
        return [work.edit_line(_argument(call, "path"), "failed"), result.output.partition("\n")[0]]
    if call.name == "read_background" and ending and not result.ok:
        return [f"a background job failed ({ending[1]})", *failures.error_lines("", output, True)]
    if not result.record.startswith("ran `"):
        return [result.record] if result.record else []
    errors = failures.error_lines(command, output.removeprefix("(no output)"), not result.ok)
    outcome = failures.judged(command, "ok" if result.ok else "failed", errors)
    if ending and not ending[2]:  # it timed out
        return [f"ran `{command}` ({ending[1]}): failed", *errors]
    return [work.command_line(command, outcome, int(ending[2]) if ending else None), *errors]


def _edits(journal: Journal) -> dict[str, list[str]]:
    """Also the files that commands changed, although which lines they wrote is not known."""
    changes = progress.changes(journal)
    edits: dict[str, list[str]] = {}
    for seen in journal.of(SawFile):
        if seen.before != seen.after and changes.folder:
            inside = os.path.realpath(seen.path).removeprefix(f"{os.path.realpath(changes.folder)}/")
            edits.setdefault(inside, []).extend(seen.added)
    for path in [path for path in (*changes.files, *changes.deleted) if path not in edits][:_MAX_FILES]:
        edits[path] = []
    return {path: added for path, added in edits.items() if path.isprintable()}
