"""aider: one Markdown file in each repository, with every chat in it and no time but each chat's start."""

import codecs
import contextlib
import io
import itertools
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.times import time_or_none
from repomaster.shared.transfer.transcripts.json_lines import Cursor
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import Outcome, added_lines

KIND, NAME = "aider", "aider"

_FILE = ".aider.chat.history.md"
_START = "# aider chat started at "
_DEPTH = 3
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_ASKING = re.compile(r"/(?:ask|code|architect|context|help)\s+")
_COMMAND = re.compile(r"/[a-z][a-z-]*(?:\s|$)|!")
_RUN = re.compile(r"(?:/run |/test |!)(.+)")
_THINKING = re.compile(r"<(/?)thinking-content-\w+>")
_USAGE = re.compile(r"> Tokens: [\d.,]+k? sent")
_MODEL = re.compile(r"(?:Main m|M)odel: (\S+) with ")
_NOT_APPLIED = re.compile(r"## \w+: This SEARCH block failed to exactly match lines in (.+)")
_DECLINED = re.compile(r"Run shell commands?\? .*: [nsd]\w*")
# A file's name, and in a fence either its whole text or blocks that search and replace.
_LISTING = re.compile(r"^(.+)\n(`{3,}).*\n((?:.*\n)*?)\2$", re.MULTILINE)
_REPLACEMENT = re.compile(r"^<{5,9} SEARCH\n(.*?)^={5,9}\n(.*?)^>{5,9} REPLACE", re.MULTILINE | re.DOTALL)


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


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    """The whole file is read each time. The cursor tells which chats have not changed."""
    cwd = os.path.dirname(os.path.abspath(path)) if os.path.basename(path) == _FILE else ""
    chats: dict[str, list[str]] = {}
    chat = chats[""] = []
    with io.TextIOWrapper(file, "utf-8-sig", "replace") as lines:
        for line in lines:
            if line.startswith(_START) and (started := time_or_none(line.removeprefix(_START))):
                chat = chats.setdefault(started, []) if line.endswith("\n") else []
            elif line.endswith("\n") or cursor is None:  # else it is torn
                chat.append(line.removesuffix("\n"))
    checksums = {started: zlib.crc32("\n".join(chat).encode()) for started, chat in chats.items()}
    for started, chat in chats.items():
        if not cursor or cursor.get(started) != checksums[started]:
            turns = Turns(KIND, into)
            turns.time, turns.cwd = started, cwd
            _Chat(turns, into.skipped).read(chat)
            turns.collect("")
    return checksums


def _pieces(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each question, each run of aider's own output, and each paragraph of a reply, with its role.

    aider ends its own lines with two spaces, unless an editor has stripped them. That tells them from a reply's
    headings and quotations, also after a reply that was cut inside a fence.
    """
    has_ends = any(line.endswith("  ") and line.startswith(("#### ", "> ")) for line in lines)
    role, fence = "", ""
    piece: list[str] = []
    for line in lines:
        is_marked = line.endswith("  ") or not has_ends
        may_be_own = not fence or (line.endswith("  ") and not piece[-1])
        follows_own_line = bool(piece) and role != "assistant"
        if may_be_own and is_marked and (line.startswith("#### ") or line == "####"):
            found, line = "user", line[5:].rstrip()
        elif (
            may_be_own
            and line.partition(" ")[0] == ">"
            and (is_marked or follows_own_line or _USAGE.match(line))
        ):
            found = "tool"
        elif role == "tool" and has_ends and piece and (line.strip() or not piece[-1].endswith("  ")):
            found = (
                "tool"  # only the first line of long output has the prefix, and a blank one precedes a reply
            )
        else:
            found = "assistant" if line.strip() or fence else ""
        if found != role:
            if role:
                yield role, piece
            role, piece, fence = found, [], ""
        if found:
            piece.append(line)
        if found == "assistant" and (opened := _FENCE.match(line)):
            closes = opened[1].startswith(fence) and not line[opened.end() :].strip()
            fence = opened[1] if not fence else "" if closes else fence
    if role:
        yield role, piece


class _Chat:
    def __init__(self, turns: Turns, skipped: Counter[str]) -> None:
        self._turns, self._skipped = turns, skipped
        self._asked: Counter[str] = Counter()
        self._echo = ""  # a question that aider is about to write again
        self._reply: list[str] = []  # the paragraphs of the latest
        self._is_thinking = False
        self._numbers = itertools.count()
        self._uncommitted: list[str] = []  # edits, by their calls
        self._commits: dict[str, list[str]] = {}

    def read(self, lines: list[str]) -> None:
        before = ""
        for role, piece in _pieces(lines):
            text = "\n".join(piece).rstrip()
            if role == "user":
                self._question(text.strip())
            elif role == "tool":
                self._skipped[collector.TOOLS] += 1
                self._output([line.removeprefix(">").strip() for line in piece])
            else:
                self._reply = self._reply if before == role else []
                self._say(text)
            before = role

    def _question(self, text: str) -> None:
        echo, self._echo, self._is_thinking = self._echo, "", False
        # The architect's plan is handed to the editor as if the user had typed it.
        if text == echo or (self._reply and text.split() == " ".join(self._reply).split() and len(text) > 20):
            self._skipped[collector.INJECTED] += 1
            return
        self._reply = []
        if asking := _ASKING.match(text):
            text = self._echo = text[asking.end() :]
        elif run := _RUN.fullmatch(text):
            text = f"!{run[1]}"
        elif _COMMAND.match(text) or text in ("", "<blank>"):
            self._skipped["commands to aider"] += 1
            return
        self._asked[text] += 1
        self._turns.ask(text, f"{self._turns.time} {self._asked[text]}")

    def _say(self, text: str) -> None:
        for at, piece in enumerate(_THINKING.split(text)):
            if at % 2:
                self._is_thinking = not piece
                self._skipped[collector.REASONING] += not piece
            elif piece.strip() and not self._is_thinking:
                self._reply.append(piece)
                self._turns.say(piece)

    def _output(self, lines: list[str]) -> None:
        for before, line in zip(["", *lines], lines, strict=False):
            if line.startswith("Applied edit to "):
                path = line.removeprefix("Applied edit to ")
                self._uncommitted.append(self._did(Action(path=path, added=self._added_to(path)), "ok"))
            elif line.startswith("Commit "):
                self._commits[line.split()[1]], self._uncommitted = self._uncommitted, []
            elif line.startswith("Removed: "):  # by /undo
                for call in self._commits.pop(line.split()[1], []):
                    self._turns.finish(call, "undone")
            elif found := _NOT_APPLIED.match(line):
                self._did(Action(path=found[1]), "failed")
            elif line.startswith("Running "):
                self._did(Action(line.removeprefix("Running ")), "unknown")  # its output is not recorded
            elif _DECLINED.fullmatch(line):
                self._did(Action(before), "refused")
            elif line.startswith("Attempt to fix lint errors?"):
                self._did(Action("/lint"), "failed", "\n".join(each for each in lines if "Error" in each))
            elif found := _MODEL.match(line):
                self._turns.model = found[1].replace("/", ":", 1).replace("_chat:", ":")

    def _did(self, action: Action, outcome: Outcome, output: str = "") -> str:
        self._turns.pause()  # aider acts after the reply, which is therefore no aside
        self._turns.call(call := str(next(self._numbers)), [action])
        self._turns.finish(call, outcome, output)
        return call

    def _added_to(self, path: str) -> list[str]:
        added = []
        for before, _, listing in _LISTING.findall("\n".join(self._reply)):
            if path in (before.strip("*`#: "), listing.partition("\n")[0]):
                for old, new in _REPLACEMENT.findall(listing) or [("", listing)]:
                    added += added_lines(new, old)
        return added
