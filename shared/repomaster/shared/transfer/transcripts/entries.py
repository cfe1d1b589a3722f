"""What every transcript is read into, and how that becomes questions and answers."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from repomaster.shared import messages as stored
from repomaster.shared.messages import Message
from repomaster.shared.paths import Paths
from repomaster.shared.projects import project_id
from repomaster.shared.transfer.faults import Fault, Record
from repomaster.shared.transfer.times import iso_time

Cursor = dict[str, Any]  # a reader's own notes on how far it came: JSON, with none of the user's words

NO_REPLY = "(no reply)"  # the content of an answer that consists of actions alone
DAMAGED, UNKNOWN, TOO_LONG = "damaged records", "records of unknown type", "records over 64 MiB"
TOOLS, REASONING, INJECTED = "tool messages", "reasoning blocks", "injected messages"
ABANDONED = "messages on abandoned branches"

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_MAX_ACTION_CHARS = 200
_MAX_ACTIONS_PER_VERB = 40
_SCRUBBED_ACTION_CHARS = 4000  # enough to recognise a secret that starts in the part that is kept


class Entry(NamedTuple):
    """A question, a piece of a reply, or with the role "action" a command or an edit."""

    role: str
    text: str
    time: str = ""
    cwd: str = ""
    model: str = ""


class Reading(NamedTuple):
    chats: dict[str, list[Entry]]  # by an id that is unique in the file
    skipped: Counter[str]
    cursor: Cursor
    repeats: bool  # each chat is given from its start, so some entries may have been read before
    more: bool = False  # it stopped early to bound its memory; read again from the cursor


def is_unusable(reason: str) -> bool:
    """Whether records were skipped for a fault, rather than by design."""
    return reason in (DAMAGED, UNKNOWN, TOO_LONG)


def blocks_of(content: object) -> list[Record]:
    """Content as a list of blocks, in which plain text is a text block."""
    items = content if isinstance(content, list) else [content]
    blocks = ({"type": "text", "text": item} if isinstance(item, str) else item for item in items)
    return [block for block in blocks if isinstance(block, dict)]


def time_or_none(value: object) -> str:
    try:
        return iso_time(value)
    except Fault:
        return ""  # the words matter more than their time


def ran(command: str) -> str:
    return f"ran {command}" if command.strip() else ""


def edited(path: str) -> str:
    return f"edited {path}" if path.strip() else ""


def patched_files(patch: str) -> list[str]:
    """The paths in a patch for OpenAI's `apply_patch` tool."""
    return [path.strip() for path in _PATCHED.findall(patch)]


def turns(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Each question alone, and all that the assistant said and did in reply together."""
    groups: list[list[Entry]] = []
    for entry in entries:
        if groups and "user" not in (entry.role, groups[-1][0].role):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def as_message(
    group: list[Entry], kind: str, scrub: Callable[[str], str], start: Message | None = None
) -> Message:
    """One group of `turns`. `start` is the stored beginning of a reply that has grown."""
    first = group[0]
    details = {"time": first.time, "cwd": scrub(first.cwd) if first.role == "user" else ""}
    message = {"role": "user" if first.role == "user" else "assistant", "content": "", "source": kind}
    message |= {key: value for key, value in details.items() if value} | (
        stored.fields_of(start) if start else {}
    )

    texts = [message["content"], *(entry.text for entry in group if entry.role != "action")]
    content = "\n\n".join(text for text in texts if text and text != NO_REPLY)
    message["content"] = scrub(content) or NO_REPLY
    if first.role != "user" and (models := [entry.model for entry in group if entry.model]):
        message["model"] = scrub(models[-1])
    # Scrubbed before they are shortened: half a secret is no longer recognised.
    lines = (scrub(entry.text[:_SCRUBBED_ACTION_CHARS]) for entry in group if entry.role == "action")
    if actions := _first_distinct([*message.get("actions", "").splitlines(), *map(_shorten, lines)]):
        message["actions"] = "\n".join(actions)
    return stored.as_message(message)


def with_projects(messages: list[Message], paths: Paths | None = None) -> list[Message]:
    cwds = {message.get("cwd", "") for message in messages}
    projects = {cwd: project_id(cwd, paths) for cwd in cwds if os.path.isabs(cwd) and cwd.isprintable()}
    return [
        message | {"project": project} if (project := projects.get(message.get("cwd", ""))) else message
        for message in messages
    ]


def _shorten(action: str) -> str:
    line = " ".join(action.split())
    if len(line) <= _MAX_ACTION_CHARS:
        return line
    words = line[: _MAX_ACTION_CHARS + 1].rpartition(" ")[0]
    return f"{words if ' ' in words else line[:_MAX_ACTION_CHARS]}..."


def _first_distinct(actions: list[str]) -> list[str]:
    """Counted by verb, so that a hundred commands do not crowd out the edits."""
    counts: Counter[str] = Counter()
    kept = []
    for action in dict.fromkeys(actions):
        counts[verb := action.partition(" ")[0]] += 1
        if counts[verb] <= _MAX_ACTIONS_PER_VERB:
            kept.append(action)
    return kept
