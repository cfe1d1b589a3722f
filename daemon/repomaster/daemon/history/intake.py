"""The one way in for messages that were made elsewhere: by an import, a transcript, a backup or another machine."""

import asyncio
import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from repomaster.daemon.conversations import Conversations
from repomaster.daemon.history import merging
from repomaster.daemon.journal import Journals
from repomaster.daemon.journal.events import Event
from repomaster.daemon.journal.redaction import redacted_events, texts_of
from repomaster.daemon.memory import Catalog
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import images_of, redacted, words_of
from repomaster.shared.ids import derived_id, identified
from repomaster.shared.marks import (
    ERASED,
    FORGOTTEN,
    PRIVATE,
    Marks,
    erasure_key,
    erasure_keys,
    session_key,
    steps_key,
)
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.notes import add_note
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Reporter


@dataclass(frozen=True)
class Incoming:
    """A session, or a part of one. An import's can be several."""

    address: Address
    messages: list[Message]
    is_copy: bool = False  # of another assistant's transcript, whose forks repeat its messages
    if_elsewhere: Literal["join", "fork", "move"] = "join"  # when another conversation has its session
    steps: Mapping[str, Sequence[Event]] = field(default_factory=dict)  # by turn
    images: Mapping[str, bytes] = field(default_factory=dict)  # by hash


@dataclass
class Added:
    """What became of the messages that were meant for one conversation."""

    ids: list[str] = field(default_factory=list)  # of the new ones
    present: int = 0
    brought_back: list[Message] = field(default_factory=list)  # the new ones that had been deleted


class Intake:
    """It waits for no turn. Whatever erases or moves messages holds `lock`, so that nothing comes in between."""

    def __init__(
        self, paths: Paths, conversations: Conversations, journals: Journals, catalog: Catalog, marks: Marks
    ) -> None:
        self._paths = paths
        self._conversations, self._journals, self._catalog, self._marks = (
            conversations,
            journals,
            catalog,
            marks,
        )
        self.lock = asyncio.Lock()

    async def add(
        self, threads: Sequence[Incoming], reporter: Reporter, deliberate: bool = False
    ) -> dict[Address, Added]:
        """What is `deliberate` may bring back deleted messages, and is added whole or not at all."""
        results: dict[Address, Added] = defaultdict(Added)
        async with self.lock:
            placed: dict[Address, list[Incoming]] = defaultdict(list)
            threads = await asyncio.to_thread(
                self.without_forgotten, [each for each in threads if each.messages]
            )
            for thread in await self._without_repeats(await self._placed(threads), results):
                placed[thread.address].append(thread)
            total, done = sum(len(thread.messages) for thread in threads), 0
            try:
                for address, own in placed.items():
                    if deliberate:
                        reporter.progress("Importing", done, total)
                    await self._write(address, own, deliberate, results[address], reporter)
                    done += sum(len(thread.messages) for thread in own)
                back = erasure_keys(message for result in results.values() for message in result.brought_back)
                await asyncio.to_thread(self._marks.undo, ERASED, back)
            except (OSError, RepoMasterError, asyncio.CancelledError):
                for address, result in results.items() if deliberate else ():
                    await self._take_out(address, set(result.ids), reporter)
                raise
        return dict(results)

    async def add_notes(self, notes: Sequence[tuple[str, str]], reporter: Reporter) -> int:
        """Each is a text and a project. Returns how many were new."""

        def add() -> int:
            added, phrases = 0, self.forgotten_in(text for text, _ in notes)
            for text, project in notes:
                try:
                    added += add_note(self._paths, functools.reduce(_redact, phrases, text), project)
                except RepoMasterError as error:
                    problems.add(str(error))
            return added

        problems: set[str] = set()
        async with self.lock:
            added = await asyncio.to_thread(add)
        for problem in problems:
            reporter.notice(f"Warning: a note was left out. {problem}")
        return added

    async def cover_forks(self, user_id: str) -> None:
        """Those that were made where their parent was not yet private, but none that the user has made public."""
        while (privacy := self._marks.privacy()).keys:
            sessions = await self._catalog.sessions(user_id)
            forks = (each for each in sessions if each.parent and privacy.covers_session(each.parent))
            keys = {session_key(each.id) for each in forks} - set(privacy.keys)
            if not (due := sorted(key for key in keys if not self._marks.was_undone(key))):
                return
            await asyncio.to_thread(self._marks.add, PRIVATE, due)

    async def stored(self, address: Address, reporter: Reporter) -> list[Message]:
        """The way out: a conversation's messages with their ids. One that cannot be read is an error."""
        conversation = self._conversations.peek(address)
        conversation.check_readable()
        return await asyncio.to_thread(list, identified(await conversation.view(reporter), address))

    async def with_steps(self, address: Address, messages: list[Message], *, images: bool = True) -> Incoming:
        """Stored messages with their steps and images, as `add` takes them."""
        journals = await self._journals.find(address, messages)
        names = {name for each in messages if images and "images" in each for name, _ in images_of(each)}
        found = {name: data for name in names if (data := await self._journals.read_image(address, name))}
        steps = {turn: list(journal.events) for turn, journal in journals.items()}
        return Incoming(address, messages, steps=steps, images=found)

    def forgotten_in(self, texts: Iterable[str]) -> list[Phrase]:
        if not (fingerprints := list(self._marks.in_force(FORGOTTEN))):
            return []
        from repomaster.daemon.history.forgotten import Forgotten  # loads numpy

        return Forgotten(fingerprints).phrases_in("\0".join(texts))

    def without_forgotten(self, threads: list[Incoming], known: Sequence[Phrase] = ()) -> list[Incoming]:
        """Blocks. Only a phrase that is `known`, or that they hold whole, is found in clipped copies too."""
        said = (text for thread in threads for each in thread.messages for text in words_of(each).values())
        done = (text for thread in threads for events in thread.steps.values() for text in texts_of(events))
        for phrase in (*known, *self.forgotten_in(itertools.chain(said, done))):
            threads = [
                replace(
                    thread,
                    messages=[redacted(message, phrase) for message in thread.messages],
                    steps={turn: redacted_events(events, phrase) for turn, events in thread.steps.items()},
                )
                for thread in threads
            ]
        return threads

    async def _placed(self, threads: Sequence[Incoming]) -> list[Incoming]:
        """Each with the address where it belongs. A session lives in one conversation."""
        named = [{each["session"] for each in thread.messages if "session" in each} for thread in threads]
        found = await self._catalog.sessions_with(set().union(*named))
        placed, homes = [], {(each.address.user_id, each.id): each.address for each in found}
        for thread, sessions in zip(threads, named, strict=True):
            own = {id: homes.setdefault((thread.address.user_id, id), thread.address) for id in sessions}
            elsewhere = {session for session, home in own.items() if home != thread.address}
            if elsewhere and thread.if_elsewhere == "fork":
                thread = replace(thread, messages=[_forked(m, thread.address) for m in thread.messages])
                for session in elsewhere:
                    await self._inherit_privacy(_fork_id(session, thread.address), [session])
            elif elsewhere and thread.if_elsewhere == "join":
                thread = replace(thread, address=own[elsewhere.pop()])
            placed.append(thread)
        return placed

    async def _without_repeats(
        self, threads: list[Incoming], results: dict[Address, Added]
    ) -> list[Incoming]:
        """A forked or resumed transcript repeats its parent, and only what it adds is kept."""
        ids = [message["id"] for thread in threads if thread.is_copy for message in thread.messages]
        holders = await self._catalog.sessions_holding(ids) if ids else {}
        owners = {id: [each.id for each in found if each.source] for id, found in holders.items()}
        erased, kept = self._marks.in_force(ERASED), []
        for thread in threads:
            if thread.is_copy:
                session, new, related = thread.messages[0]["session"], [], []
                for message in thread.messages:
                    holding = owners[message["id"]] = owners.get(message["id"]) or [session]
                    related += [*holding, *(mark.about for mark in erased.get(message["id"], ()))]
                    new += [message] if session in holding else []
                results[thread.address].present += len(thread.messages) - len(new)
                named = (message["parent"] for message in thread.messages if "parent" in message)
                if parents := [each for each in dict.fromkeys([*related, *named]) if each != session]:
                    await self._inherit_privacy(session, parents)
                    new = [each if "parent" in each else each | {"parent": parents[-1]} for each in new]
                thread = replace(thread, messages=new)
            kept += [thread] if thread.messages else []
        return kept

    async def _inherit_privacy(self, session: str, parents: Sequence[str]) -> None:
        """Once, before the fork has anything to recall: the user may make it public later."""
        privacy = self._marks.privacy()
        if not privacy.keys or privacy.covers_session(session) or await self._catalog.session(session):
            return
        for parent in parents:
            found = await self._catalog.session(parent)
            if privacy.covers_session(parent) or (found and privacy.covers(found.address)):
                await asyncio.to_thread(self._marks.add, PRIVATE, [session_key(session)])
                return

    async def _write(
        self, address: Address, threads: list[Incoming], deliberate: bool, result: Added, reporter: Reporter
    ) -> None:
        erased = self._marks.in_force(ERASED)
        turns: set[str] = set()  # whose steps may be kept
        images: set[str] = set()

        def edit(stored: list[Message]) -> list[Message]:
            held = list(identified(stored, address))
            incoming = merging.with_ids(
                held, [thread.messages for thread in threads], address, by_text=deliberate
            )
            known, count = {message["id"] for message in held}, sum(map(len, incoming))
            new = {m["id"]: m for thread in incoming for m in thread if m["id"] not in known}
            deleted = {id: m for id, m in new.items() if erasure_key(m) in erased} if erased else {}
            dropped = {} if deliberate else deleted
            incoming = [
                [message for message in thread if message["id"] not in dropped] for thread in incoming
            ]
            result.ids += (id for id in new if id not in dropped)
            result.present += count - len(new)
            result.brought_back += deleted.values() if deliberate else ()
            tasks = (message for thread in incoming for message in thread if "turn" in message)
            turns.update(each["turn"] for each in tasks if deliberate or steps_key(each) not in erased)
            images.update(
                name for thread in incoming for m in thread if "images" in m for name, _ in images_of(m)
            )
            if not held and len(threads) == 1 and len(result.ids) == count:
                return list(threads[0].messages)  # as it came, since the same ids will be derived
            edited = merging.merged(held, incoming)
            if edited[: len(held)] != held:
                return edited
            return [*stored, *edited[len(held) :]] if len(edited) > len(held) else stored

        conversation = self._conversations.peek(address)
        conversation.check_readable()
        await conversation.update(edit, reporter)
        for thread in threads:
            for turn in turns.intersection(thread.steps):
                await self._journals.take_in(address, turn, thread.steps[turn])
            for name in images.intersection(thread.images):
                await self._journals.store_image(address, thread.images[name])

    async def _take_out(self, address: Address, ids: set[str], reporter: Reporter) -> None:
        conversation = self._conversations.peek(address)
        with contextlib.suppress(OSError):
            if ids:
                await conversation.rewrite(functools.partial(_without, ids), reporter)
                await self._journals.erase(address, [], await conversation.read(reporter))


def _redact(text: str, phrase: Phrase) -> str:
    return phrase.redact(text)


def _without(ids: set[str], messages: list[Message]) -> list[Message]:
    return [message for message in messages if message["id"] not in ids]


def _fork_id(session: str, address: Address) -> str:
    return derived_id(session, address.mode, address.name)


def _forked(message: Message, address: Address) -> Message:
    """It is ours from now on, so that erasing it leaves the message that it was copied from."""
    if "session" not in message:
        return message
    forked = message | {"session": _fork_id(message["session"], address), "parent": message["session"]}
    forked.pop("source", None)
    return forked
