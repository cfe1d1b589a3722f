"""aider: one Markdown file in each repository, with every chat in it and no time but each chat's start."""

import codecs
import contextlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer.transcripts import entries
from repomaster.shared.transfer.transcripts.entries import Cursor, Entry, Reading

KIND, NAME = "aider", "aider"

_FILE = ".aider.chat.history.md"
_START = "# aider chat started at "
_DEPTH = 3
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_ASKING = re.compile(r"/(?:ask|code|architect|context|help)\s+")
_COMMAND = re.compile(r"/[a-z][a-z-]*(?:\s|$)|!")
_RUN = re.compile(r"(?:/run |/test |!)(.+)")
_REPORTED = re.compile(r"> (?:Applied edit to (.+)|Running (.+)|(?:Main m|M)odel: (\S+) with .*)")


def default_path(env: Mapping[str, str], project: str) -> str:
    return project


def find(folder: str, depth: int = _DEPTH) -> Iterator[str]:
    """The history of this repository, or of each repository in a folder of them."""
    with os.scandir(folder) as listing:
        inside = {entry.name: entry for entry in listing}
    if _FILE in inside and inside[_FILE].is_file():
        yield inside[_FILE].path
    if depth and ".git" not in inside:
        for name, entry in sorted(inside.items()):
            if not name.startswith(".") and name != "node_modules" and entry.is_dir(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    yield from find(entry.path, depth - 1)


def recognises(data: bytes) -> bool:
    return data[:1000].removeprefix(codecs.BOM_UTF8).lstrip().startswith(_START.encode())


def read(file: BinaryIO, path: str, cursor: Cursor | None) -> Reading:
    history = _History(os.path.dirname(os.path.abspath(path)) if os.path.basename(path) == _FILE else "")
    with io.TextIOWrapper(file, "utf-8-sig", "replace") as lines:
        for line in lines:
            if line.endswith("\n") or cursor is None:  # else it is torn
                history.take(line.removesuffix("\n"))
    history.end_piece()
    return Reading(history.chats, history.skipped, {}, repeats=True)


class _History:
    """A reply is taken paragraph by paragraph, so that one that has grown repeats the same entries."""

    def __init__(self, cwd: str) -> None:
        self.chats: dict[str, list[Entry]] = {}
        self.skipped: Counter[str] = Counter()
        self._cwd, self._started, self._model = cwd, "", ""
        self._role, self._fence = "", ""
        self._lines: list[str] = []
        self._has_line_ends = False  # an editor may have stripped them

    def take(self, line: str) -> None:
        # aider ends its own lines with two spaces, which also tells them after a reply cut inside a fence.
        own = not self._fence or (line.endswith("  ") and (not self._lines or not self._lines[-1]))
        if line.startswith(_START) and (started := entries.time_or_none(line.removeprefix(_START))):
            self.end_piece()
            self._started, self._role = started, ""
        elif own and (line.startswith("#### ") or line == "####") and self._is_question(line):
            self._continue("user", line[5:].rstrip())
        elif own and (line.startswith("> ") or line == ">") and self._is_report(line):
            self._continue("tool", line)
        elif self._role == "tool" and self._has_line_ends and not self._report_ended:
            self._continue("tool", line)  # only the first line of a long report has the prefix
        elif line.strip() or self._fence:
            self._continue("assistant", line)
            if fence := _FENCE.match(line):
                closes = fence[1].startswith(self._fence) and not line[fence.end() :].strip()
                self._fence = fence[1] if not self._fence else "" if closes else self._fence
        else:
            self.end_piece()

    def end_piece(self) -> None:
        lines, self._lines, self._fence = self._lines, [], ""
        if self._role == "tool" and lines:
            self.skipped[entries.TOOLS] += 1
            for found in filter(None, (_REPORTED.fullmatch(line.rstrip()) for line in lines)):
                self._model = (
                    found[3].replace("/", ":", 1).replace("_chat:", ":") if found[3] else self._model
                )
                self._add("action", entries.edited(found[1] or "") or entries.ran(found[2] or ""))
        elif self._role == "user":
            self._question("\n".join(lines).strip())
        else:
            self._add("assistant", "\n".join(lines).rstrip())

    @property
    def _report_ended(self) -> bool:
        return not self._lines or self._lines[-1].endswith("  ")

    def _is_question(self, line: str) -> bool:
        """Not a fourth-level heading of a reply, where the file has aider's own line ends to tell by."""
        self._has_line_ends |= line.endswith("  ")
        return line.endswith("  ") or not self._has_line_ends

    def _is_report(self, line: str) -> bool:
        """Not a quotation in a reply. Output of several lines has its two spaces on the last alone."""
        follows_own_line = bool(self._lines) and self._role != "assistant"
        return self._is_question(line) or follows_own_line

    def _continue(self, role: str, line: str) -> None:
        if role != self._role:
            self.end_piece()
        self._role = role
        self._lines.append(line)

    def _question(self, text: str) -> None:
        if asking := _ASKING.match(text):
            self._add("user", text[asking.end() :])
        elif run := _RUN.fullmatch(text):
            self._add("user", f"!{run[1]}")
        elif _COMMAND.match(text) or text == "<blank>":
            self.skipped["commands to aider"] += 1
        else:
            self._add("user", text)

    def _add(self, role: str, text: str) -> None:
        if text:
            entry = Entry(role, text, self._started, self._cwd, self._model)
            self.chats.setdefault(self._started, []).append(entry)
