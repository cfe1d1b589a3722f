"""The one follower of the conversations' files, and what can be asked of them without keywords."""

import asyncio
import itertools
import math
import time
import weakref
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from repomaster.daemon.memory.audience import Audience, Session
from repomaster.daemon.memory.cache import Cache, restarting
from repomaster.daemon.memory.files import NO_FILE, Files
from repomaster.daemon.memory.tables import Listing, Numbered, Tables
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.protocol.requests import Search
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.timeline import in_period, timestamp

_READING = "Reading conversations"
_QUIET_SECONDS = 0.1  # for which background work makes way
_SEARCHED_AT_ONCE = 250  # conversations


class ListedConversation(NamedTuple):
    listing: Listing
    sessions: list[Session]
    latest: float  # the time of its latest message, or 0


class Catalog:
    """Every query first catches up with the files that have changed. None waits for the keyword index."""

    def __init__(self, paths: Paths) -> None:
        self.cache = Cache(paths)
        self.files = Files(paths.conversations)
        self._tables: Tables | None = None  # those that `files.changed` is about
        self._locks: weakref.WeakValueDictionary[Address, asyncio.Lock] = weakref.WeakValueDictionary()
        self._quiet_at = 0.0

    @restarting
    async def conversations(self, reporter: Reporter) -> tuple[list[ListedConversation], list[str]]:
        """Every user's, and what could not be read."""
        await self.files.scan()
        if not self.files.stamps:
            return [], self.files.problems
        tables = await self.open()
        for address in [each.address for each in list(tables.listings.values()) if each.problem]:
            await self.follow(tables, address, again=True)  # the cause may have gone without a change
        await self.follow_all(tables, reporter)
        listed = await self.cache.run(tables, _listed, tables)
        return listed, [*self.files.problems, *(each.problem for each, _, _ in listed if each.problem)]

    @restarting
    async def search(self, request: Search, reporter: Reporter) -> tuple[list[dict[str, Any]], list[str]]:
        """The messages that hold the text, oldest first, and what could not be read."""
        phrase, limit = Phrase(request.text, clipped=False), request.limit
        listed, problems = await self.conversations(reporter)
        wanted = [
            (each, latest or -math.inf)
            for each, _, latest in listed
            if each.address.user_id == request.user_id
            and request.mode in (None, each.address.mode)
            and request.name in (None, each.address.name)
        ]
        if limit:  # the newest first, so that most of the others need not be read
            wanted.sort(key=lambda pair: -pair[1])
        if not wanted:
            return [], problems
        tables, found = await self.open(), list[dict[str, Any]]()
        for start in range(0, len(wanted), _SEARCHED_AT_ONCE):
            if 0 < limit <= len(found) and wanted[start][1] < _order(found[0])[0]:
                break
            self.make_way()
            some = [each for each, _ in wanted[start : start + _SEARCHED_AT_ONCE]]
            found += [
                {**message, "conversation": address.name, "mode": address.mode, "number": number + 1}
                for address, number, message in await self.cache.run(tables, tables.find, phrase, some)
                if in_period(message, request.since, request.until)
            ]
            if limit:
                found = sorted(found, key=_order)[-limit:]
        return sorted(found, key=_order), problems

    @restarting
    async def sessions(
        self, user_id: str, reporter: Reporter | None = None, *, quick: bool = False
    ) -> list[Session]:
        """The latest first. An undated one is as old as its file. `quick` looks as a question does."""
        await (self.files.refresh() if quick else self.files.scan())
        tables = await self._current(reporter)
        every = await self.cache.run(tables, lambda: list(tables.sessions.values()))
        own = [each for each in every if each.address.user_id == user_id]
        return sorted(
            own, key=lambda each: (each.moment or self.modified(each.address), each.stop), reverse=True
        )

    async def session(self, id: str) -> Session | None:
        return max(await self.sessions_with([id]), key=lambda each: each.moment, default=None)

    async def sessions_with(self, ids: Iterable[str]) -> list[Session]:
        """Those with these ids, whichever user id they have."""
        return await self._sessions_with(wanted) if (wanted := set(ids)) else []

    @restarting
    async def _sessions_with(self, ids: set[str]) -> list[Session]:
        tables = await self.refreshed()
        found = await self.cache.run(tables, lambda: [each for id in ids for each in tables.with_id(id)])
        return await self._sessions_with(ids) if await self._follow_changed(tables, found) else found

    @restarting
    async def sessions_holding(self, ids: Iterable[str]) -> dict[str, list[Session]]:
        """Ids that no session holds are left out."""
        return await self._holders(await self.refreshed(), list(ids))

    @restarting
    async def hidden(self, ids: Collection[str], audience: Audience) -> set[str]:
        """Those of the messages that are gone, or that the audience may not see."""

        def unseen(holders: dict[str, list[Session]]) -> set[str]:
            return {id for id in ids if not any(map(audience.may_see, holders.get(id, ())))}

        # Usually all are seen, and then no other conversation needs to be caught up with.
        if ids and unseen(await self._holders(await self.open(), ids)):
            return unseen(await self.sessions_holding(ids))
        return set()

    @restarting
    async def messages(self, session: Session, last: int = 2**31, first: int = 0) -> Numbered:
        """Its last and its first so many messages in order, each with its number in the conversation, from 0."""
        tables = await self.open()
        await self.follow(tables, session.address)
        if not (current := tables.in_conversation.get(session.address, {}).get(session.id)):
            return []
        found = (await self.cache.run(tables, tables.in_sessions, [current], current.stop - 1, -last))[::-1]
        if (before := min(first, current.messages - len(found))) > 0:
            found[:0] = await self.cache.run(tables, tables.in_sessions, [current], 0, before)
        return found

    async def open(self) -> Tables:
        """The tables as they are, which may be behind the files."""
        tables = await self.cache.open()
        if not self.files.were_scanned:
            await self.files.scan()
        if tables is not self._tables:
            self._tables = tables
            known = {*self.files.stamps, *list(tables.listings)}
            self.files.changed = {address for address in known if self._is_behind(tables, address)}
        return tables

    async def refreshed(self, reporter: Reporter | None = None) -> Tables:
        """The tables, once they have the changes that a quick look at the files shows."""
        await (self.files.scan() if self.files.scan_is_due else self.files.refresh())
        return await self._current(reporter)

    def make_way(self) -> None:
        """Somebody waits for the cache's thread, or is about to."""
        self._quiet_at = time.monotonic() + _QUIET_SECONDS

    async def pace(self, yielding: bool) -> None:
        """Between two steps. Work in the background yields to that for which somebody waits."""
        if not yielding:
            self.make_way()
        elif (seconds := self._quiet_at - time.monotonic()) > 0:
            await asyncio.sleep(seconds)

    def modified(self, address: Address) -> float:
        return self.files.stamps.get(address, NO_FILE).modified / 1e9

    def is_outdated(self, tables: Tables, address: Address) -> bool:
        """Whether the tables may hold something that the conversation no longer has."""
        listing = tables.listings.get(address)
        return listing is not None and listing.stamp not in self.files.grown_from(address)

    def is_following(self, address: Address) -> bool:
        return address in self._locks

    async def follow_all(self, tables: Tables, reporter: Reporter, *, yielding: bool = False) -> None:
        order = sorted(self.files.changed, key=self.modified)
        for done, address in enumerate(order):
            if done:
                reporter.progress(_READING, done, len(order))
            await self.follow(
                tables, address, reporter if len(order) == 1 else None, commit=False, yielding=yielding
            )
        if order:
            await self.cache.run(tables, tables.db.commit)

    async def follow(
        self,
        tables: Tables,
        address: Address,
        reporter: Reporter | None = None,
        *,
        again: bool = False,
        commit: bool = True,
        yielding: bool = False,
    ) -> None:
        await self.pace(yielding)
        async with self._locks.setdefault(address, asyncio.Lock()):
            self.files.check(address)
            if again or self._is_behind(tables, address):
                snapshot, problem = await self.files.read(address)
                steps = tables.follow(address, snapshot, problem)
                while (done := await self.cache.run(tables, next, steps, -1, commit=commit)) >= 0:
                    (reporter or Silent()).progress(_READING, done, len(snapshot))
                    await self.pace(yielding)
                if snapshot.stamp == NO_FILE:
                    await self.cache.run(tables, tables.drop_if_gone, address)
            if tables is self._tables and not self._is_behind(tables, address):
                self.files.changed.discard(address)

    async def rename(self, tables: Tables, old: Address, new: Address) -> None:
        async with self._locks.setdefault(old, asyncio.Lock()), self._locks.setdefault(new, asyncio.Lock()):
            await self.cache.run(tables, tables.rename, old, new)
        for address in (new, old):
            await self.follow(tables, address)

    async def _current(self, reporter: Reporter | None = None) -> Tables:
        self.make_way()
        tables = await self.open()
        await self.follow_all(tables, reporter or Silent())
        return tables

    async def _holders(self, tables: Tables, ids: Collection[str]) -> dict[str, list[Session]]:
        while True:
            found = await self.cache.run(tables, tables.places, ids)
            holders = {
                id: list({each.key: each for each, _ in places}.values()) for id, places in found.items()
            }
            if not await self._follow_changed(tables, itertools.chain(*holders.values())):
                return holders

    async def _follow_changed(self, tables: Tables, sessions: Iterable[Session]) -> bool:
        """Whether any had. Among many files, a quick look misses one that another program rewrote."""
        addresses = {session.address for session in sessions}
        changed = [each for each in addresses if self.files.check(each) and self._is_behind(tables, each)]
        for address in changed:
            await self.follow(tables, address)
        return bool(changed)

    def _is_behind(self, tables: Tables, address: Address) -> bool:
        listing = tables.listings.get(address)
        return (listing.stamp if listing else NO_FILE) != self.files.stamps.get(address, NO_FILE)


def _listed(tables: Tables) -> list[ListedConversation]:
    every = (
        (each, [*tables.in_conversation.get(each.address, {}).values()]) for each in tables.listings.values()
    )
    return [
        ListedConversation(each, held, max([s.moment for s in held if s.moment], default=0.0))
        for each, held in every
    ]


def _order(match: Any) -> tuple[float, str, str, int]:
    return timestamp(match) or -math.inf, match["conversation"], match["mode"], match["number"]
