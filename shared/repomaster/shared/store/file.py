"""Keeps a list of messages and its pickle file in step, beside other processes that do the same."""

import contextlib
import errno
import operator
import os
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from repomaster.shared.disk import link_target, locked, replacing, reported_wait, sync
from repomaster.shared.messages import Message, as_message
from repomaster.shared.paths import make_private
from repomaster.shared.store.opcodes import BATCH, MARK, STOP, Damaged, encode_append
from repomaster.shared.store.reading import open_regular, parse_file
from repomaster.shared.store.salvage import salvage
from repomaster.shared.store.writers import is_being_written

_FINGERPRINT = 256
_PROTOCOL = 4
_COPY_SECONDS = 3  # how long a write waits for another program to finish the file
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Position(NamedTuple):
    """The file as we last saw it."""

    inode: int
    modified: int
    size: int
    stop: int
    before_stop: bytes  # inode numbers are reused, so these bytes confirm that it is the same file


class _Unfinished(NamedTuple):
    """A file that is no whole pickle: damaged, empty, or still being copied into place."""

    signature: tuple[int, int, int]
    data: bytes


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
        self._unfinished: _Unfinished | None = None

    @property
    def is_damaged(self) -> bool:
        return bool(self._unfinished and self._unfinished.data)

    def is_behind(self, messages: list[Message]) -> bool:
        """Whether the list holds a change that the file lacks."""
        return len(messages) != len(self._stored) or not self._only_grew(messages)

    def is_current(self) -> bool:
        """Whether the file is whole, and nobody touched it since we did. One stat, no lock."""
        return not self.is_damaged and self._is_untouched()

    def refresh(self, messages: list[Message]) -> None:
        """Take in what others wrote, keeping what the list holds unsaved. Never changes the file."""
        if not self._folder.is_dir():
            self._position = self._unfinished = None
            self._merge(messages, [])
            return
        if not (self._unfinished and self._is_untouched()):
            with locked(self._folder):
                self._catch_up(messages)
        if self.is_damaged:
            self._warn(
                f"{self.path} is damaged or still being copied; {len(self._stored)} messages can be read."
            )

    def save(self, messages: list[Message], *, whole: bool = False) -> None:
        """Append what is new in the list, or write all of it when it changed in another way."""
        with self._writing(messages):
            new = messages[len(self._stored) :]
            if whole or self._position is None or not self._only_grew(messages) or len(new) > BATCH:
                self._write(messages)
            elif new:
                self._append(new, self._position)

    def rewrite(self, messages: list[Message], edit: Callable[[list[Message]], list[Message]]) -> None:
        """Replace the messages by `edit(messages)`. On failure neither the list nor the file has changed.

        Nothing is written when `edit` returns the very list that it was given.
        """
        with self._writing(messages):
            edited, count = edit(messages), len(messages)
            grew = 0 < len(edited) - count <= BATCH and all(map(operator.is_, edited, messages))
            if grew and self._position and not self.is_behind(messages):
                self._append(edited[count:], self._position)
            elif edited is not messages:
                self._write(edited)
            messages[:] = edited

    def abandon_write(self, messages: list[Message]) -> None:
        """For a forked child: the parent finishes the write that one of its threads had begun."""
        messages[:] = self._stored
        self._position = self._unfinished = None

    @property
    def _folder(self) -> Path:
        return Path(link_target(self.path)).parent

    @contextlib.contextmanager
    def _writing(self, messages: list[Message]) -> Iterator[None]:
        """Holds the lock, with the list up to date and no other program in the middle of the file."""
        make_private(self.path.parent)
        deadline = time.monotonic() + _COPY_SECONDS
        with locked(self._folder), contextlib.ExitStack() as waiting:
            self._catch_up(messages)
            if self._unfinished:
                waiting.enter_context(reported_wait(f"Waiting for another program to finish {self.path}"))
            while self._unfinished and (is_being_written(self.path) or not self._is_untouched()):
                if time.monotonic() > deadline:
                    raise OSError(errno.EBUSY, "Another program is still writing it", str(self.path))
                time.sleep(0.05)
                if not self._is_untouched():
                    self._catch_up(messages)
            waiting.close()
            yield

    def _is_untouched(self) -> bool:
        try:
            info = os.stat(self.path)
        except OSError:
            return False
        seen = self._position[:3] if self._position else self._unfinished and self._unfinished.signature
        return _signature(info) == seen

    def _only_grew(self, messages: list[Message]) -> bool:
        # Comparing every message would make an append slower as the history grows.
        count = len(self._stored)
        return count == 0 or (len(messages) >= count and messages[count - 1] is self._stored[-1])

    def _catch_up(self, messages: list[Message]) -> None:
        try:
            descriptor = open_regular(self.path)
        except FileNotFoundError:
            self._position = self._unfinished = None
            self._merge(messages, [])
            return
        with open(descriptor, "rb") as file:
            if self._read_appended(descriptor, messages):
                return
            self._position = self._unfinished = None
            signature, data = _signature(os.fstat(descriptor)), file.read()
            try:
                parsed = parse_file(data)
            except Damaged as fault:
                self._unfinished = _Unfinished(signature, data)
                found = salvage(data, fault)
                if data and self._stored and not _without(found, self._stored):
                    found = list(self._stored)  # we read it while it was whole, and nobody has added to it
                self._merge(messages, found)
            else:
                self._merge(messages, parsed.messages)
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
            added = parse_file(pickle.EMPTY_LIST + os.pread(descriptor, info.st_size - seen.stop, seen.stop))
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
            found = [message.copy() for message in found]
        self._stored = found

    def _append(self, new: list[Message], seen: _Position) -> None:
        record = encode_append(map(_plain, new))
        with open(self.path, "r+b") as file:
            if seen.size > seen.stop + 1:
                file.truncate(seen.stop + 1)  # an append that a crash tore, which nobody was told had worked
            file.seek(seen.stop + 1)
            file.write(record)
            file.flush()
            sync(file.fileno())
            # Until this byte is written, the file ends at the old STOP for every reader.
            os.pwrite(file.fileno(), bytes([MARK]), seen.stop)
            self._stored += new
            self._note(file.fileno(), seen.stop + len(record))
            sync(file.fileno())

    def _write(self, messages: list[Message]) -> None:
        exists = self.path.exists()
        if exists and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, "Read-only file", str(self.path))
        other_names = self.path.stat().st_nlink - 1 if exists else 0
        try:
            aside = self._set_aside()
            with replacing(self.path) as file:
                plain = [_plain(message) for message in messages]
                if exists:
                    import joblib  # takes 100 ms, which a conversation's first question must not wait for

                    joblib.dump(plain, file, protocol=_PROTOCOL)
                else:
                    pickle.dump(plain, file, protocol=_PROTOCOL)
        except OSError as error:
            if messages or not exists or error.errno not in _NO_ROOM:
                raise
            self._empty_in_place()
            return
        if aside:
            self._warn(
                f"{self.path.name} was damaged. Recovered {len(self._stored)} messages; "
                f"the file as it was is kept as {aside}"
            )
        if other_names:
            self._warn(f"{self.path} had other hard links, and they keep the messages as they were.")
        self._stored, self._unfinished = list(messages), None
        with open(self.path, "rb") as written:
            self._note(written.fileno(), os.fstat(written.fileno()).st_size - 1)

    def _set_aside(self) -> Path | None:
        """Keep a damaged file's bytes before it is written anew."""
        if not (data := self._unfinished and self._unfinished.data):
            return None
        aside = next((path for path in set_aside_files(self.path) if path.read_bytes() == data), None)
        if not aside:
            aside = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
            with replacing(aside) as file:
                file.write(data)
        return aside

    def _empty_in_place(self) -> None:
        """On a full disk there is no room for a draft, and no message is left that a crash could lose."""
        empty = pickle.dumps([], _PROTOCOL)
        with open(self.path, "r+b", buffering=0) as file:
            file.truncate(len(empty))
            written = 0
            with contextlib.suppress(OSError):
                written = file.write(empty)
            if written < len(empty):
                file.truncate(0)
            sync(file.fileno())
        self._stored, self._position, self._unfinished = [], None, None

    def _note(self, descriptor: int, stop: int) -> None:
        info, length = os.fstat(descriptor), min(stop, _FINGERPRINT)
        before = os.pread(descriptor, length, stop - length)
        self._position = _Position(info.st_ino, info.st_mtime_ns, info.st_size, stop, before)


def _signature(info: os.stat_result) -> tuple[int, int, int]:
    return info.st_ino, info.st_mtime_ns, info.st_size


def _plain(message: Message) -> Message:
    """Only exact strings pickle without naming a class, and library users can put anything in the list."""
    if "role" not in message or "content" not in message:
        raise ValueError("a message lacks its role or content")
    return as_message(
        {
            str(key): value
            if type(value) is str
            else "".join(value if isinstance(value, str) else str(value))
            for key, value in message.items()
        }
    )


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
