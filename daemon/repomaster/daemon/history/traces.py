"""Erases text from the files that have no store of their own: those set aside, drafts, and earlier input."""

import asyncio
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from repomaster.shared.disk import draft_of, locked, remove, replacing
from repomaster.shared.messages import Message
from repomaster.shared.naming import SUFFIX, Address
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.store import set_aside_files
from repomaster.shared.work import SAID_MEANWHILE

_LABEL = re.compile(rf"^(Task:|\$|{SAID_MEANWHILE}) ")


class InputHistory:
    """What `chat` recalls with the up arrow."""

    def __init__(self, paths: Paths) -> None:
        self._file = Path(paths.input_history)

    async def forget(self, phrase: Phrase) -> None:
        await asyncio.to_thread(self._drop, phrase.found_in)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        """An entry goes when these messages hold its lines, which they may surround with labels or files."""

        def drop_typed() -> None:
            typed = {line for message in removed for line in _typed_lines(message)}
            self._drop(lambda entry: _lines(entry) <= typed or _lines(entry.removeprefix("!")) <= typed)

        if self._file.exists():
            await asyncio.to_thread(drop_typed)

    async def rename(self, old: Address, new: Address) -> None:
        """Entries belong to no conversation."""

    def _drop(self, unwanted: Callable[[str], bool]) -> None:
        def is_kept(line: bytes) -> bool:
            try:
                return not unwanted(str(json.loads(line)))
            except ValueError:
                return False

        if not self._file.exists():
            return
        with locked(self._file.parent):
            remove(draft_of(self._file))
            lines = self._file.read_bytes().splitlines(keepends=True)
            if len(kept := list(filter(is_kept, lines))) < len(lines):
                with replacing(self._file) as file:
                    file.writelines(kept)


class SetAsideFiles:
    """Damaged files that were kept, and the drafts that a crash left behind."""

    def __init__(self, paths: Paths) -> None:
        self._folder = paths.conversations

    async def forget(self, phrase: Phrase) -> None:
        await asyncio.to_thread(self._forget, phrase)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        await asyncio.to_thread(self._erase, self._file(address), removed, kept)

    async def rename(self, old: Address, new: Address) -> None:
        for path in set_aside_files(self._file(old)):
            path.rename(self._file(new).with_name(path.name))

    def _file(self, address: Address) -> Path:
        return Path(self._folder, address.relative_path)

    def _forget(self, phrase: Phrase) -> None:
        for folder, subfolders, names in os.walk(self._folder, followlinks=True):
            if folder != self._folder:
                subfolders.clear()
            for name in names:
                if name.startswith(".") and name.endswith(f"{SUFFIX}.tmp"):
                    _remove_draft(f"{folder}/{name}")
                elif name.endswith(SUFFIX) and os.path.islink(f"{folder}/{name}"):
                    _remove_draft(draft_of(f"{folder}/{name}"))
                elif f"{SUFFIX}.damaged-" in name:
                    _edit(Path(folder, name), lambda data: _blank_phrase(data, phrase))

    def _erase(self, file: Path, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        _remove_draft(draft_of(file))
        for path in set_aside_files(file):
            if kept:
                _edit(path, lambda data: _blank_messages(data, removed))
            else:
                path.unlink()


def _typed_lines(message: Message) -> set[str]:
    """What was typed while a turn ran is among its answer's actions."""
    lines = _lines(message["content"] if message["role"] == "user" else message.get("actions", ""))
    return lines | {_LABEL.sub("", line) for line in lines}


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.strip().splitlines()}


def _remove_draft(draft: str) -> None:
    """Whoever is writing a draft holds the lock, so one that is there under the lock is a crash's."""
    if os.path.exists(draft):
        with locked(os.path.dirname(draft)):
            remove(draft)


def _edit(path: Path, change: Callable[[bytes], bytes]) -> None:
    with locked(path.parent):
        if (changed := change(data := path.read_bytes())) != data:
            with replacing(path) as file:
                file.write(changed)


def _blank_messages(data: bytes, messages: Sequence[Message]) -> bytes:
    """Only whole texts, known by the length before them: "e" must not take every e with it."""
    for text in (message[key] for message in messages for key in ("content", "actions") if key in message):
        raw = text.encode("utf-8", "surrogatepass")
        length = b"\x8c%c" % len(raw) if len(raw) < 256 else len(raw).to_bytes(4, "little")
        data = data.replace(length + raw, length + bytes(len(raw)))
    return data


def _blank_phrase(data: bytes, phrase: Phrase) -> bytes:
    """Overwrite each match with as many bytes, so that the rest of the pickle can still be salvaged."""
    text, at = data.decode("utf-8", "surrogateescape"), 0
    parts: list[str] = []
    for start, end in phrase.spans(text):
        parts += text[at:start], "\0" * len(text[start:end].encode("utf-8", "surrogateescape"))
        at = end
    return "".join([*parts, text[at:]]).encode("utf-8", "surrogateescape")
