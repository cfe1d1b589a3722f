"""`clear`, `delete` and `forget`, whether they were asked for here or came as marks from elsewhere."""

import asyncio
import contextlib
import functools
import operator
import os
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from repomaster.daemon.conversations import Conversations
from repomaster.daemon.erasing import Erasable
from repomaster.daemon.history.intake import Intake
from repomaster.daemon.history.unfinished import Erasure, Removal, Unfinished
from repomaster.daemon.journal.events import from_record
from repomaster.daemon.journal.redaction import texts_of
from repomaster.daemon.memory import Catalog
from repomaster.shared.errors import RepoMasterError, abridged
from repomaster.shared.exchange import redacted, words_of
from repomaster.shared.marks import (
    ERASED,
    FORGOTTEN,
    PRIVATE,
    Mark,
    Marks,
    erasure_key,
    erasure_keys,
    session_key,
    steps_key,
)
from repomaster.shared.messages import Message
from repomaster.shared.naming import SUFFIX, Address, stored_addresses
from repomaster.shared.notes import notes_file
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.store.reading import read_bytes, read_messages

_WRITERS = 8  # conversations rewritten side by side, so that a locked one holds up no other


@dataclass
class Forgot:
    counts: Counter[Address] = field(default_factory=Counter)  # of the messages that held the text
    names: set[str] = field(default_factory=set)  # of conversations, which still hold it
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Eraser:
    paths: Paths
    conversations: Conversations
    catalog: Catalog
    marks: Marks
    intake: Intake
    stores: Sequence[Erasable]
    keep_out: Callable[[Phrase], None]  # of the turns that are running
    purge_index: Callable[[], Awaitable[None]]

    @functools.cached_property
    def unfinished(self) -> Unfinished:
        return Unfinished(self.paths)

    async def erase(
        self, address: Address, ids: Sequence[str] | None, reporter: Reporter, session: str = ""
    ) -> int:
        """Those messages, or with None all, of the session if one is named."""
        async with self.conversations.writing(address, reporter), self.intake.lock:
            stored = await self.intake.stored(address, reporter)
            held = [message for message in stored if session in ("", message["session"])]
            wanted = {message["id"] for message in held} if ids is None else set(ids)
            chosen = [message for message in held if message["id"] in wanted]
            if len({message["id"] for message in chosen}) < len(wanted):
                raise RepoMasterError(
                    "The conversation changed meanwhile, so nothing was deleted; look again."
                )
            removal, whole = Removal(address, chosen, is_marked=False), ids is None and not session
            return await self.unfinished.carry_out(removal, lambda: self._remove(removal, reporter, whole))

    async def forget(self, phrase: Phrase, reporter: Reporter, *, is_marked: bool = False) -> Forgot:
        """Takes no conversation's turn: it reaches into the turns that are running."""
        return await self.unfinished.carry_out(phrase.text, lambda: self._forget(phrase, reporter, is_marked))

    async def redo(self, erasure: Erasure) -> None:
        """Each step of an erasure can be repeated."""
        if isinstance(erasure, str):
            await self._forget(Phrase(erasure), Silent(), is_marked=False)
        else:
            async with self.conversations.writing(erasure.address, Silent()), self.intake.lock:
                await self._remove(erasure, Silent())

    async def apply(self, marks: Sequence[Mark], user_id: str, reporter: Reporter) -> int:
        """Takes in marks from a backup or another machine, and returns how many messages they erased.

        It may be repeated after a crash: what counts is which of them are in force, not which are new.
        """
        async with self.intake.lock:
            await asyncio.to_thread(self.marks.merge, marks)
        erased, forgotten, count = self.marks.in_force(ERASED), self.marks.in_force(FORGOTTEN), 0
        keys = {key for mark in marks if mark.kind == ERASED for key in mark.keys if key in erased}
        sessions = await self.catalog.sessions_with(mark.about for mark in marks if mark.kind == ERASED)
        # The key of a copy is its id, and here it may be in a fork of the session that it was erased from.
        sessions += (
            each for found in (await self.catalog.sessions_holding(list(keys))).values() for each in found
        )
        for address in {each.address for each in sessions if each.address.user_id == user_id}:
            held = await self.intake.stored(address, reporter)
            turns = {message["turn"] for message in held if "turn" in message and steps_key(message) in keys}
            # A turn's steps have a mark of their own.
            gone = [message | {"turn": ""} for message in held if erasure_key(message) in keys]
            gone += ({"role": "assistant", "content": "", "turn": turn} for turn in turns)
            if gone:
                async with self.conversations.writing(address, reporter), self.intake.lock:
                    work = functools.partial(self._remove, removal := Removal(address, gone), reporter)
                    count += await self.unfinished.carry_out(removal, work)
        if fingerprints := [
            k for mark in marks if mark.kind == FORGOTTEN for k in mark.keys if k in forgotten
        ]:
            for phrase in await asyncio.to_thread(self._phrases_behind, fingerprints):
                await self.forget(phrase, reporter, is_marked=True)
        if keys or fingerprints:  # the messages may have changed earlier, as before a kill
            await self.purge_index()
        return count

    async def in_every_store(self, action: Callable[[Erasable], Awaitable[None]]) -> list[str]:
        """Returns the failures. A store that fails, or waits for a lock, holds up no other."""
        failures = []

        async def attempt(store: Erasable) -> None:
            try:
                await action(store)
            except (OSError, RepoMasterError) as error:
                failures.append(_describe(error))

        await asyncio.gather(*map(attempt, self.stores))
        return failures

    def _mark(self, address: Address, messages: Sequence[Message]) -> None:
        sessions = defaultdict(list)
        for message in messages:
            sessions[message["session"]].append(message)
        if (privacy := self.marks.privacy()).covers(address):  # so that their forks will be private as well
            self.marks.add(
                PRIVATE, (session_key(each) for each in sessions if not privacy.covers_session(each))
            )
        self.marks.merge(Mark.new(ERASED, erasure_keys(own), session) for session, own in sessions.items())

    async def _remove(self, removal: Removal, reporter: Reporter, whole: bool = False) -> int:
        """`whole` also takes what another program has added since the conversation was read."""
        address, gone, is_marked = removal
        conversation, removed = self.conversations.peek(address), list[Message]()
        named = {(each.get("session"), each.get("id")) for each in gone}

        def goes(message: Message) -> bool:
            return whole or (message["session"], message["id"]) in named

        def without(messages: list[Message]) -> list[Message]:
            removed[:] = filter(goes, messages)
            return [message for message in messages if not goes(message)]

        if not is_marked:  # first, so that a crash cannot let them back in
            with contextlib.suppress(OSError):
                await asyncio.to_thread(self._mark, address, gone)
                is_marked = True
        try:
            if conversation.size or conversation.file.exists():
                await conversation.rewrite(without, reporter)
        except OSError as error:
            raise RepoMasterError(_describe(error, conversation.file)) from None
        kept = await conversation.read(reporter)
        failures = await self.in_every_store(
            lambda store: store.erase(address, removed if whole else gone, kept)
        )
        try:
            if not is_marked:  # a full disk may have room by now
                await asyncio.to_thread(self._mark, address, gone)
        except OSError as error:
            reporter.notice(
                f"Warning: the erasure cannot be recorded ({error.strerror}), "
                "so a transcript or another machine may bring the messages back."
            )
        check(failures)
        return len(removed)

    async def _forget(self, phrase: Phrase, reporter: Reporter, is_marked: bool) -> Forgot:
        from repomaster.daemon.history.forgotten import fingerprint  # loads numpy

        result = Forgot()
        self.keep_out(phrase)
        try:
            if not is_marked:
                async with self.intake.lock:
                    await asyncio.to_thread(lambda: self.marks.add(FORGOTTEN, [fingerprint(phrase)]))
        except OSError as error:
            result.failures.append(_describe(error, self.paths.data))
        self.keep_out(phrase)  # also of the turns that have begun meanwhile
        await self._forget_in_conversations(phrase, result, reporter)
        result.failures += await self.in_every_store(lambda store: store.forget(phrase))
        # Until the stores knew, a turn could write the text again.
        if await self._forget_in_conversations(phrase, result, reporter):
            result.failures += await self.in_every_store(lambda store: store.forget(phrase))
        erased = result.counts.total()
        check(result.failures, f"It was erased from {erased:,} of the messages, but not everywhere.")
        return result

    async def _forget_in_conversations(self, phrase: Phrase, result: Forgot, reporter: Reporter) -> bool:
        """Whether any held the text."""
        before = result.counts.total()
        waiting = await asyncio.to_thread(self._suspects, phrase, result)
        for conversation in self.conversations.loaded:
            if conversation.size and conversation.is_needed:  # it may hold what its file does not
                waiting.setdefault(conversation.address, False)
        total = len(waiting)

        def redact_all(address: Address, messages: list[Message]) -> list[Message]:
            clean = [redacted(message, phrase) for message in messages]
            changed[address] = sum(map(operator.is_not, messages, clean))
            return clean

        async def work() -> None:
            while waiting:
                if total > _WRITERS:
                    reporter.progress("Erasing", total - len(waiting), total)
                address, in_file = waiting.popitem()
                conversation = self.conversations.peek(address)
                try:
                    held = () if in_file else await conversation.view(reporter)
                    if in_file or await asyncio.to_thread(any, (redacted(m, phrase) is not m for m in held)):
                        await conversation.rewrite(functools.partial(redact_all, address), reporter)
                        result.counts[address] += changed[address]
                except OSError as error:
                    result.failures.append(_describe(error, conversation.file))

        changed: dict[Address, int] = {}
        await asyncio.gather(*(work() for _ in range(_WRITERS)))
        return result.counts.total() > before

    def _suspects(self, phrase: Phrase, result: Forgot) -> dict[Address, bool]:
        """With True if the bytes may hold the text, and False if only an unfinished answer may end in it.

        By their bytes, since an append that a crash tore is in the file although in no message.
        """

        def unreadable(error: OSError) -> None:
            result.failures.append(f"Cannot read {error.filename} ({error.strerror}).")

        suspects = {}
        for address in stored_addresses(self.paths.conversations, unreadable):
            result.names |= {address.name} if phrase.found_in(address.name) else set()
            try:
                data = read_bytes(os.path.join(self.paths.conversations, address.relative_path))
            except OSError as error:
                unreadable(error)
                continue
            if (certain := phrase.may_be_in(data)) or (
                b"\x06status" in data and phrase.start.may_be_in(data)
            ):
                suspects[address] = certain
        return suspects

    def _phrases_behind(self, fingerprints: list[str]) -> list[Phrase]:
        """A mark has no words, so the text is known only where this machine has it too."""
        from repomaster.daemon.history.forgotten import Forgotten

        forgotten, root, found = Forgotten(fingerprints), Path(self.paths.conversations), dict[str, Phrase]()
        files = [
            path for pattern in (f"*{SUFFIX}", f"*/*{SUFFIX}", "**/*.steps") for path in root.glob(pattern)
        ]
        for path in (*files, Path(notes_file(self.paths)), Path(self.paths.input_history)):
            with contextlib.suppress(OSError):
                found |= {phrase.folded: phrase for phrase in forgotten.phrases_in(_text_in(path))}
        return list(found.values())


def check(failures: list[str], outcome: str = "It was not erased everywhere.") -> None:
    if failures:
        raise RepoMasterError(" ".join([outcome, *abridged(failures)]))


def _describe(error: Exception, path: object = None) -> str:
    if isinstance(error, OSError) and (path := error.filename or path):
        return f"Cannot change {path} ({error.strerror})."
    return str(error)


def _text_in(path: Path) -> str:
    if path.suffix == ".steps":
        return "\0".join(texts_of(filter(None, map(from_record, read_messages(path)))))
    if path.suffix == ".pkl":
        return "\0".join(text for message in read_messages(path) for text in words_of(message).values())
    return path.read_text("utf-8-sig", "replace")
