"""Joining and leaving, and the rounds in which this machine and the place are brought into step."""

import asyncio
import contextlib
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from repomaster.daemon.history.erasing import Eraser
from repomaster.daemon.journal import Journals
from repomaster.daemon.sync import ledger as kinds
from repomaster.daemon.sync.carriers import Carrier, Listed, Unreachable, carrier_for
from repomaster.daemon.sync.ledger import Ledger, Machine, Membership, membership_file, read_membership
from repomaster.daemon.sync.receiving import Receiver
from repomaster.daemon.sync.sealing import Key, SegmentName, Unreadable, new_key, parse_name
from repomaster.daemon.sync.segment import Segment
from repomaster.daemon.sync.sending import Sender
from repomaster.shared.errors import RepoMasterError, UsageError, did_you_mean
from repomaster.shared.identity import folder_user_id
from repomaster.shared.marks import ERASURES, RETIRED
from repomaster.shared.report import Reporter, Silent

Listing = dict[SegmentName, Listed]

_KEPT_VARIABLES = ("PATH", "RCLONE_CONFIG")  # the others can hold passwords, and stay in memory
_RETRY_SECONDS = 60.0

_log = logging.getLogger(__name__)


class Sync:
    def __init__(self, eraser: Eraser, journals: Journals) -> None:
        self._eraser, self._journals, self._paths = eraser, journals, eraser.paths
        self._lock = asyncio.Lock()
        self._ledger: Ledger | None = None
        self._ledger_file: tuple[int, int] | None = None
        self._background: asyncio.Task[None] | None = None
        self._next_listing = 0.0
        self._unreadable: dict[SegmentName, tuple[Listed, str]] = {}
        self._problems: list[str] = []  # of the latest round
        self.env: Mapping[str, str] = {}  # the latest client's, for rclone

    def key(self) -> str:
        return self._membership().key

    async def init(self, place: str, reporter: Reporter) -> dict[str, Any]:
        """A machine that has joined keeps its key, so that a lost place can be filled again."""
        joined = read_membership(self._paths)
        carrier, key = carrier_for(place, self.env), Key(joined.key if joined else new_key())
        with _reaching(place):
            await asyncio.to_thread(carrier.create)
            if any(map(parse_name, await asyncio.to_thread(carrier.list))):
                raise RepoMasterError(
                    f"{place} holds a shared history already; `repomaster sync join` joins it."
                )
        return await self._enter(place, key, reporter)

    async def join(self, place: str, text: str, reporter: Reporter) -> dict[str, Any]:
        key, joined = Key(text), read_membership(self._paths)
        with _reaching(place):
            names = list(
                filter(None, map(parse_name, await asyncio.to_thread(carrier_for(place, self.env).list)))
            )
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
        return await self._enter(place, key, reporter)

    async def now(self, reporter: Reporter) -> dict[str, Any]:
        async with self._turn(reporter) as ledger:
            return await self._round(ledger, reporter)

    async def leave(self, reporter: Reporter) -> None:
        """The history stays. The others send again what this machine had sent, and then delete its files."""
        async with self._turn(reporter) as ledger:
            try:
                await self._round(ledger, reporter)
                await asyncio.to_thread(self._eraser.marks.add, RETIRED, [ledger.machine])
                await self._sender(ledger, reporter).send()
                await self._upload(ledger, await self._list(ledger), reporter)
            except RepoMasterError as error:
                reporter.notice(
                    f"Warning: the others were not told; run `repomaster sync retire` on one. {error}"
                )
            self._close_ledger()
            await asyncio.to_thread(os.unlink, membership_file(self._paths))
            await asyncio.to_thread(shutil.rmtree, os.path.dirname(membership_file(self._paths)))

    async def retire(self, wanted: str, reporter: Reporter) -> str:
        async with self._turn(reporter) as ledger:
            await self._round(ledger, reporter)
            machines = self._machines(ledger, listing := await self._list(ledger))
            found = [id for id, each in machines.items() if wanted == each.name or id.startswith(wanted)]
            if len(found) != 1 or not wanted:
                cause = "Several machines match" if found else "No other machine is"
                raise UsageError(
                    f"{cause} {wanted!r}. {did_you_mean(wanted, machines) if machines else ''}".strip()
                )
            await asyncio.to_thread(self._eraser.marks.add, RETIRED, found)
            await self._round(ledger, reporter)
            await self._delete(
                ledger, [name for name in listing if name.machine in found and name in self._unreadable]
            )
            return f"{machines[found[0]].name} ({found[0]})".strip()

    async def status(self) -> dict[str, Any]:
        """It changes nothing, and waits for no round."""
        if not (membership := read_membership(self._paths)):
            return {"joined": False}
        ledger, problems, listing = await self._open(), list(self._problems), Listing()
        try:
            listing = await self._list(ledger)
        except RepoMasterError as error:
            problems.insert(0, str(error))
        problems += (
            f"{name} {why}."
            for name, (listed, why) in self._unreadable.items()
            if listing.get(name) == listed
        )
        sender, applied = self._sender(ledger, Silent()), ledger.facts(kinds.APPLIED)
        erasures = {mark.id for mark in self._eraser.marks.all() if mark.kind in ERASURES}
        own = [str(name) for name in ledger.own_files()]
        is_uploaded = set(own) <= set(map(str, listing))
        done = list(ledger.facts(kinds.SENT_MARKS)) if is_uploaded else []
        machines = {
            ledger.machine: Machine(os.uname().nodename, 2**62, own, done),
            **self._machines(ledger, listing),
        }
        rows = []
        for id, machine in machines.items():
            present = [name for name in listing if name.machine == id]
            replaced = any(
                name.number < machine.number and str(name) not in machine.files for name in present
            )
            waiting = {*machine.files, *map(str, present)} - applied.keys() if id != ledger.machine else ()
            has_erased = not erasures or (erasures <= set(machine.erasures) and not replaced)
            rows.append(
                {
                    "id": id,
                    "name": machine.name,
                    "this": id == ledger.machine,
                    "erased": has_erased,
                    "waiting": len(waiting),
                }
            )
        unsent = not is_uploaded or bool(sender.unsent_marks() or await sender.changed_conversations())
        return {
            "joined": True,
            "place": membership.place,
            "unsent": unsent,
            "machines": rows,
            "problems": problems,
        }

    async def sweep(self) -> None:
        if not self._lock.locked() and os.path.exists(membership_file(self._paths)):
            self._background = asyncio.create_task(self._in_background())

    async def close(self) -> None:
        if self._background:
            self._background.cancel()
            await asyncio.wait([self._background])

    async def _enter(self, place: str, key: Key, reporter: Reporter) -> dict[str, Any]:
        async with self._lock:
            kept = {name: self.env[name] for name in _KEPT_VARIABLES if name in self.env}
            membership = Membership(
                place, key.text, kept, *(read_membership(self._paths) or Membership("", "", {}))[3:]
            )
            self._close_ledger()
            await asyncio.to_thread(lambda: Ledger(self._paths, membership).close())
            return await self._round(await self._open(), reporter, may_be_empty=True)

    async def _in_background(self) -> None:
        """A remote is listed only now and then, unless there is something to send."""
        try:
            async with self._turn(Silent()) as ledger:
                before = ledger.own_files()
                if time.monotonic() < self._next_listing:
                    await self._sender(ledger, Silent()).send()
                if time.monotonic() >= self._next_listing or ledger.own_files() != before:
                    await self._round(ledger, Silent())
        except (RepoMasterError, OSError) as error:
            self._next_listing = time.monotonic() + _RETRY_SECONDS * bool(
                self._ledger and self._carrier(self._ledger).poll_seconds
            )
            _log.debug("Cannot sync: %s", error)

    @contextlib.asynccontextmanager
    async def _turn(self, reporter: Reporter) -> AsyncIterator[Ledger]:
        if self._lock.locked():
            reporter.progress("Waiting for the sync that is under way")
        async with self._lock:
            yield await self._open()

    async def _round(self, ledger: Ledger, reporter: Reporter, may_be_empty: bool = False) -> dict[str, Any]:
        self._problems = []
        sender, files_before = self._sender(ledger, reporter), len(ledger.facts(kinds.WRITTEN))
        # Own files are rid of what was erased even when the place is out of reach. A new machine listens first.
        try:
            if files_before:
                await sender.send()
        except Unreadable:  # one of its own files, on this disk: it begins again as a new machine
            await asyncio.to_thread(self._eraser.marks.add, RETIRED, [ledger.machine])
        listing = await self._list(ledger, may_be_empty)
        receiver = Receiver(
            self._eraser, ledger, self._carrier(ledger), self._user_id, reporter, self._unreadable
        )
        applied = len(ledger.facts(kinds.APPLIED))
        try:
            await receiver.receive(listing)
        except (RepoMasterError, OSError) as error:
            self._problems.append(f"Not all could be merged: {error}")
            raise
        has_twin = any(
            n.machine == ledger.machine and str(n) not in ledger.facts(kinds.WRITTEN) for n in listing
        )
        if has_twin or ledger.machine in self._eraser.marks.in_force(RETIRED):
            result = await self._round(await self._open(anew=True), reporter, may_be_empty)
            return result | {"received": result["received"] + receiver.added}
        if (
            not files_before
            or len(ledger.facts(kinds.APPLIED)) != applied
            or receiver.added
            or sender.unsent_marks()
        ):
            await sender.send()
        if not ledger.own_files():
            await asyncio.to_thread(ledger.write, Segment())  # so that the others know of this machine
        sent = await self._upload(ledger, listing, reporter)
        retired = self._eraser.marks.in_force(RETIRED)
        await self._delete(
            ledger, [n for n in listing if n.machine in retired and str(n) in ledger.facts(kinds.APPLIED)]
        )
        self._next_listing = time.monotonic() + self._carrier(ledger).poll_seconds
        unreadable = (f"{name} {why}." for name, (_, why) in self._unreadable.items() if name in listing)
        return {
            "received": receiver.added,
            "sent": sent,
            "problems": [*dict.fromkeys(self._problems), *unreadable],
        }

    async def _upload(self, ledger: Ledger, listing: Listing, reporter: Reporter) -> int:
        """Makes this machine's files in the place match its own. Returns how many it wrote."""
        carrier, own, seen = self._carrier(ledger), ledger.own_files(), ledger.facts(kinds.WRITTEN)
        doubtful = [name for name in own if name not in listing or seen.get(str(name)) != list(listing[name])]

        def put(name: SegmentName) -> bool:
            with contextlib.suppress(FileNotFoundError):
                if name in listing and carrier.get(str(name)) == ledger.sealed(name):
                    return False
            carrier.put(str(name), ledger.sealed(name))
            return True

        written = 0
        with _reaching(ledger.membership.place):
            for done, name in enumerate(doubtful):
                reporter.progress("Writing", done, len(doubtful))
                written += await asyncio.to_thread(put, name)
        await self._delete(
            ledger, [name for name in listing if name.machine == ledger.machine and name not in own]
        )
        if doubtful:
            now = await self._list(ledger)
            whole = {
                str(name): list(now[name]) for name in doubtful if name in now and now[name].size == own[name]
            }
            await asyncio.to_thread(ledger.note, kinds.WRITTEN, whole)
        return written

    async def _delete(self, ledger: Ledger, names: list[SegmentName]) -> None:
        for name in names:
            with _reaching(ledger.membership.place), contextlib.suppress(FileNotFoundError):
                await asyncio.to_thread(self._carrier(ledger).delete, str(name))

    async def _list(self, ledger: Ledger, may_be_empty: bool = False) -> Listing:
        """Nothing is written to a place without our files, as it may be a mount point with no disk behind it."""
        place = ledger.membership.place
        with _reaching(place):
            listed = await asyncio.to_thread(self._carrier(ledger).list)
        names = ((parse_name(file), each) for file, each in listed.items())
        listing = {name: each for name, each in names if name and name.history == ledger.key.history}
        if not listing and not may_be_empty:
            raise RepoMasterError(
                f"{place} has none of this history's files. Is it mounted? If they are gone for good, "
                "`repomaster sync init` fills it again."
            )
        return listing

    async def _open(self, anew: bool = False) -> Ledger:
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

    def _machines(self, ledger: Ledger, listing: Listing) -> dict[str, Machine]:
        """The others."""
        known = {name.machine: Machine() for name in listing}
        known |= {id: Machine(*each) for id, each in ledger.facts(kinds.MACHINES).items()}
        retired = self._eraser.marks.in_force(RETIRED)
        return {id: each for id, each in known.items() if id != ledger.machine and id not in retired}

    @property
    def _user_id(self) -> str:
        return folder_user_id(self._paths)

    def _carrier(self, ledger: Ledger) -> Carrier:
        return carrier_for(ledger.membership.place, {**ledger.membership.env, **self.env})

    def _sender(self, ledger: Ledger, reporter: Reporter) -> Sender:
        return Sender(self._eraser, self._journals, ledger, self._user_id, reporter, self._problems)


@contextlib.contextmanager
def _reaching(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RepoMasterError(f"Cannot reach {place} ({error.strerror}).") from None
    except Unreachable as error:
        raise RepoMasterError(f"Cannot reach {place}: {error}") from None
