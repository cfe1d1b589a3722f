"""Keeps a list of messages and its pickle file in step, beside other processes that do the same."""

import os
import pickle
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from repomaster.shared.disk import locked, replacing
from repomaster.shared.messages import Message
from repomaster.shared.paths import make_private
from repomaster.shared.store.opcodes import BATCH, MARK, STOP, Damaged, Parsed, encode_append, parse
from repomaster.shared.store.salvage import salvage

_FINGERPRINT = 256
_sync = getattr(os, "fdatasync", os.fsync)


class _Position(NamedTuple):
    """The file as we last saw it."""

    inode: int
    modified: int
    size: int
    stop: int
    before_stop: bytes  # inode numbers are reused, so these bytes confirm that it is the same file


def set_aside_files(path: Path) -> list[Path]:
    """The damaged versions of a conversation's file that were kept."""
    names = os.listdir(path.parent) if path.parent.is_dir() else []
    return [path.with_name(name) for name in sorted(names) if name.startswith(f"{path.name}.damaged-")]


class Store:
    """Each method takes the caller's list and updates it in place. Any of them may raise OSError."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path = path
        self._warn = warn
        self._stored: list[Message] = []
        self._position: _Position | None = None

    def is_behind(self, messages: list[Message]) -> bool:
        """Whether the list holds a change that the file lacks."""
        return len(messages) != len(self._stored) or not self._only_grew(messages)

    def is_current(self) -> bool:
        """Whether nobody touched the file since we did. One stat, no lock."""
        try:
            info = os.stat(self.path)
        except OSError:
            return False
        seen = self._position
        return seen is not None and (info.st_ino, info.st_mtime_ns, info.st_size) == seen[:3]

    def refresh(self, messages: list[Message]) -> None:
        """Take in what others wrote, keeping what the list holds unsaved."""
        if not self.path.parent.is_dir():
            self._position = None
            self._merge(messages, [])
            return
        with locked(self.path.parent):
            self._catch_up(messages)

    def save(self, messages: list[Message], *, whole: bool = False) -> None:
        """Append what is new in the list, or write all of it when it changed in another way."""
        make_private(self.path.parent)
        with locked(self.path.parent):
            self._catch_up(messages)
            new = messages[len(self._stored) :]
            if whole or self._position is None or not self._only_grew(messages) or len(new) > BATCH:
                self._write(messages)
            elif new:
                self._append(new, self._position)

    def rewrite(self, messages: list[Message], edit: Callable[[list[Message]], list[Message]]) -> None:
        """Replace the messages by `edit(messages)`. On failure neither the list nor the file has changed."""
        make_private(self.path.parent)
        with locked(self.path.parent):
            self._catch_up(messages)
            edited = edit(messages)
            self._write(edited)
            messages[:] = edited

    def _only_grew(self, messages: list[Message]) -> bool:
        # Comparing every message would make an append slower as the history grows.
        count = len(self._stored)
        return count == 0 or (len(messages) >= count and messages[count - 1] is self._stored[-1])

    def _catch_up(self, messages: list[Message]) -> None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            self._position = None
            self._merge(messages, [])
            return
        with open(descriptor, "rb") as file:
            if self._read_appended(descriptor, messages):
                return
            self._position = None
            data = file.read()
            try:
                parsed = _parse_file(data) if data else None
            except Damaged as fault:
                self._recover(messages, data, fault)
                return
            self._merge(messages, parsed.messages if parsed else [])
            if parsed:
                self._note(descriptor, parsed.stop)

    def _read_appended(self, descriptor: int, messages: list[Message]) -> bool:
        """Read only the end of a file that was at most appended to. False when it must be read whole."""
        seen, info = self._position, os.fstat(descriptor)
        if seen is None or info.st_ino != seen.inode or info.st_size <= seen.stop:
            return False
        end = os.pread(descriptor, len(seen.before_stop) + 1, seen.stop - len(seen.before_stop))
        if end[:-1] != seen.before_stop:
            return False
        if end[-1] == STOP:
            return (info.st_mtime_ns, info.st_size) == (seen.modified, seen.size)
        try:
            added = _parse_file(pickle.EMPTY_LIST + os.pread(descriptor, info.st_size - seen.stop, seen.stop))
        except Damaged:
            return False
        at = len(self._stored) if self._only_grew(messages) else len(messages)
        messages[at:at] = added.messages
        if at != len(self._stored):
            self._position = None  # the list was edited too, so the next save writes all of it
        else:
            self._note(descriptor, seen.stop + added.stop - 1)
        self._stored += added.messages
        return True

    def _merge(self, messages: list[Message], found: list[Message]) -> None:
        """The file now holds `found`. Carry the list's own unsaved changes over to that."""
        if self._only_grew(messages):
            messages[: len(self._stored)] = found
        else:
            theirs = _without(found, self._stored)
            messages[:] = _without(messages, _without(self._stored, found)) + theirs
            # Copies, so that the list still counts as edited although it may end in the same message.
            found = [dict(message) for message in found]
        self._stored = found

    def _recover(self, messages: list[Message], data: bytes, fault: Damaged) -> None:
        found = salvage(data, fault)
        if self._stored and not _without(found, self._stored):
            found = list(self._stored)  # we read it while it was whole, and nobody has added to it since
        self._merge(messages, found)
        aside = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
        if not any(path.read_bytes() == data for path in set_aside_files(self.path)):
            with replacing(aside) as file:
                file.write(data)
        self._write(messages)
        self._warn(
            f"{self.path.name} was damaged. Recovered {len(found)} messages; "
            f"the file as it was is kept as {set_aside_files(self.path)[-1]}"
        )

    def _append(self, new: list[Message], seen: _Position) -> None:
        record = encode_append(map(_plain, new))
        with open(self.path, "r+b") as file:
            if seen.size > seen.stop + 1:
                file.truncate(seen.stop + 1)  # an append that a crash tore, which nobody was told had worked
            file.seek(seen.stop + 1)
            file.write(record)
            file.flush()
            _sync(file.fileno())
            # Until this byte is written, the file ends at the old STOP for every reader.
            os.pwrite(file.fileno(), bytes([MARK]), seen.stop)
            self._stored += new
            self._note(file.fileno(), seen.stop + len(record))
            _sync(file.fileno())

    def _write(self, messages: list[Message]) -> None:
        import joblib  # slow to import, and an append has no need of it

        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise PermissionError(f"{self.path} is read-only")
        with replacing(self.path) as file:
            joblib.dump([_plain(message) for message in messages], file, protocol=4)
        self._stored = list(messages)
        with open(self.path, "rb") as written:
            self._note(written.fileno(), os.fstat(written.fileno()).st_size - 1)

    def _note(self, descriptor: int, stop: int) -> None:
        info, length = os.fstat(descriptor), min(stop, _FINGERPRINT)
        before = os.pread(descriptor, length, stop - length)
        self._position = _Position(info.st_ino, info.st_mtime_ns, info.st_size, stop, before)


def _parse_file(data: bytes) -> Parsed:
    parsed = parse(data)
    tail = data[parsed.stop + 1 :]
    # A crash leaves part of one append, or zeros. Anything else may be history behind a stray STOP.
    next_append = pickle.SETITEMS + pickle.APPENDS + pickle.MARK + pickle.EMPTY_DICT
    if tail[:1] not in (b"", b"\0", pickle.EMPTY_DICT) or next_append in tail or b"}\x94(" in tail:
        raise Damaged(parsed.stop, parsed.messages, [])
    return parsed


def _plain(message: Message) -> Message:
    """Only exact strings pickle without naming a class, and library users can put anything in the list."""
    if "role" not in message or "content" not in message:
        raise ValueError("a message lacks its role or content")
    return {
        str(key): value if type(value) is str else "".join(value if isinstance(value, str) else str(value))
        for key, value in message.items()
    }


def _without(messages: list[Message], unwanted: list[Message]) -> list[Message]:
    """The messages less one occurrence of each unwanted one."""
    remaining = Counter((message["role"], message["content"]) for message in unwanted)
    kept = []
    for message in messages:
        key = (message["role"], message["content"])
        if remaining[key] > 0:
            remaining[key] -= 1
        else:
            kept.append(message)
    return kept
