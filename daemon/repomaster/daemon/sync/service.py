"""Joining and leaving, and the rounds in which this machine and the place are brought into step."""

import asyncio
import contextlib
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from repomaster.daemon.background import BackgroundTasks
from repomaster.daemon.history.erasing import Eraser
from repomaster.daemon.journal import Journals
from repomaster.daemon.sync import ledger as kinds
from repomaster.daemon.sync.carriers import Listed
from repomaster.daemon.sync.ledger import Ledger, Membership, membership_file, read_membership
from repomaster.daemon.sync.place import Listing, SyncPlace
from repomaster.daemon.sync.receiving import Receiver
from repomaster.daemon.sync.sealing import Key, SegmentName, Unreadable, new_key
from repomaster.daemon.sync.segment import Segment
from repomaster.daemon.sync.sending import Sender
from repomaster.daemon.sync.status import describe_machines, is_uploaded, other_machines
from repomaster.shared.disk import reported_wait
from repomaster.shared.errors import RepoMasterError, UsageError, did_you_mean
from repomaster.shared.identity import folder_user_id
from repomaster.shared.marks import RETIRED
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Reporter, Silent

_KEPT_VARIABLES = ("PATH", "RCLONE_CONFIG")  # the others can hold passwords, and stay in memory
_RETRY_SECONDS = 60.0

_log = logging.getLogger(__name__)


class Sync:
    def __init__(self, eraser: Eraser, journals: Journals) -> None:
        self._eraser, self._journals, self._paths = eraser, journals, eraser.paths
        self._lock = asyncio.Lock()
        self._own_files_lock = asyncio.Lock()  # all that `forget` takes, so never held for the place
        self._ledger: Ledger | None = None
        self._ledger_file: tuple[int, int] | None = None
        self._background = BackgroundTasks()
        self._next_listing = 0.0
        self._unreadable: dict[SegmentName, tuple[Listed, str]] = {}
        self._problems: list[str] = []  # of the latest round
        self.env: Mapping[str, str] = {}  # the latest client's, for rclone

    def key(self) -> str:
        return self._membership().key

    async def init(self, place: str, reporter: Reporter) -> dict[str, Any]:
        """A machine that has joined keeps its key, so that a lost place can be filled again."""
        joined, new = read_membership(self._paths), SyncPlace(place, self.env)
        if joined and await self._has_files(joined):
            raise RepoMasterError(
                f"This machine already shares its history through {joined.place}. "
                "To change places, move the files and run `repomaster sync join PLACE` on each machine."
            )
        await new.create()
        if await new.every_segment():
            raise RepoMasterError(f"{place} holds a shared history already; `repomaster sync join` joins it.")
        return await self._become_member(place, Key(joined.key if joined else new_key()), reporter)

    async def join(self, place: str, text: str, reporter: Reporter) -> dict[str, Any]:
        key, joined = Key(text), read_membership(self._paths)
        names = await SyncPlace(place, self.env).every_segment()
        if not names:
            raise RepoMasterError(
                f"{place} holds no shared history yet; wait for its files, or run `repomaster sync init`."
            )
        if all(name.history != key.history for name in names):
            raise RepoMasterError(f"That is not the key of the history in {place}. Nothing was written.")
        if joined and Key(joined.key).history != key.history:
            raise RepoMasterError(
                f"This machine shares another history, in {joined.place}; run `repomaster sync leave` first."
            )
        return await self._become_member(place, key, reporter)

    async def now(self, reporter: Reporter) -> dict[str, Any]:
        async with self._exclusively(reporter) as ledger:
            return await self._round(ledger, reporter)

    async def leave(self, reporter: Reporter) -> None:
        """The history stays. The others send again what this machine had sent, and then delete its files."""
        async with self._exclusively(reporter) as ledger:
            try:
                await self._round(ledger, reporter)
                await asyncio.to_thread(self._eraser.marks.add, RETIRED, [ledger.machine])
                await self._send(ledger, reporter)
                place = self._place(ledger.membership)
                await self._upload(ledger, await place.segments(ledger.key), reporter)
            except RepoMasterError as error:
                reporter.notice(
                    f"Warning: the others were not told; run `repomaster sync retire` on one. {error}"
                )
            self._close_ledger()
            await asyncio.to_thread(os.unlink, membership_file(self._paths))
            await asyncio.to_thread(shutil.rmtree, os.path.dirname(membership_file(self._paths)))

    async def retire(self, wanted: str, reporter: Reporter) -> str:
        async with self._exclusively(reporter) as ledger:
            await self._round(ledger, reporter)
            listing = await (place := self._place(ledger.membership)).segments(ledger.key)
            machines = other_machines(ledger, self._eraser.marks, listing)
            found = [id for id, each in machines.items() if wanted == each.name or id.startswith(wanted)]
            if len(found) != 1 or not wanted:
                cause = "Several machines match" if found else "No other machine is"
                raise UsageError(
                    f"{cause} {wanted!r}. {did_you_mean(wanted, machines) if machines else ''}".strip()
                )
            await asyncio.to_thread(self._eraser.marks.add, RETIRED, found)
            await self._round(ledger, reporter)
            await place.delete(name for name in listing if name.machine in found and name in self._unreadable)
            return f"{machines[found[0]].name} ({found[0]})".strip()

    async def status(self) -> dict[str, Any]:
        """It changes nothing, and waits for no round."""
        if not (membership := read_membership(self._paths)):
            return {"joined": False}
        ledger, problems, listing = await self._open_ledger(), list(self._problems), Listing()
        try:
            listing = await self._place(membership).segments(ledger.key)
        except RepoMasterError as error:
            problems.insert(0, str(error))
        sender = self._sender(ledger, Silent())
        is_sent = is_uploaded(ledger, listing) and not sender.unsent_marks()
        return {
            "joined": True,
            "place": membership.place,
            "machines": describe_machines(ledger, self._eraser.marks, listing),
            "problems": [*problems, *self._unreadable_files(listing)],
            "unsent": not is_sent or bool(await sender.changed_conversations()),
        }

    async def forget(self, phrase: Phrase) -> None:
        if os.path.exists(membership_file(self._paths)):
            with reported_wait("Erasing from the carried files"):
                async with self._own_files_lock:
                    await self._sender(await self._open_ledger(), Silent()).forget(phrase)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        """The marks tell the next round which."""

    async def rename(self, old: Address, new: Address) -> None:
        """The next scan finds it."""

    async def sweep(self) -> None:
        if not self._lock.locked() and os.path.exists(membership_file(self._paths)):
            self._background.start("sync", self._in_background())

    async def close(self) -> None:
        await self._background.cancel()

    async def _has_files(self, membership: Membership) -> bool:
        try:
            return bool(await self._place(membership).segments(Key(membership.key)))
        except RepoMasterError:
            return False

    async def _become_member(self, place: str, key: Key, reporter: Reporter) -> dict[str, Any]:
        async with self._lock:
            kept = {name: self.env[name] for name in _KEPT_VARIABLES if name in self.env}
            earlier = read_membership(self._paths) or Membership("", "", {})
            membership = earlier._replace(place=place, key=key.text, env=kept)
            self._close_ledger()
            await asyncio.to_thread(lambda: Ledger(self._paths, membership).close())
            return await self._round(await self._open_ledger(), reporter, may_be_empty=True)

    async def _in_background(self) -> None:
        """A remote is listed only now and then, unless there is something to send."""
        try:
            async with self._exclusively(Silent()) as ledger:
                before = ledger.own_files()
                if time.monotonic() < self._next_listing:
                    await self._send(ledger, Silent())
                if time.monotonic() >= self._next_listing or ledger.own_files() != before:
                    await self._round(ledger, Silent())
        except (RepoMasterError, OSError) as error:
            is_remote = self._ledger and self._place(self._ledger.membership).carrier.poll_seconds
            self._next_listing = time.monotonic() + (_RETRY_SECONDS if is_remote else 0)
            _log.debug("Cannot sync: %s", error)

    @contextlib.asynccontextmanager
    async def _exclusively(self, reporter: Reporter) -> AsyncIterator[Ledger]:
        if self._lock.locked():
            reporter.progress("Waiting for the sync that is under way")
        async with self._lock:
            yield await self._open_ledger()

    async def _round(self, ledger: Ledger, reporter: Reporter, may_be_empty: bool = False) -> dict[str, Any]:
        self._problems = []
        sender, files_before = self._sender(ledger, reporter), len(ledger.facts(kinds.WRITTEN))
        # Own files are rid of what was erased even when the place is out of reach. A new machine listens first.
        try:
            if files_before:
                await self._send(ledger, reporter)
        except Unreadable:  # one of its own files, on this disk: it begins again as a new machine
            await asyncio.to_thread(self._eraser.marks.add, RETIRED, [ledger.machine])
        place = self._place(ledger.membership)
        listing = await place.segments(ledger.key, may_be_empty)
        receiver = Receiver(self._eraser, ledger, place.carrier, self._user_id, reporter, self._unreadable)
        applied = len(ledger.facts(kinds.APPLIED))
        try:
            await receiver.receive(listing)
        except (RepoMasterError, OSError) as error:
            self._problems.append(f"Not all could be merged: {error}")
            raise
        # Files under this machine's id that it never wrote come from a copy of its disk.
        own, retired = ledger.facts(kinds.WRITTEN), self._eraser.marks.in_force(RETIRED)
        has_twin = any(name.machine == ledger.machine and str(name) not in own for name in listing)
        if has_twin or ledger.machine in retired:
            result = await self._round(await self._open_ledger(anew=True), reporter, may_be_empty)
            return result | {"received": result["received"] + receiver.added}
        has_merged = len(ledger.facts(kinds.APPLIED)) != applied or receiver.added
        if not files_before or has_merged or sender.unsent_marks():
            await self._send(ledger, reporter)
        sent, merged = await self._upload(ledger, listing, reporter), ledger.facts(kinds.APPLIED)
        await place.delete(name for name in listing if name.machine in retired and str(name) in merged)
        self._next_listing = time.monotonic() + place.carrier.poll_seconds
        problems = [*dict.fromkeys(self._problems), *self._unreadable_files(listing)]
        return {"received": receiver.added, "sent": sent, "problems": problems}

    async def _send(self, ledger: Ledger, reporter: Reporter) -> None:
        async with self._own_files_lock:
            await self._sender(ledger, reporter).send()

    async def _upload(self, ledger: Ledger, listing: Listing, reporter: Reporter) -> int:
        async with self._own_files_lock:
            if not ledger.own_files():
                await asyncio.to_thread(ledger.write, Segment())  # so that the others know of this machine
        return await self._place(ledger.membership).upload(ledger, listing, reporter)

    def _unreadable_files(self, listing: Listing) -> list[str]:
        return [
            f"{name} {why}."
            for name, (listed, why) in self._unreadable.items()
            if listing.get(name) == listed
        ]

    async def _open_ledger(self, anew: bool = False) -> Ledger:
        """Again whenever the file was replaced, as by a data folder that was copied over this one."""
        try:
            info = os.stat(membership_file(self._paths))
        except FileNotFoundError:
            info = None
        if anew or not self._ledger or not info or (info.st_ino, info.st_ctime_ns) != self._ledger_file:
            membership = self._membership()
            self._close_ledger()
            self._ledger = Ledger(self._paths, membership, anew=anew)
            self._ledger_file = (info := os.stat(membership_file(self._paths))).st_ino, info.st_ctime_ns
        return self._ledger

    def _close_ledger(self) -> None:
        if self._ledger:
            self._ledger.close()
        self._ledger, self._next_listing = None, 0.0

    def _membership(self) -> Membership:
        if not (membership := read_membership(self._paths)):
            raise RepoMasterError(
                "This machine shares no history; start with `repomaster sync init` or `sync join`."
            )
        return membership

    @property
    def _user_id(self) -> str:
        return folder_user_id(self._paths)

    def _place(self, membership: Membership) -> SyncPlace:
        return SyncPlace(membership.place, {**membership.env, **self.env})

    def _sender(self, ledger: Ledger, reporter: Reporter) -> Sender:
        return Sender(self._eraser, self._journals, ledger, self._user_id, reporter, self._problems)
