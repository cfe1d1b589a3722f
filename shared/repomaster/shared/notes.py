"""Standing facts and preferences, in one Markdown file that the user may edit.

Each line is a note. Under a heading that ends in `(project ID)` it applies to that project, and otherwise
everywhere. Changes are made line by line, so the user's own layout stays.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from repomaster.shared.disk import draft_of, locked, remove, replacing
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.marks import marks_of
from repomaster.shared.messages import well_formed
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.phrase import Phrase
from repomaster.shared.projects import project_label
from repomaster.shared.textfile import read_start

MAX_NOTE_CHARS = 1_000
MAX_SENT_CHARS = 8_000  # those for everywhere and those of one project, together
MAX_FILE_CHARS = 1_000_000

_PREFACE = "The user's standing notes. Keep to them in every answer; where two disagree, the later one holds:"
_TEMPLATE = ("<!-- One note a line. They go with every question. -->", "", "## Everywhere", "")
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_RULER = "-*_= "  # what horizontal rules are made of
_PROJECT_TAG = re.compile(r"\(project\s+([^\s()]+)\)$", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)
_BULLET = re.compile(r"(?:[-*+•]|\d{1,4}[.)])(?:\s+|$)")


class Note(NamedTuple):
    text: str
    project: str  # empty for a note that applies everywhere
    lines: range


def notes_file(paths: Paths) -> str:
    return f"{paths.data}/notes.md"


def notes_text(paths: Paths, project_id: str, warn: Callable[[str], None] = lambda _: None) -> str:
    """What the model reads with a question asked in this project; empty when there are no notes."""
    file = notes_file(paths)
    notes = _parse(read_start(file, MAX_FILE_CHARS, warn).split("\n"))
    if project_id and any(note.project not in ("", project_id) for note in notes):
        same = marks_of(paths).same_project  # a note from another machine can name the project by another id
        notes = [n._replace(project=project_id) if same(n.project) == same(project_id) else n for n in notes]
    notes = applying(notes, project_id)
    lines, room = [], MAX_SENT_CHARS
    for note in notes:
        if len(note.text) <= room:
            room -= len(note.text)
            lines.append(f"- {note.text}{' (in this project)' if note.project else ''}")
    if len(lines) < len(notes):
        left_out = f"{len(notes) - len(lines)} of {len(notes)} notes were left out"
        warn(f"{left_out}: they can have {MAX_SENT_CHARS:,} characters in all. Shorten {file}.")
    return "\n".join([_PREFACE, *lines]) if lines else ""


def shared_notes(paths: Paths, project_ids: Set[str]) -> list[str]:
    """For another assistant, which is not the one to be told of a fault in the file."""
    notes = _parse(read_start(notes_file(paths), MAX_FILE_CHARS, lambda _: None).split("\n"))
    return [note.text for note in notes if not note.project or note.project in project_ids]


def applying(notes: Sequence[Note], project_id: str) -> list[Note]:
    return [note for note in notes if note.project in ("", project_id)]


def read_notes(paths: Paths) -> list[Note]:
    """All of them, in the order that numbers them."""
    return _parse(_read_lines(notes_file(paths)))


def add_note(paths: Paths, text: str, project_id: str = "") -> bool:
    """Returns False when the note was there already."""
    text = check_note(text)
    with _editing(paths) as lines:
        notes = _parse(lines)
        if any(note.text.casefold() == text.casefold() for note in applying(notes, project_id)):
            return False
        # A note for everywhere has to fit beside every project's.
        projects = {project_id} if project_id else {"", *(note.project for note in notes)}
        used = max(sum(len(note.text) for note in applying(notes, each)) for each in projects)
        if used + len(text) > MAX_SENT_CHARS:
            raise RepoMasterError(
                f"The notes are full at {MAX_SENT_CHARS:,} characters; make room with `repomaster memory remove`."
            )
        lines[:] = lines or _TEMPLATE
        if same := [note for note in notes if note.project == project_id]:
            lines.insert(same[-1].lines.stop, f"- {text}")
        else:
            _add_first(lines, f"- {text}", project_id)
    return True


def check_note(text: str) -> str:
    """The text as the one line that is stored."""
    # Nothing may hide in it from the user who is shown it. Emoji and Persian need the two joiners.
    shown = (c for c in well_formed(text) if c.isprintable() or c.isspace() or c in "\u200c\u200d")
    text = " ".join("".join(shown).replace("\ufffd", "?").split())
    if not text.strip(_RULER):
        raise UsageError("A note needs some text.")
    if len(text) > MAX_NOTE_CHARS:
        raise UsageError(f"A note can have at most {MAX_NOTE_CHARS:,} characters; put more in AGENTS.md.")
    return text


def remove_notes(paths: Paths, choose: Callable[[list[Note]], list[Note]]) -> list[Note]:
    with _editing(paths) as lines:
        chosen = choose(_parse(lines))
        unwanted = {at for note in chosen for at in note.lines}
        lines[:] = [line for at, line in enumerate(lines) if at not in unwanted]
    return chosen


def create_notes_file(paths: Paths) -> str:
    if not os.path.exists(notes_file(paths)):
        with _editing(paths) as lines:
            lines[:] = lines or _TEMPLATE
    return notes_file(paths)


def forget_in_notes(paths: Paths, phrase: Phrase) -> None:
    file = notes_file(paths)
    if not os.path.isdir(paths.data):
        return
    with locked(paths.data):
        remove(draft_of(os.path.realpath(file)))
        for path in filter(os.path.isfile, (file, f"{file}~")):  # the second is an editor's backup
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as opened:
                lines = opened.read().removesuffix("\n").split("\n")
            if (redacted := _redact(lines, phrase)) != lines:
                _write(path, redacted)


def _redact(lines: list[str], phrase: Phrase) -> list[str]:
    """The marks of headings and projects stay: without them a project's notes would go everywhere."""
    redacted = list(lines)
    for note in reversed(_parse(lines)):
        if phrase.found_in(note.text):  # perhaps across a wrapped line
            redacted[note.lines.start : note.lines.stop] = [f"- {phrase.redact(note.text)}"]
    for at, line in enumerate(redacted):
        if not phrase.found_in(line):
            continue
        if heading := _HEADING.fullmatch(line.strip()):
            label = _PROJECT_TAG.sub("", heading[2])
            redacted[at] = f"{heading[1]} {phrase.redact(label)}{heading[2][len(label) :]}"
        elif _COMMENT.fullmatch(line.strip()):
            redacted[at] = ""
        else:
            redacted[at] = phrase.redact(line)
    return redacted


def _parse(lines: Sequence[str]) -> list[Note]:
    notes: list[Note] = []
    project, level = "", 0
    uncommented = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), "\n".join(lines))
    for at, raw in enumerate(uncommented.split("\n")):
        line = " ".join(raw.split())
        if heading := _HEADING.fullmatch(line):
            if tag := _PROJECT_TAG.search(heading[2]):
                project, level = tag[1], len(heading[1])
            elif len(heading[1]) <= level:
                project, level = "", 0
            continue
        bullet = _BULLET.match(line)
        text = line[bullet.end() :] if bullet else line
        if not text.strip(_RULER):
            continue
        last = notes[-1] if notes and notes[-1].lines.stop == at else None
        if last and not bullet and raw[0].isspace() and _BULLET.match(lines[last.lines.start].lstrip()):
            notes[-1] = last._replace(text=f"{last.text} {text}", lines=range(last.lines.start, at + 1))
        else:
            notes.append(Note(text, project, range(at, at + 1)))
    return notes


def _add_first(lines: list[str], line: str, project_id: str) -> None:
    """Under the scope's heading if its notes have all been removed, or else under a new one."""
    title = f"(project {project_id})" if project_id else "# Everywhere"
    while lines and not lines[-1].strip():
        lines.pop()
    for at, heading in enumerate(lines):
        if heading.startswith("## ") and heading.rstrip().endswith(title):
            lines[at + 1 : at + 1] = ["", line]
            return
    lines += ["", f"## {project_label(project_id)} {title}" if project_id else "## Everywhere", "", line]


def _read_lines(file: str) -> list[str]:
    """Refuses a file that could not be written back whole."""

    def refuse(problem: str) -> None:
        raise RepoMasterError(problem)

    text = read_start(file, MAX_FILE_CHARS + 1, refuse)
    if len(text) > MAX_FILE_CHARS:
        refuse(f"{file} has over {MAX_FILE_CHARS:,} characters; shorten it.")
    return text.removesuffix("\n").split("\n") if text.strip() else []


@contextlib.contextmanager
def _editing(paths: Paths) -> Iterator[list[str]]:
    make_private(paths.data)
    with locked(paths.data):
        before = _read_lines(notes_file(paths))
        lines = list(before)
        yield lines
        if lines != before:
            _write(notes_file(paths), lines)


def _write(path: str, lines: Sequence[str]) -> None:
    with replacing(os.path.realpath(path)) as file:  # the user may keep it elsewhere, behind a link
        file.write("".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape"))
