"""Turns what is new here into this machine's own segments, and rids those of what was erased."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from repomaster.daemon.history.erasing import Eraser
from repomaster.daemon.history.intake import Incoming
from repomaster.daemon.journal import Journals
from repomaster.daemon.journal.redaction import texts_of
from repomaster.daemon.sync import ledger as kinds
from repomaster.daemon.sync.ledger import Ledger, TooLarge
from repomaster.daemon.sync.sealing import SegmentName, Unreadable
from repomaster.daemon.sync.segment import Home, NoteChange, Segment, joined, note_key, travelling
from repomaster.shared import marks
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.ids import derived_id, identified, new_id
from repomaster.shared.marks import Mark
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.notes import read_notes
from repomaster.shared.phrase import Phrase
from repomaster.shared.project_registry import mark_projects
from repomaster.shared.report import Reporter

_PART_MESSAGES = 500
_SEGMENT_CHARS = 4_000_000
_MESSAGE_OVERHEAD = 250  # its other fields
_MARK_KEYS = 200_000  # in one segment
# Once there are more small files than the first number, so many of the smallest become one.
_MOST_SMALL_FILES, _JOINED_FILES, _SMALL_BYTES = 24, 16, 500_000


@dataclass
class Sender:
    """For one round."""

    eraser: Eraser
    journals: Journals
    ledger: Ledger
    user_id: str
    reporter: Reporter
    problems: list[str]
    _forgotten: list[Phrase] = field(default_factory=list)  # in full, since a mark finds no clipped copy
    _waiting: list[Segment] = field(default_factory=list)
    _waiting_chars: int = 0
    _scanned: dict[str, object] = field(default_factory=dict)

    async def send(self) -> None:
        """Marks go last, because sending one tells the others that it has been carried out here."""
        ledger, self._forgotten = self.ledger, list(map(Phrase, self.eraser.unfinished.texts))
        if unsent := self.unsent_marks():
            await asyncio.to_thread(self._unlearn, unsent)
        changed, notes = await self.changed_conversations(), self._changed_notes()
        if changed or notes or unsent:  # any of them may name a project
            await asyncio.to_thread(mark_projects, self.eraser.paths)
            unsent += (m for m in self.unsent_marks() if m.kind == marks.PROJECT and m not in unsent)
        for done, address in enumerate(changed):
            if done:
                self.reporter.progress("Sending conversations", done, len(changed))
            try:
                await self._add_conversation(address)
            except RepoMasterError as error:
                self.problems.append(str(error))
        await self._add(notes)
        await self._flush()
        if any(mark.kind in marks.ERASURES for mark in unsent):
            for name in ledger.own_files():
                self.reporter.progress("Erasing from the carried files")
                await asyncio.to_thread(self._rewrite, [name])
        for batch in _batches(unsent):
            await asyncio.to_thread(ledger.write, Segment(marks=batch))
            await asyncio.to_thread(ledger.note, kinds.SENT_MARKS, dict.fromkeys(mark.id for mark in batch))
        small = {name: size for name, size in ledger.own_files().items() if size < _SMALL_BYTES}
        if len(small) > _MOST_SMALL_FILES:
            await asyncio.to_thread(
                self._rewrite, sorted(sorted(small, key=small.__getitem__)[:_JOINED_FILES])
            )

    async def forget(self, phrase: Phrase) -> None:
        """The next round replaces the place's files with these."""
        self._forgotten = [phrase]
        for name in self.ledger.own_files():
            with contextlib.suppress(Unreadable):  # that round drops them all
                await asyncio.to_thread(self._rewrite, [name])

    def unsent_marks(self) -> list[Mark]:
        """Other machines' too: an erasure must get through although the machine that made it is lost."""
        return [
            mark for mark in self.eraser.marks.all() if mark.id not in self.ledger.facts(kinds.SENT_MARKS)
        ]

    async def changed_conversations(self) -> list[Address]:
        files, scanned = self.eraser.catalog.files, self.ledger.facts(kinds.SCANNED)
        await (files.scan() if files.scan_is_due else files.refresh())

        def is_sent(address: Address, stamp: Sequence[int]) -> bool:
            sent_stamp, _, open_turn, steps_bytes = scanned.get(_key(address), (None, 0, "", 0))
            return bool(sent_stamp == list(stamp) and steps_bytes == self._steps_bytes(address, open_turn))

        own = ((address, stamp) for address, stamp in files.stamps.items() if address.user_id == self.user_id)
        return [address for address, stamp in own if not is_sent(address, stamp)]

    def _unlearn(self, unsent: Sequence[Mark]) -> None:
        """What was erased may be restored, and what a retired machine sent needs another carrier."""
        keys = (key for mark in unsent if mark.kind in (marks.ERASED, marks.UNDONE) for key in mark.keys)
        retired = [key for mark in unsent if mark.kind == marks.RETIRED for key in mark.keys]
        self.ledger.unlearn(keys, retired)
        if retired or self.eraser.marks.restores_any(unsent):
            self.ledger.forget(kinds.SCANNED)

    async def _add_conversation(self, address: Address) -> None:
        conversation = self.eraser.conversations.peek(address)
        conversation.check_readable()
        held = await conversation.view(self.reporter)
        stamp, count, *_ = self.ledger.facts(kinds.SCANNED).get(_key(address), (None, 0))
        start = max(count - 1, 0) if stamp in map(list, held.stamps) else 0
        messages = held[start:]
        if not all("id" in message and "session" in message for message in messages):
            messages = await asyncio.to_thread(lambda: list(identified(held, address))[start:])
            # Until arrived marks are carried out, what they erase is still here.
            if all(self.ledger.facts(kinds.APPLIED_MARKS).values()) and self._reused_ids(
                held[start:], messages
            ):
                async with self.eraser.intake.lock:
                    await conversation.update(
                        lambda stored: self._with_own_ids(stored, address), self.reporter
                    )
                await self._add_conversation(address)
                return
        # A task that was killed has steps, but no answer whose arrival would bring them here again.
        open_turn = held[-1].get("turn", "") if held and held[-1]["role"] == "user" else ""
        progress = list(held.stamp or ()), len(held), open_turn, self._steps_bytes(address, open_turn)
        for session, run in itertools.groupby(messages, lambda message: message["session"]):
            while some := list(itertools.islice(run, _PART_MESSAGES)):
                part = travelling(await self.eraser.intake.with_steps(address, some, images=False))
                await self._add(Segment([part], [self._home(session, address)]))
        self._scanned[_key(address)] = progress

    def _reused_ids(self, stored: Sequence[Message], messages: Sequence[Message]) -> set[str]:
        """The library may write again what was erased, and the same words derive the same id."""
        erased = self.eraser.marks.in_force(marks.ERASED)
        derived = (each for old, each in zip(stored, messages, strict=True) if erased and "id" not in old)
        return {each["id"] for each in derived if marks.erasure_key(each) in erased}

    def _with_own_ids(self, stored: list[Message], address: Address) -> list[Message]:
        reused = self._reused_ids(stored, messages := list(identified(stored, address)))
        return [each | {"id": new_id()} if each["id"] in reused else each for each in messages]

    def _home(self, session: str, address: Address) -> Home:
        known = self.ledger.facts(kinds.HOMES).get(session)
        if known and Home(*known)[2:] == address[1:]:
            return Home(*known)
        return Home(session, Home(*known).moves + 1 if known else 0, address.mode, address.name)

    def _changed_notes(self) -> Segment:
        try:
            here = {note_key(*note[:2]): note for note in read_notes(self.eraser.paths)}
        except RepoMasterError as error:
            self.problems.append(str(error))
            return Segment()
        known = self.ledger.facts(kinds.NOTES)
        changes = [NoteChange(key, count + count % 2) for key, count in known.items() if key not in here]
        changes += (NoteChange(key, known.get(key, 0) | 1, *note[:2]) for key, note in here.items())
        return self.ledger.unknown(Segment(notes=changes)) if changes else Segment()

    async def _add(self, segment: Segment) -> None:
        if segment := self.ledger.unknown(segment):
            self._waiting.append(segment)
            self._waiting_chars += sum(map(_chars, segment.parts))
            if self._waiting_chars > _SEGMENT_CHARS:
                await self._flush()

    async def _flush(self) -> None:
        waiting, scanned = self._waiting, self._scanned
        self._waiting, self._waiting_chars, self._scanned = [], 0, {}
        if waiting:
            await asyncio.to_thread(self._write, joined(waiting))
        if scanned:
            await asyncio.to_thread(self.ledger.note, kinds.SCANNED, scanned)

    def _write(self, segment: Segment) -> None:
        segment = replace(segment, homes=list(dict.fromkeys(segment.homes)))
        erased = self.eraser.marks.in_force(marks.ERASED)
        clean = self._without_forgotten(segment.only(lambda item: item[0] not in erased))
        try:
            if clean:
                self._save(replace(clean, marks=self._private_marks(clean.parts)))
        except TooLarge as error:
            if not (halves := _halves(segment)):
                self.problems.append(f"A message of {segment.parts[0].address.name!r} was not sent: {error}.")
            for half in halves:
                self._write(half)
            return
        self.ledger.learn(clean.items(), self.ledger.machine)
        self.ledger.note(kinds.HOMES, {home.session: home for home in segment.homes})
        self.ledger.note(kinds.NOTES, dict(note.item for note in segment.notes))

    def _save(self, segment: Segment, replaced: Sequence[SegmentName] = ()) -> None:
        """A redacted message must not come first: the fingerprint is of use only while the text is there."""
        forgotten = (mark for mark in self.unsent_marks() if mark.kind == marks.FORGOTTEN)
        early = list(dict.fromkeys([*segment.early_marks, *forgotten]))
        self.ledger.write(replace(segment, early_marks=early), replaced)

    def _private_marks(self, parts: Iterable[Incoming]) -> list[Mark]:
        """They go in the same file as the words that they cover, since another file may come late."""
        store = self.eraser.marks
        privacy, keys = store.privacy(), set[str]()
        for part in parts if privacy.keys else ():
            session = part.messages[0]["session"]
            if privacy.covers(part.address) and not privacy.covers_session(session):
                store.add(marks.PRIVATE, [marks.session_key(session)])  # its conversation may be renamed
                privacy = store.privacy()
            keys |= {marks.session_key(session), *map(marks.project_key, privacy.projects)}
        if not keys:
            return []
        aliases = (
            mark for mark in store.all() if mark.kind == marks.PROJECT and mark.about in privacy.projects
        )
        naming = (mark for mark in store.all() if mark.kind in (marks.PRIVATE, marks.UNDONE))
        return [*aliases, *(mark for mark in naming if not keys.isdisjoint(mark.keys))]

    def _rewrite(self, names: Sequence[SegmentName]) -> None:
        """As one file, without what was erased or has a higher version elsewhere."""
        whole = joined([self.ledger.read(name, self.user_id) for name in names])
        erased, known = (
            self.eraser.marks.in_force(marks.ERASED),
            self.ledger.versions(k for k, _ in whole.items()),
        )
        kept = whole.only(lambda item: item[0] not in erased and item[1] >= known.get(item[0], 0))
        if (kept := self._without_forgotten(kept)) != whole or len(names) > 1:
            self._save(kept, names)

    def _without_forgotten(self, segment: Segment) -> Segment:
        intake = self.eraser.intake
        notes = [
            note
            for note in segment.notes
            if not (
                intake.forgotten_in([note.text]) or any(each.found_in(note.text) for each in self._forgotten)
            )
        ]
        return replace(
            segment, parts=intake.without_forgotten(list(segment.parts), self._forgotten), notes=notes
        )

    def _steps_bytes(self, address: Address, turn: str) -> int:
        path = self.journals.path(address, turn) if turn else None
        return os.path.getsize(path) if path and path.exists() else 0


def _key(address: Address) -> str:
    return derived_id(*address)


def _chars(part: Incoming) -> int:
    said = sum(len(m["content"]) + len(m.get("actions", "")) + _MESSAGE_OVERHEAD for m in part.messages)
    return said + sum(len(text) for events in part.steps.values() for text in texts_of(events))


def _halves(segment: Segment) -> list[Segment]:
    """Nothing for a single message without steps."""
    parts, part = segment.parts, segment.parts[0]
    if len(parts) == 1 and len(part.messages) == 1:
        return [replace(segment, parts=[replace(part, steps={})])] if part.steps else []
    if len(parts) == 1:
        halves: list[list[Message]] = [
            part.messages[: len(part.messages) // 2],
            part.messages[len(part.messages) // 2 :],
        ]
        parts = [replace(part, messages=half) for half in halves]
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return [replace(segment, parts=first), Segment(second)]


def _batches(unsent: Sequence[Mark]) -> list[list[Mark]]:
    sizes = itertools.accumulate(len(mark.keys) for mark in unsent)
    groups = itertools.groupby(zip(sizes, unsent, strict=True), lambda pair: pair[0] // _MARK_KEYS)
    return [[mark for _, mark in group] for _, group in groups]
