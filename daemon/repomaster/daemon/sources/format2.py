"""Upgrades the copies of format 2, each when its transcript is first read. Any step can be killed and run again.

That format's ledger lists, for each copy, digests of the entries that were taken, and a message's `entry` is the
count taken when it ended. What was taken and is no longer held was deleted. The ledger is only read.
"""

import asyncio
import contextlib
import hashlib
import itertools
import json
import os
import sqlite3
import urllib.parse
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from repomaster.daemon.conversations import Conversations
from repomaster.daemon.history.intake import Incoming, Intake
from repomaster.daemon.memory import Catalog
from repomaster.daemon.sources.registry import Transcript, state_folder
from repomaster.shared.ids import identified
from repomaster.shared.marks import ERASED, PRIVATE, Marks, session_key
from repomaster.shared.messages import Message, starts_turn
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.work import NO_REPLY, steps_of

Entries = Mapping[str, Sequence[Sequence[str]]]  # by message: the role, time and text of each

_DIGEST_BYTES = 8
_REVISIONS_PER_ENTRY = 50  # less than a reader gives for one, so that the whole message would win


class _Copy(NamedTuple):
    address: Address
    highest_deleted: int
    taken: list[bytes]


class EarlierCopies:
    def __init__(
        self, paths: Paths, conversations: Conversations, catalog: Catalog, marks: Marks, intake: Intake
    ) -> None:
        self._conversations, self._catalog, self._marks, self._intake = conversations, catalog, marks, intake
        self._file = f"{state_folder(paths)}/ledger.sqlite"

    @property
    def exist(self) -> bool:
        return os.path.exists(self._file)

    async def upgrade(
        self, transcript: Transcript, thread: Incoming, entries: Entries, reporter: Reporter
    ) -> Address:
        """Give its old copy the thread's ids, and record what was erased. Returns where the thread belongs."""
        if not self.exist:
            return thread.address
        session = thread.messages[0]["session"]
        if not (copy := await asyncio.to_thread(self._find, transcript, thread, entries)):
            if entries:
                erased = await asyncio.to_thread(self._deleted_elsewhere, thread.messages, entries)
                await asyncio.to_thread(self._record_erased, erased, session)
            return thread.address
        if entries:
            async with self._intake.lock:
                await self._rewrite(copy, thread, entries, reporter)
        return copy.address

    async def _rewrite(self, copy: _Copy, thread: Incoming, entries: Entries, reporter: Reporter) -> None:
        session, kind = thread.messages[0]["session"], thread.messages[0]["source"]
        address, held = copy.address, await self._intake.stored(copy.address, reporter)
        if not _old(held, kind):
            if await self._catalog.session(session):
                return
            if copy.highest_deleted < len(copy.taken):
                address, held = await self._renamed(thread, entries, reporter) or (address, held)
        if any(message["session"] == session for message in held):
            return
        old = _old(held, kind)
        erased, replaced = _plan(old, thread.messages, entries, copy)
        await asyncio.to_thread(self._record_erased, erased, session)
        before, privacy = {message["session"] for message in old}, self._marks.privacy()
        # Format 2 made a public copy of each fork, also of a private session's.
        holders = (
            await self._catalog.sessions_holding(each["id"] for each in thread.messages)
            if privacy.keys
            else {}
        )
        related = {(each.address, each.id) for found in holders.values() for each in found}
        if any(privacy.covers(*each) for each in related | {(address, id) for id in (session, *before)}):
            await asyncio.to_thread(self._marks.add, PRIVATE, [session_key(session)])
        new = replace(thread, messages=[message for messages in replaced.values() for message in messages])
        (new,) = await asyncio.to_thread(self._intake.without_forgotten, [new])
        redacted = {message["id"]: message for message in new.messages}

        def edit(stored: list[Message]) -> list[Message]:
            edited: list[Message] = []
            for message in identified(stored, address):
                if message["id"] in replaced:
                    edited += (
                        redacted[each["id"]] | {"session": session} for each in replaced[message["id"]]
                    )
                else:  # with our own turns that went on from it
                    edited.append(message | {"session": session} if message["session"] in before else message)
            return edited

        if old:
            await self._conversations.peek(address).rewrite(edit, reporter)

    async def _renamed(
        self, thread: Incoming, entries: Entries, reporter: Reporter
    ) -> tuple[Address, list[Message]] | None:
        """A copy that was moved since the ledger's last record, by the time of its first message."""
        kind, cwd = thread.messages[0]["source"], thread.messages[0].get("cwd")
        times = {time for message in thread.messages for _, time, _ in entries[message["id"]]}
        rows = await asyncio.to_thread(self._query, "SELECT address FROM copies")
        others = {tuple(json.loads(address)[1:]) for (address,) in rows}
        for each in await self._catalog.sessions(thread.address.user_id):
            if each.source == kind and each.first_time in times and each.address[1:] not in others:
                held = await self._intake.stored(each.address, reporter)
                if (old := _old(held, kind)) and (kind != "aider" or old[0].get("cwd", cwd) == cwd):
                    return each.address, held
        return None

    def _record_erased(self, ids: Iterable[str], session: str) -> None:
        known = self._marks.in_force(ERASED)
        self._marks.add(ERASED, [id for id in ids if id not in known], session)

    def _find(self, transcript: Transcript, thread: Incoming, entries: Entries) -> _Copy | None:
        """By its file, or by how it begins if the file has moved."""
        kind, first = transcript.source.kind, thread.messages[0]
        chat = {"opencode": first["session"], "aider": first.get("time", "")}.get(kind, "")
        ids = self._query("SELECT copy FROM chats WHERE id = ?", _digest(kind, transcript.path, chat))
        name = chat or os.path.basename(transcript.path).removesuffix(".zst")
        for message in thread.messages[:3] if entries else ():  # format 2 dropped some first questions
            cwd = "" if kind == "aider" else first.get("cwd", "")
            ids.append((_digest(kind, name, cwd, _digest(*entries[message["id"]][0]).hex()),))
        for (id,) in ids:
            for address, highest, taken in self._query(
                "SELECT address, highest_deleted, entries FROM copies WHERE id = ?", id
            ):
                digests = [taken[at : at + _DIGEST_BYTES] for at in range(0, len(taken), _DIGEST_BYTES)]
                return _Copy(Address(transcript.source.user_id, *json.loads(address)[1:]), highest, digests)
        return None

    def _deleted_elsewhere(self, messages: list[Message], entries: Entries) -> list[str]:
        """What a fork repeats of messages that were deleted, which the ledger knows by their whole text."""
        from repomaster.shared.transfer.masking import mask

        deleted = {digest for (digest,) in self._query("SELECT message FROM deleted")}
        numbers = itertools.accumulate(map(starts_turn, messages))
        turns: dict[tuple[int, bool], list[Message]] = defaultdict(list)
        for number, message in zip(numbers, messages if deleted else (), strict=False):
            turns[number, starts_turn(message)].append(message)
        erased = []
        for group in itertools.chain(turns.values(), ([each] for each in messages if deleted)):
            role = group[0]["role"]
            own = [e for m in group if m["role"] == role for e in entries[m["id"]] if e[0] != "conclusion"]
            text = "\n\n".join(text for its_role, _, text in own if its_role == role) or NO_REPLY
            if own and any(_digest(role, own[0][1], form) in deleted for form in {text, mask(text)}):
                erased += [message["id"] for message in group]
        return erased

    def _query(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        uri = f"file:{urllib.parse.quote(os.fsencode(self._file))}?mode=ro"
        try:
            with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=30)) as connection:
                return connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise OSError(f"Cannot use {self._file} ({error})") from None


def _plan(
    old: list[Message], new: list[Message], entries: Entries, copy: _Copy
) -> tuple[list[str], dict[str, list[Message]]]:
    """The ids of the new messages that were erased, and what takes the place of each old one that does not stay."""
    found = _numbered(new, entries, copy.taken)
    ends = {int(message["entry"]) for message in old}
    spans = {message["id"]: _span(message, found, ends | {copy.highest_deleted}) for message in old}
    held = set(itertools.chain(*spans.values()))
    numbers: dict[str, list[int]] = defaultdict(list)
    for number, (owner, _, _) in found.items():
        numbers[owner].append(number)
    extents = {id: range(min(own), max(own) + 1) for id, own in numbers.items()}
    erased = _with_neighbours(new, {id: not held.issuperset(extent) for id, extent in extents.items()})
    inside = {number: id for id, extent in extents.items() for number in extent}
    unplaced, last = {message["id"]: message for message in new}, max(found, default=0)
    replaced: dict[str, list[Message]] = {}
    for message in old:
        span = spans[message["id"]]
        owners = dict.fromkeys(inside[number] for number in span if number in inside)
        if owners and erased.isdisjoint(owners):
            forms = [unplaced.pop(id) for id in owners if id in unplaced]
            if forms and span[-1] > last and _has_more(message, forms):  # the source ends within it
                revision = int(forms[0]["revision"]) + (span[-1] - last) * _REVISIONS_PER_ENTRY
                forms = [message | {"id": forms[0]["id"], "revision": str(revision)}]
            replaced[message["id"]] = forms
    return sorted(erased), replaced


def _numbered(new: list[Message], entries: Entries, taken: list[bytes]) -> dict[int, tuple[str, str, str]]:
    """For each entry that was taken and is still in the transcript: the new message that has it, its role and time."""
    places: dict[bytes, deque[int]] = defaultdict(deque)
    for number, digest in enumerate(taken, 1):
        places[digest].append(number)
    found = {}
    for id in (message["id"] for message in new):
        for role, time, text in entries[id]:
            waiting = places[_digest(role, time, text)] or places[_digest(role, time, text.strip())]
            while waiting:
                found[number := waiting.popleft()] = id, role, time
                if not waiting or waiting[0] != number + 1:  # else aider wrote it twice
                    break
    return found


def _span(message: Message, found: Mapping[int, tuple[str, str, str]], stops: set[int]) -> range:
    """The numbers of an old message's entries. A reply has the time of its first."""
    start = end = int(message["entry"])
    while message["role"] != "user" and start > 1 and start - 1 not in stops:
        _, role, time = found.get(start - 1, ("", "", message.get("time", "")))
        if role == "user" or time < message.get("time", ""):
            break
        start -= 1
    return range(start, end + 1)


def _with_neighbours(new: list[Message], is_erased: Mapping[str, bool]) -> set[str]:
    """What format 2 left out shares a neighbour's fate: a question its successor's, the rest its predecessor's."""

    def fates(messages: Iterable[Message]) -> Iterator[bool]:
        fate = False
        for message in messages:
            yield (fate := is_erased.get(message["id"], fate))

    erased, in_new_turn = set(), False
    for message, before, after in zip(new, fates(new), reversed(list(fates(reversed(new)))), strict=True):
        is_question = starts_turn(message)
        in_new_turn = message["id"] not in is_erased and (is_question or in_new_turn)
        if after if in_new_turn else before:
            erased.add(message["id"])
    return erased


def _has_more(old: Message, forms: list[Message]) -> bool:
    texts, steps = sum(len(each["content"]) for each in forms), sum(len(steps_of(each)) for each in forms)
    return len(old["content"]) > texts + 2 * len(forms) or len(steps_of(old)) > steps


def _old(messages: list[Message], kind: str) -> list[Message]:
    own = (each for each in messages if each.get("source") == kind and "revision" not in each)
    return [each for each in own if (number := each.get("entry", "")).isdecimal() and len(number) < 8]


def _digest(*parts: str) -> bytes:
    return hashlib.blake2b(
        "\0".join(parts).encode("utf-8", "surrogatepass"), digest_size=_DIGEST_BYTES
    ).digest()
