"""The conversations' files: which there are, and which have changed."""

import asyncio
import contextlib
import itertools
import os
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar, overload

from repomaster.shared.messages import Message
from repomaster.shared.naming import Address, file_name, stored_addresses
from repomaster.shared.store.opcodes import Damaged
from repomaster.shared.store.reading import parse_file, read_bytes
from repomaster.shared.store.salvage import salvage

T = TypeVar("T")

_REMEMBERED_STAMPS = 16
_SETTLED_NANOSECONDS = 3 * 10**9
_FEW_FILES = 100  # so many can be checked at every question, in a millisecond or two
_SCAN_SHARE = 0.01  # of the time, at most, goes to checking more than that


class Stamp(NamedTuple):
    """One version of a conversation."""

    inode: int = 0
    changed: int = 0
    modified: int = 0
    size: int = 0
    unsaved: int = 0  # how many messages the daemon holds, when the file lacks some of them


NO_FILE = Stamp()


class Prefix(Sequence[T]):
    """The first so many of a sequence that only grows, so that a turn need not copy a long history."""

    def __init__(self, growing: Sequence[T], count: int) -> None:
        self._growing, self._places = growing, range(count)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[T]:
        return itertools.islice(self._growing, len(self))

    def __reversed__(self) -> Iterator[T]:
        return map(self._growing.__getitem__, reversed(self._places))

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> list[T]: ...
    def __getitem__(self, at: int | slice) -> T | list[T]:
        if isinstance(at, slice):
            return list(map(self._growing.__getitem__, self._places[at]))
        return self._growing[self._places[at]]


class Snapshot(Prefix[Message]):
    """A conversation's messages at one moment."""

    _growing: list[Message]

    def __init__(self, growing: list[Message] | None = None, stamps: tuple[Stamp, ...] = ()) -> None:
        """Its own stamp comes last. Before it are earlier ones, since which it has only grown."""
        super().__init__(growing or [], len(growing or ()))
        self.stamps = stamps

    @property
    def stamp(self) -> Stamp | None:
        """None when the file is damaged, or has changed since."""
        return self.stamps[-1] if self.stamps else None

    def followed_by(self, messages: list[Message], stamp: Stamp | None) -> "Snapshot":
        """Call it on the latest one only."""
        # A file that is read anew gives new objects, so the last message's identity shows an append.
        if not (stamp and 0 < len(self) <= len(messages) and messages[len(self) - 1] is self[-1]):
            return Snapshot(list(messages), (stamp,) if stamp else ())
        if stamp == self.stamp:
            return self
        self._growing += messages[len(self) :]
        return Snapshot(self._growing, (*self.stamps[:1], *self.stamps[1:][-_REMEMBERED_STAMPS:], stamp))


class Files:
    def __init__(self, folder: str) -> None:
        self.stamps: dict[Address, Stamp] = {}
        self.changed: set[Address] = set()  # the catalog takes out those that it has caught up with
        self.problems: list[str] = []  # what the latest scan could not look at
        self.snapshots: weakref.WeakValueDictionary[Address, Snapshot] = weakref.WeakValueDictionary()
        self._folder, self._folder_stamp = folder, NO_FILE
        self._next_scan = 0.0
        self._writing: list[tuple[Address, Snapshot | None]] = []  # each keeps its last snapshot alive
        self._listings: dict[str, tuple[int, list[str]]] = {}  # of folders, with when each last changed

    @property
    def were_scanned(self) -> bool:
        return self._next_scan > 0

    @property
    def scan_is_due(self) -> bool:
        return len(self.stamps) > _FEW_FILES and time.monotonic() >= self._next_scan

    def path(self, address: Address) -> str:
        folder = f"{self._folder}/{address.name}" if address.name else self._folder
        return f"{folder}/{file_name(address.user_id, address.mode)}"

    def saw(self, address: Address, snapshot: Snapshot) -> None:
        """The daemon has read or written a conversation, so its file need not be read again."""
        self.snapshots[address] = snapshot
        if snapshot.stamp:
            self._note(address, snapshot.stamp)

    @contextlib.contextmanager
    def writing(self, address: Address) -> Iterator[None]:
        """The daemon's own half-done append must not pass for a rewrite, after which all is read anew."""
        self._writing.append(held := (address, self.snapshots.get(address)))
        try:
            yield
        finally:
            self._writing.remove(held)

    def check(self, address: Address) -> Stamp:
        if address in dict(self._writing) and address in self.stamps:
            return self.stamps[address]
        stamp, snapshot = stamp_of(self.path(address)), self.snapshots.get(address)
        if snapshot and snapshot.stamp and snapshot.stamp._replace(unsaved=0) == stamp:
            stamp = snapshot.stamp
        self._note(address, stamp)
        return stamp

    def grown_from(self, address: Address) -> tuple[Stamp, ...]:
        """The conversation's stamp, and those since which it is known only to have grown."""
        snapshot = self._current_snapshot(address)
        return snapshot.stamps if snapshot else (self.stamps.get(address, NO_FILE),)

    async def refresh(self) -> None:
        """See what other programs have written, as far as that is quick: among many files, only new folders."""
        if not self.were_scanned or len(self.stamps) <= _FEW_FILES:
            await self.scan()
        elif (stamp := stamp_of(self._folder)) != self._folder_stamp:
            self._folder_stamp, known = stamp, {address.name for address in self.stamps}
            for address in await asyncio.to_thread(self._in_new_folders, known):
                self.check(address)

    async def scan(self) -> None:
        started, stamp = time.monotonic(), stamp_of(self._folder)
        if self.were_scanned and stamp == self._folder_stamp and len(self.stamps) <= _FEW_FILES:
            found, self.problems = self._stamp_all()  # sooner than a thread would begin
        else:
            found, self.problems = await asyncio.to_thread(self._stamp_all)
        for address in {*self.stamps, *found} if found != self.stamps else ():
            if address not in self.stamps:
                self._note(address, found[address])
            elif found.get(address) != self.stamps[address]:
                self.check(address)  # the daemon may have written to it during the scan
        self._folder_stamp, self._next_scan = stamp, started + (time.monotonic() - started) / _SCAN_SHARE

    async def read(self, address: Address) -> tuple[Snapshot, str]:
        """With what is wrong with the file, if anything."""
        if (snapshot := self._current_snapshot(address)) is not None:
            return snapshot, ""
        return await asyncio.to_thread(_read, self.path(address), self.stamps.get(address, NO_FILE))

    def _current_snapshot(self, address: Address) -> Snapshot | None:
        snapshot = self.snapshots.get(address)
        return snapshot if snapshot and snapshot.stamp == self.stamps.get(address, NO_FILE) else None

    def _note(self, address: Address, stamp: Stamp) -> None:
        if stamp != self.stamps.get(address, NO_FILE):
            self.stamps[address] = stamp
            self.changed.add(address)
            if stamp == NO_FILE:
                del self.stamps[address]

    def _stamp_all(self) -> tuple[dict[Address, Stamp], list[str]]:
        errors: list[OSError] = []
        found = {}
        for address in stored_addresses(self._folder, errors.append, listdir=self._listdir):
            try:
                found[address] = _stamp(os.stat(path := self.path(address)))
            except OSError as error:
                errors += [] if is_absent(error, path) else [error]
        return found, [cannot_read(error.filename, error) for error in errors]

    def _listdir(self, path: str) -> list[str]:
        """A stat takes a third of the time. The clock is too coarse to trust it just after a change."""
        changed, (listed_at, names) = os.stat(path).st_ctime_ns, self._listings.get(path, (0, []))
        if changed != listed_at:
            is_settled = time.time_ns() - changed > _SETTLED_NANOSECONDS
            self._listings[path] = changed if is_settled else 0, (names := os.listdir(path))
        return names

    def _in_new_folders(self, known: set[str]) -> list[Address]:
        try:
            names = set(os.listdir(self._folder)) - known
        except OSError:
            return []
        return [
            address._replace(name=name)
            for name in names
            if name.isprintable() and name[0] != "."
            for address in stored_addresses(f"{self._folder}/{name}")
            if not address.name
        ]


def stamp_of(path: str | os.PathLike[str]) -> Stamp:
    try:
        return _stamp(os.stat(path))
    except OSError:
        return NO_FILE


def is_absent(error: OSError, file: str) -> bool:
    """A link that leads nowhere may lead to a disk that is not mounted."""
    dangling = (os.path.islink(path) and not os.path.exists(path) for path in (file, os.path.dirname(file)))
    return isinstance(error, FileNotFoundError) and not any(dangling)


def cannot_read(path: object, error: OSError) -> str:
    return f"Cannot read {path} ({error.strerror})."


def _stamp(info: os.stat_result) -> Stamp:
    return Stamp(info.st_ino, info.st_ctime_ns, info.st_mtime_ns, info.st_size)


def _read(path: str, stamp: Stamp) -> tuple[Snapshot, str]:
    """`stamp` is from before the reading, so a change meanwhile shows later."""
    try:
        data = read_bytes(path) if stamp != NO_FILE else b""
        return Snapshot(parse_file(data).messages if data else [], (stamp,)), ""
    except OSError as error:
        return Snapshot([], (stamp,)), "" if is_absent(error, path) else cannot_read(path, error)
    except Damaged as fault:
        return Snapshot(salvage(data, fault), (stamp,)), f"{path} is damaged or still being copied."
