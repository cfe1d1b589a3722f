"""Keeps the archive's passages in step with the conversations' files."""

import asyncio
import contextlib
import functools
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from repomaster.daemon.memory.cache import Cache, Replaced
from repomaster.daemon.memory.files import (
    Snapshot,
    Stamp,
    all_stamps,
    path_of,
    stamp_of,
    stamps_in_new_folders,
)
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.store.reading import read_messages

if TYPE_CHECKING:
    from repomaster.daemon.memory.archive import Archive

T = TypeVar("T")

_FEW_FILES = 100  # so many can be checked at every question, in a millisecond or two
_SCAN_SHARE = 0.01  # of the time, at most, goes to checking more than that
# What a question waits for, in bytes to index. The first is about half a second; a long backlog gets it once.
_AWAITED_BYTES, _AWAITED_AGAIN_BYTES = 1_000_000, 50_000
_BYTES_A_FILE = 2000  # what opening one costs, in the same measure
_QUESTION_SECONDS = 0.1  # for which background work makes way
_BULK_PAUSE_SECONDS = 2  # longer than the pause between two batches of one sync
_INDEXING = "Indexing keywords"


class Indexer:
    def __init__(self, paths: Paths) -> None:
        self.cache = Cache(paths)
        self.files: dict[Address, Stamp] = {}
        self.pending: set[Address] = set()  # the archive may be behind these
        self._folder = paths.conversations
        self._archive: Archive | None = None  # the one that `pending` is about
        self._snapshots: weakref.WeakValueDictionary[Address, Snapshot] = weakref.WeakValueDictionary()
        self._locks: weakref.WeakValueDictionary[Address, asyncio.Lock] = weakref.WeakValueDictionary()
        self._folder_stamp: Stamp | None = None
        self._next_scan = 0.0  # 0 until the first one
        self._resume_at = 0.0
        self._erasures = 0
        self._has_waited = False
        self._bulk_runs, self._bulk_until = 0, 0.0

    @property
    def scan_is_due(self) -> bool:
        return len(self.files) > _FEW_FILES and time.monotonic() >= self._next_scan

    @property
    def _is_in_bulk(self) -> bool:
        return self._bulk_runs > 0 or time.monotonic() < self._bulk_until

    def saw(self, address: Address, snapshot: Snapshot) -> None:
        """The daemon has read or written a conversation. Its file need not be read again for the index."""
        self._snapshots[address] = snapshot
        if snapshot.stamp:
            self._note(address, snapshot.stamp)

    async def glance(self) -> None:
        """Before a question: see what other programs have written, as far as that is quick."""
        self._resume_at = time.monotonic() + _QUESTION_SECONDS
        if not self._next_scan or len(self.files) <= _FEW_FILES:
            await self.scan()
        elif (stamp := stamp_of(self._folder)) != self._folder_stamp:
            self._folder_stamp, names = stamp, {address.name for address in self.files}
            for address, found in (
                await asyncio.to_thread(stamps_in_new_folders, self._folder, names)
            ).items():
                self._note(address, found)

    async def scan(self) -> None:
        started, stamp, known = time.monotonic(), stamp_of(self._folder), list(self.files)
        if self._next_scan and stamp == self._folder_stamp and len(known) <= _FEW_FILES:
            found = all_stamps(self._folder)  # sooner than a thread would begin
        else:
            found = await asyncio.to_thread(all_stamps, self._folder)
        for address in {*known, *found}:
            if address not in self.files and address in found:
                self._note(address, found[address])
            elif found.get(address) != self.files.get(address):
                self.check(address)  # the daemon may have written to it during the scan
        self._folder_stamp, self._next_scan = stamp, started + (time.monotonic() - started) / _SCAN_SHARE

    def check(self, address: Address) -> None:
        self._note(address, stamp_of(path_of(self._folder, address)))

    async def attempt(self, work: Callable[["Archive"], Awaitable[T]]) -> T:
        """`work` starts over if the archive is replaced under it."""
        while True:
            archive = await self.cache.open()
            if archive is not self._archive:
                if not self._next_scan:
                    await self.scan()
                self._archive, self._has_waited = archive, False
                self.pending = set(filter(self._is_behind, {*self.files, *archive.directory.rows}))
            with contextlib.suppress(Replaced):
                return await work(archive)

    def is_outdated(self, archive: "Archive", address: Address) -> bool:
        """Whether the archive may hold something that the conversation no longer has."""
        row = archive.directory.rows.get(address)
        return row is not None and address in self.pending and row.stamp not in self._stamps(address)

    def has_only_grown(self, address: Address, since: Stamp | None) -> bool:
        self.check(address)
        return since in self._stamps(address)

    async def follow_some(self, archive: "Archive", own: Address | None, needed: int) -> None:
        """What a question can wait for: its conversation's first `needed` messages, then the newest others."""
        room = _AWAITED_AGAIN_BYTES if self._has_waited or self._is_in_bulk else _AWAITED_BYTES
        order = sorted(self.pending - {own}, key=self._modified, reverse=True)
        if own in self.pending and needed:
            row = archive.directory.rows.get(own)
            if not row or row.indexed < needed or self.is_outdated(archive, own):
                order.insert(0, own)
        self._has_waited = False
        for address in order[: room // _BYTES_A_FILE + 1]:
            if (cost := self._cost(archive, address)) <= room:
                room -= cost
                await self.follow(archive, address)
            else:
                self._has_waited = True

    async def follow_all(self, archive: "Archive", reporter: Reporter, *, yielding: bool = False) -> None:
        """The oldest first, so that higher ids are later passages."""
        order = sorted(self.pending, key=self._modified)
        for done, address in enumerate(order):
            if done:
                reporter.progress(_INDEXING, done, len(order))
            await self.follow(archive, address, reporter if len(order) == 1 else None, yielding=yielding)
        if order:
            await self.cache.run(archive, archive.index.columns.sort)

    async def follow_bulk(self, archive: "Archive", reporter: Reporter) -> None:
        """A sync or an import. Questions meanwhile do not wait for what it brings."""
        self._bulk_runs += 1
        try:
            await self.follow_all(archive, reporter)
        finally:
            self._bulk_runs, self._bulk_until = self._bulk_runs - 1, time.monotonic() + _BULK_PAUSE_SECONDS

    async def follow_erasure(self, archive: "Archive", changed: Iterable[Address]) -> None:
        """Whatever is being indexed may have been read before the erasure, so that starts over."""
        self._erasures += 1
        for address in list(changed):
            if address in archive.directory.rows or address in self._locks:
                await self.follow(archive, address)

    async def follow(
        self,
        archive: "Archive",
        address: Address,
        reporter: Reporter | None = None,
        *,
        yielding: bool = False,
    ) -> None:
        lock = self._locks.setdefault(address, asyncio.Lock())
        finished = False
        while not finished:
            async with lock:
                finished = await self._follow(archive, address, reporter or Silent(), yielding)

    async def _follow(self, archive: "Archive", address: Address, reporter: Reporter, yielding: bool) -> bool:
        """False when an erasure has cut it short."""
        erasures = self._erasures
        self.check(address)
        if self._is_behind(address):
            if (snapshot := self._snapshot(address)) is None:
                snapshot = await asyncio.to_thread(self._read, address)
            step = functools.partial(next, archive.follow(address, snapshot), -1)
            done = 0
            while done >= 0:
                if yielding and (pause := self._resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                if erasures != self._erasures:
                    return False
                if (done := await self.cache.run(archive, step)) > 0:
                    reporter.progress(_INDEXING, done, len(snapshot))
        if not self._is_behind(address):
            self.pending.discard(address)
        return True

    def _read(self, address: Address) -> Snapshot:
        path = path_of(self._folder, address)
        if not (stamp := stamp_of(path)):
            return Snapshot()
        try:
            return Snapshot(read_messages(path), (stamp,))
        except OSError:  # a change of its permissions will change its stamp
            return Snapshot([], (stamp,))

    def _note(self, address: Address, stamp: Stamp | None) -> None:
        if stamp == self.files.get(address):
            return
        if stamp:
            self.files[address] = stamp
        else:
            del self.files[address]
        self.pending.add(address)

    def _is_behind(self, address: Address) -> bool:
        if not (row := self._archive and self._archive.directory.rows.get(address)):
            return address in self.files
        return not row.stamp or row.stamp != self.files.get(address) or not row.is_complete

    def _snapshot(self, address: Address) -> Snapshot | None:
        snapshot = self._snapshots.get(address)
        return snapshot if snapshot and snapshot.stamp and snapshot.stamp == self.files.get(address) else None

    def _stamps(self, address: Address) -> tuple[Stamp, ...]:
        """The file's, and those since which it is known only to have grown."""
        if snapshot := self._snapshot(address):
            return snapshot.stamps
        return (self.files[address],) if address in self.files else ()

    def _modified(self, address: Address) -> int:
        return self.files[address].modified if address in self.files else 0

    def _cost(self, archive: "Archive", address: Address) -> int:
        row, size = archive.directory.rows.get(address), self.files.get(address, Stamp(0, 0, 0, 0)).size
        if row and row.stamp and row.is_complete and row.stamp in self._stamps(address):
            return size - row.stamp.size + _BYTES_A_FILE
        return max(size, row.stamp.size if row and row.stamp else 0) + _BYTES_A_FILE
