"""The record of an agent's work that is stored with its reply: `actions`, `edits` and `asides`."""

import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message, as_message, fields_of, given

Outcome = Literal["ok", "failed", "refused", "unknown", "undone"]

NO_REPLY = "(no reply)"  # the content of an answer that consists of actions alone
PARAGRAPH_BREAK = "\n\n"
_HASH_DIGITS = 8
_MAX_ASIDE_CHARS = 400  # what is longer has findings, although a step follows it
_MAX_ACTIONS = 400
_EDIT_LINES: dict[Outcome, str] = {
    "ok": "edited {}",
    "failed": "failed to edit {}",
    "refused": "refused to let it edit {}",
    "unknown": "tried to edit {}: outcome unknown",
    "undone": "edited {}: undone",
}
_UNDONE, _TAKEN_BACK = ": undone", "the user took back the changes to: "
_COMMAND_LINE = re.compile(
    r"(ran|started|refused to let it run) `(.*)`(?: \(([^`]*)\))?(: [a-z ]+| in the background)?"
)
_EDIT_LINE = re.compile(r"(edited|created|failed to edit|refused to let it edit|tried to edit) (.+)")
SAID_INSTEAD, SAID_MEANWHILE = "The user said instead:", "The user adds, while you work:"
_SAID = re.compile(rf"^(?:{SAID_INSTEAD}|{SAID_MEANWHILE}) (.+)", re.MULTILINE)


class Step(NamedTuple):
    """One line of `actions`. A line that is neither a command nor an edit has only its text."""

    text: str
    command: str
    path: str
    outcome: Outcome
    errors: list[str]


def steps_of(message: Message) -> list[Step]:
    """In order of time."""
    steps: list[Step] = []
    for line in message.get("actions", "").splitlines():
        if steps and line.startswith(" "):
            steps[-1].errors.append(line.strip())
        elif found := _COMMAND_LINE.fullmatch(line):
            verb, command, ending, note = found.groups("")
            failed = note == ": failed" or ending not in ("", "exit 0")
            outcome: Outcome = "failed" if failed else "unknown" if note else "ok"
            steps.append(Step(line, command, "", "refused" if verb.startswith("refused") else outcome, []))
        elif line.endswith(_UNDONE) and (found := _EDIT_LINE.fullmatch(line.removesuffix(_UNDONE))):
            steps.append(Step(line, "", found[2], "undone", []))
        elif found := _EDIT_LINE.fullmatch(line.removesuffix(": outcome unknown")):
            outcome = next((each for each, form in _EDIT_LINES.items() if form.startswith(found[1])), "ok")
            steps.append(Step(line, "", found[2], outcome, []))
        else:  # format 2's copies say "ran COMMAND", whatever came of it
            steps.append(Step(line, line[4:] if line.startswith("ran ") else "", "", "unknown", []))
    return steps


def said_during(reply: Message) -> list[str]:
    """What the user said while a turn of our own ran. In a copy, these are messages."""
    return _SAID.findall(reply.get("actions", ""))


def command_line(command: str, outcome: Outcome, status: int | None = None) -> str:
    if outcome == "refused":
        return f"refused to let it run `{command}`"
    exit_status = "" if status is None or outcome == "unknown" else f" (exit {status})"
    return f"ran `{command}`{exit_status}" + {"failed": ": failed", "unknown": ": outcome unknown"}.get(
        outcome, ""
    )


def edit_line(path: str, outcome: Outcome) -> str:
    return _EDIT_LINES[outcome].format(path)


def encode_actions(actions: Iterable[Sequence[str]]) -> str:
    """Each is its line and then its error lines. Of too many, the oldest without an error go first."""
    blocks: list[str] = []
    for action in actions:
        block = "\n  ".join(" ".join(line.split()) for line in action)
        if blocks[-1:] != [block]:
            blocks.append(block)
    by_worth = sorted(
        range(len(blocks)), key=lambda at: "\n" in blocks[at] or not blocks[at].startswith("ran ")
    )
    return "\n".join(blocks[at] for at in sorted(by_worth[-_MAX_ACTIONS:]))


def is_aside(before_a_step: str) -> bool:
    return len(before_a_step) <= _MAX_ASIDE_CHARS


def encode_asides(texts: Iterable[tuple[str, bool]]) -> str:
    """From the texts that make up `content`, each with whether it is one."""
    numbers: list[int] = []
    first = 0
    for text, aside in texts:
        count = text.count(PARAGRAPH_BREAK) + 1
        if aside:
            numbers += range(first, first + count)
        first += count
    return " ".join(map(str, numbers))


def added_lines(new: str, old: str = "") -> list[str]:
    """The hashes of the lines that the new text has and the old had not."""
    before = set(map(line_hash, old.split("\n")))
    return [each for each in map(line_hash, new.split("\n")) if each and each not in before]


def line_hash(line: str) -> str:
    """The same after the line is indented anew. Empty for a blank line."""
    squeezed = "".join(line.split()).encode("utf-8", "replace")
    return f"{zlib.crc32(squeezed):08x}" if squeezed else ""


def file_and_line(place: str) -> tuple[str, int]:
    """From PATH or PATH:LINE, as compilers print it too. The line is 0 if none is named."""
    found = None if os.path.lexists(place) else re.fullmatch(r"(?s)(.+?):([0-9]{1,9})(?::[0-9]+)?:?", place)
    if found and not int(found[2]):
        raise UsageError("Lines are numbered from 1.")
    return (found[1], int(found[2])) if found else (place, 0)


def encode_edits(added: Mapping[str, Iterable[str]]) -> str:
    """From the hashes of each file's added lines. A path is relative to the work folder if it is inside."""
    return "\n".join(f"{''.join(dict.fromkeys(hashes))} {path}" for path, hashes in added.items())


def edits_of(message: Message) -> dict[str, list[str]]:
    """Each file that was changed and not undone, with the hashes of the lines that it gained."""
    undone = message.get("undone", "").split("\n")
    rows = (line.partition(" ") for line in message.get("edits", "").split("\n"))
    return {
        path: [hashes[at : at + _HASH_DIGITS] for at in range(0, len(hashes), _HASH_DIGITS)]
        for hashes, _, path in rows
        if path and path not in undone
    }


def after_undo(reply: Message, kept: Iterable[str], redo: bool) -> Message:
    """The reply once `undo` has taken back, or `redo` brought back, its changes to all files but those `kept`."""
    before = set(reply.get("undone", "").splitlines())
    changed = {
        *edits_of(reply),
        *(step.path for step in steps_of(reply) if step.path and step.outcome == "ok"),
    }
    undone = sorted(before.intersection(kept) if redo else before | changed.difference(kept))
    if before == set(undone):
        return reply
    lines = []
    for step in steps_of(reply):
        text = step.text.removesuffix(_UNDONE) if step.outcome == "undone" else step.text
        if not text.startswith(_TAKEN_BACK):
            is_undone = step.path in undone and step.outcome in ("ok", "undone")
            lines += [text + _UNDONE * is_undone, *(f"  {error}" for error in step.errors)]
    lines += [_TAKEN_BACK + ", ".join(undone)] if undone else []
    revision = int(digits) if (digits := reply.get("revision", "")).isdecimal() else 0
    fields = {"actions": "\n".join(lines), "undone": "\n".join(undone), "revision": str(revision + 1)}
    return as_message({"content": ""} | given(fields_of(reply) | fields))


def after_asides(reply: Message) -> str:
    """What it says once it has taken its last step."""
    return reply["content"][max((stop for _, stop in aside_spans(reply)), default=0) :].strip()


def has_conclusion(reply: Message) -> bool:
    return after_asides(reply) not in ("", NO_REPLY)


def aside_spans(message: Message) -> list[tuple[int, int]]:
    """Where `content` has asides. They are stored as paragraph numbers, which outlast a `forget`."""
    numbers, spans, start = set(message.get("asides", "").split()), [], 0
    for number, paragraph in enumerate(message["content"].split(PARAGRAPH_BREAK) if numbers else ()):
        if str(number) in numbers:
            spans.append((start, start + len(paragraph)))
        start += len(paragraph) + len(PARAGRAPH_BREAK)
    return spans
