"""Builds a session's messages from what a transcript's reader meets, in the order in which it meets it.

A turn is a question and a reply. Whatever the user says while it runs is a message too, and parts the reply.
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from repomaster.shared import failures, work
from repomaster.shared.ids import derived_id
from repomaster.shared.messages import Fields, Message, as_message, clip, given
from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths
from repomaster.shared.projects import project_id
from repomaster.shared.quoting import OUR_TAG
from repomaster.shared.transfer.collector import ABANDONED, Collector, Format2Entry, Thread, clean
from repomaster.shared.transfer.times import time_or_none
from repomaster.shared.work import Outcome

_MAX_COMMAND_CHARS, _MAX_LINE_CHARS = 2000, 400
_REVISIONS_PER_CHANGE = 100  # a new title counts one, and must not outweigh any work


@dataclass
class Action:
    """A command, or an edit with the hashes of the lines that it adds. A command can write a file too."""

    command: str = ""
    path: str = ""
    added: list[str] = field(default_factory=list)
    outcome: Outcome = "unknown"
    status: int | None = None
    errors: list[str] = field(default_factory=list)


@dataclass
class _Part:
    role: str  # user, assistant, conclusion or action
    text: str  # as the transcript has it
    time: object
    fields: Fields
    key: str = ""
    action: Action | None = None
    step_followed: bool = False
    changes: int = 1
    titles: int = 0
    ended: object = None  # when its result came


@dataclass(eq=False)
class Turn:
    cwd: str = ""
    parts: list[_Part] = field(default_factory=list)
    needs_reply: bool = False  # without one, its question was a command to the program
    original_time: object = None  # of a turn that a fork replays under later times
    open_texts: list[_Part] = field(default_factory=list)  # those that no step has followed yet


class Turns:
    """The reader keeps `time`, `cwd`, `branch` and `model` true of the record at hand, and may set `turn`."""

    def __init__(self, kind: str, into: Collector) -> None:
        self._kind, self._into = kind, into
        self.time: object = None
        self.cwd = self.branch = self.model = ""
        self.folder = ""  # where the session began
        self.turn = Turn()  # whatever comes before the first question
        self._turns = [self.turn]
        self._calls: dict[str, list[_Part]] = {}
        self._last: _Part | None = None
        self._first_title = ""
        self._clean_name = functools.cache(clean)  # folders, branches and models recur

    def ask(self, text: str, key: str, shown: str | None = None, needs_reply: bool = False) -> None:
        """Start a turn. `key` is the same wherever the record is repeated; `shown` replaces the text."""
        self.turn = Turn(self.cwd, needs_reply=needs_reply)
        self._turns.append(self.turn)
        self._add("user", text, key, content=text if shown is None else shown)

    def interject(self, text: str, key: str = "") -> None:
        """What the user said while the turn ran."""
        if text := text.strip():
            first = self.turn.parts[0].key if self.turn.parts else ""
            repeats = sum(part.role == "user" and part.text == text for part in self.turn.parts)
            self._add("user", text, key or (first and f"{first} {repeats}"), content=text, during="yes")

    def say(self, text: str) -> None:
        if text := text.strip("\n").rstrip():
            self.turn.open_texts.append(self._add("assistant", text))

    def conclude(self, text: str) -> None:
        """An approved plan or a sub-agent's report, which is no aside and may be delivered twice."""
        if (text := text.strip()) and not any(part.text == text for part in self.turn.parts):
            self._add("conclusion", text)

    def pause(self) -> None:
        """The assistant stopped, so what it said last stays a conclusion although the turn goes on."""
        self.turn.open_texts.clear()

    def call(self, call_id: str, actions: Iterable[Action] = ()) -> None:
        """Any tool call, with what it would do."""
        for part in self.turn.open_texts:
            part.step_followed, part.changes = True, part.changes + 1
        self.pause()
        self._calls[call_id] = []
        for action in actions:
            if action.command.strip() or action.path.strip():
                text = f"ran {action.command}" if action.command else f"edited {action.path}"
                self._calls[call_id].append(part := self._add("action", text))
                part.action = action

    def actions_of(self, call_id: str) -> list[Action]:
        return [part.action for part in self._calls.get(call_id, ()) if part.action]

    def finish(self, call_id: str, outcome: Outcome, output: str = "", status: int | None = None) -> None:
        """Only the error lines of the output are kept."""
        for part in self._calls.get(call_id, ()):
            if action := part.action:
                part.changes, part.ended = part.changes + 1, self.time
                action.outcome, action.status, action.errors = outcome, status, []
                if outcome == "failed" or (action.command and outcome != "refused"):
                    # These span lines, so they go before any are picked.
                    text = clean(output) if "PRIVATE KEY" in output or OUR_TAG in output else output
                    lines = failures.error_lines(action.command, text, outcome == "failed")
                    action.errors = lines if action.command else lines[:1]  # the rest quotes the file

    def entitle(self, title: str) -> None:
        title = clip(" ".join(self._into.redact(clean(title)).split()), _MAX_LINE_CHARS) if title else ""
        if not self._last:
            self._first_title = title or self._first_title
        elif title and self._last.fields.get("title") != title:
            self._last.fields["title"] = title
            self._last.titles += 1

    def take_back(self, count: int) -> None:
        """Drop the last so many turns."""
        for turn in self._turns[1:][-count:]:
            self._into.skipped[ABANDONED] += len(_by_message(turn.parts))
            self._turns.remove(turn)
        self.turn = self._turns[-1]
        self._last = self.turn.parts[-1] if self.turn.parts else None

    def collect(self, session: str, parent: str = "", path: str = "") -> str:
        """Add the thread to the collector. Returns the session's id, which is derived if it has none."""
        kept = (turn for turn in self._turns if len(turn.parts) > 1 or not turn.needs_reply)
        messages = [message for turn in kept for message in self._messages(turn)]
        if messages:
            session = session or derived_id(os.path.basename(path), messages[0]["id"])
            messages[0] = given({"title": self._first_title}) | messages[0]
            title = next((each["title"] for each in reversed(messages) if "title" in each), "")
            common = given({"session": session, "parent": parent, "source": self._kind})
            self._into.threads.append(Thread(title, [as_message(each | common) for each in messages]))
        return session

    def _add(self, role: str, text: str, key: str = "", **fields: str) -> _Part:
        if role == "user":
            # The session stays where it began when a command changes to a subfolder.
            is_inside = self.cwd.startswith(f"{self.folder}/") and _root(self.cwd) in (
                None,
                _root(self.folder),
            )
            fields |= {"cwd": self.folder if self.folder and is_inside else self.cwd}
        else:
            fields |= {"model": self.model}
        self.turn.cwd = self.turn.cwd or self.cwd
        # A command to the program gives no message that could carry a title.
        part = _Part(role, text, self.time, given(fields | {"branch": self.branch}), key)
        if self.turn.parts or not self.turn.needs_reply:
            self._last = part
        self.turn.parts.append(part)
        return part

    def _messages(self, turn: Turn) -> Iterator[Fields]:
        """An id rests on what cannot change as the transcript grows: how the message begins."""
        previous = ""
        for parts in _by_message(turn.parts):
            first, fields = parts[0], {key: value for part in parts for key, value in part.fields.items()}
            # A reply is dated by its end, as our own are.
            time = time_or_none(turn.original_time or parts[-1].ended or parts[-1].time)
            words = first.text if first.role == "user" else first.text.partition("\n")[0]
            previous = derived_id(self._kind, first.key or previous or time_or_none(first.time), words)
            fields = {
                key: clean(value) if key == "content" else self._clean_name(value)
                for key, value in fields.items()
            }
            if first.role != "user":
                fields |= self._reply(parts, turn.cwd)
            titles = min(sum(part.titles for part in parts), _REVISIONS_PER_CHANGE - 1)
            revision = sum(part.changes for part in parts) * _REVISIONS_PER_CHANGE + titles
            if self._into.entries is not None:
                self._into.entries[previous] = [
                    Format2Entry(p.role, time_or_none(p.time), p.text) for p in parts
                ]
            role = "user" if first.role == "user" else "assistant"
            yield given({"role": role, **fields, "id": previous, "time": time, "revision": str(revision)})

    def _reply(self, parts: list[_Part], cwd: str) -> Fields:
        texts = [(clean(part.text), part.step_followed) for part in parts if not part.action]
        actions = [part.action for part in parts if part.action]
        edits: dict[str, list[str]] = {}
        for action in actions:
            if action.path and action.outcome == "ok":
                edits.setdefault(self._path(action.path, cwd), []).extend(action.added)
        return {
            "content": work.PARAGRAPH_BREAK.join(text for text, _ in texts) or work.NO_REPLY,
            "asides": work.encode_asides(
                (text, followed and work.is_aside(text)) for text, followed in texts
            ),
            "actions": work.encode_actions(self._lines(action, cwd) for action in actions),
            "edits": work.encode_edits(edits),
        }

    def _lines(self, action: Action, cwd: str) -> list[str]:
        errors = [self._shorten(line, _MAX_LINE_CHARS) for line in action.errors]
        if not action.command:
            return [work.edit_line(self._path(action.path, cwd), action.outcome), *errors]
        outcome = failures.judged(action.command, action.outcome, errors)
        command = self._shorten(action.command, _MAX_COMMAND_CHARS)
        return [work.command_line(command, outcome, action.status), *errors]

    def _shorten(self, text: str, length: int) -> str:
        """Masked first: half a secret is no longer recognised."""
        line = " ".join(clean(text).split())
        return line if len(line) <= length else clip(self._into.redact(line), length)

    def _path(self, path: str, cwd: str) -> str:
        """Relative to the repository, or else to where the session began, if it is inside."""
        whole = os.path.normpath(os.path.join(cwd, path))
        inside = (each for each in (_root(cwd), self.folder, cwd) if each and whole.startswith(f"{each}/"))
        return " ".join(
            clean(whole.removeprefix(f"{top}/") if (top := next(inside, "")) else whole).splitlines()
        )


def set_projects(messages: list[Message], paths: Paths | None = None) -> None:
    """Give each copy the project of the folder that its question was asked in."""
    projects, cwd = {"": ""}, ""
    for message in messages:
        if "revision" in message and "project" not in message:
            if (cwd := message.get("cwd", cwd)) not in projects:
                projects[cwd] = project_id(cwd, paths) if os.path.isabs(cwd) and cwd.isprintable() else ""
            if projects[cwd]:
                message["project"] = projects[cwd]


def _root(cwd: str) -> str | None:
    return project_root(cwd) if cwd.isprintable() and os.path.isabs(cwd) and os.path.isdir(cwd) else None


def _by_message(parts: list[_Part]) -> list[list[_Part]]:
    """Each thing that the user said alone, and all that the assistant said and did in between together."""
    groups = itertools.groupby(enumerate(parts), lambda each: each[0] if each[1].role == "user" else None)
    return [[part for _, part in group] for _, group in groups]
