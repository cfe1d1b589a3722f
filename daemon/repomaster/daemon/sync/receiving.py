"""Merges the other machines' segments, in whatever order they come."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from repomaster.daemon.history import labels
from repomaster.daemon.history.erasing import Eraser
from repomaster.daemon.sync import ledger as kinds
from repomaster.daemon.sync.carriers import Carrier, Listed
from repomaster.daemon.sync.ledger import Ledger, Machine
from repomaster.daemon.sync.sealing import MAX_FILE_BYTES, SegmentName, Unreadable
from repomaster.daemon.sync.segment import Home, NoteChange, Segment, decode, joined, note_key, travelling
from repomaster.shared import marks
from repomaster.shared.naming import Address
from repomaster.shared.notes import read_notes, remove_notes
from repomaster.shared.report import Reporter

# Files are merged together, in batches that grow with what is done: each rewrites the conversations that it adds to.
_LEAST_BATCH_BYTES, _MOST_BATCH_BYTES = 4 * 2**20, 48 * 2**20


@dataclass
class Receiver:
    """For one round. `unreadable` outlasts it, so that a bad file is fetched again only once it has changed."""

    eraser: Eraser
    ledger: Ledger
    carrier: Carrier
    user_id: str
    reporter: Reporter
    unreadable: dict[SegmentName, tuple[Listed, str]]
    added: int = 0  # messages

    async def receive(self, listing: Mapping[SegmentName, Listed]) -> None:
        while waiting := [name for name in sorted(listing) if self._is_new(name, listing[name])]:
            batch, size, merged = dict[SegmentName, Segment](), 0, 0
            for done, name in enumerate(waiting, 1):
                self.reporter.progress("Merging", done - 1, len(waiting))
                size += await asyncio.to_thread(self._fetch, name, listing[name], batch)
                if size > min(max(merged // 2, _LEAST_BATCH_BYTES), _MOST_BATCH_BYTES) or done == len(
                    waiting
                ):
                    await self._merge(batch)
                    batch, size, merged = {}, 0, merged + size

    def _is_new(self, name: SegmentName, listed: Listed) -> bool:
        if name.machine == self.ledger.machine or str(name) in self.ledger.facts(kinds.APPLIED):
            return False
        return name not in self.unreadable or self.unreadable[name][0] != listed

    def _fetch(self, name: SegmentName, listed: Listed, into: dict[SegmentName, Segment]) -> int:
        """Returns its size, unpacked."""
        try:
            if listed.size > MAX_FILE_BYTES:
                raise Unreadable(f"is larger than {MAX_FILE_BYTES >> 20} MiB")
            data = self.ledger.key.open(name, self.carrier.get(str(name)))
            into[name] = decode(data, self.user_id)
        except Unreadable as fault:
            self.unreadable[name] = listed, str(fault)
        except (FileNotFoundError, PermissionError) as error:
            self.unreadable[name] = listed, f"cannot be read ({error.strerror})"
        else:
            self.unreadable.pop(name, None)
            return len(data)
        return 0

    async def _merge(self, batch: Mapping[SegmentName, Segment]) -> None:
        """Erasures first. It is recorded last, so that after a kill all of it is done again."""
        ledger = self.ledger
        whole = joined(list(batch.values()))
        await self._apply_marks([*whole.marks, *whole.early_marks])
        fresh = {name: await asyncio.to_thread(ledger.unknown, segment) for name, segment in batch.items()}
        new = joined(list(fresh.values()))
        await self._move_sessions(whole.homes)
        homes = ledger.facts(kinds.HOMES)
        parts = []
        for part in new.parts:
            home = homes.get(part.messages[0]["session"]) if part.messages else None
            address = Address(self.user_id, *Home(*home)[2:]) if home else part.address
            parts.append(replace(travelling(part, self.user_id), address=address))
        results = await self.eraser.intake.add(parts, self.reporter)
        self.added += sum(len(result.ids) for result in results.values())
        await self.eraser.intake.cover_forks(self.user_id)
        left_out = await self._change_notes(new.notes)
        erased = self.eraser.marks.in_force(marks.ERASED)
        for name, segment in fresh.items():
            taken = (item for item in segment.items() if item[0] not in erased and item[0] not in left_out)
            await asyncio.to_thread(ledger.learn, taken, name.machine)
        await asyncio.to_thread(self._record, batch)

    async def _apply_marks(self, arrived: Sequence[marks.Mark]) -> None:
        store, applied = self.eraser.marks, self.ledger.facts(kinds.APPLIED_MARKS)
        # A text that was forgotten here, and typed again since, stays when the mark comes back.
        own = {mark.id for mark in store.all() if mark.kind == marks.FORGOTTEN} - applied.keys()
        if not (due := [mark for mark in arrived if not applied.get(mark.id) and mark.id not in own]):
            return
        await asyncio.to_thread(
            self.ledger.note, kinds.APPLIED_MARKS, dict.fromkeys((m.id for m in due), False)
        )
        await self.eraser.apply(due, self.user_id, self.reporter)
        if store.restores_any(due):  # the messages may have come before this, and been turned away
            restored = [key for mark in due if mark.kind == marks.UNDONE for key in mark.keys]
            await asyncio.to_thread(self.ledger.unlearn, restored)
            await asyncio.to_thread(self.ledger.forget, kinds.APPLIED)
        await asyncio.to_thread(
            self.ledger.note, kinds.APPLIED_MARKS, dict.fromkeys((m.id for m in due), True)
        )

    async def _move_sessions(self, arrived: Sequence[Home]) -> None:
        known = self.ledger.facts(kinds.HOMES)
        homes = {home.session: home for home in sorted(arrived, key=lambda home: home.item)}
        homes = {
            id: home for id, home in homes.items() if id not in known or Home(*known[id]).item <= home.item
        }
        later = {id: home for id, home in homes.items() if id not in known or Home(*known[id]) != home}
        here = [
            s for s in await self.eraser.catalog.sessions_with(homes) if s.address.user_id == self.user_id
        ]
        places = Counter(session.id for session in here)  # two, after a kill in the middle of a move
        moves: dict[tuple[Address, Address], set[str]] = defaultdict(set)
        for session in here:
            target = Address(self.user_id, *homes[session.id][2:])
            if session.address != target and (session.id in later or places[session.id] > 1):
                moves[session.address, target].add(session.id)
        for (old, new), sessions in moves.items():
            await labels.move(self.eraser, old, new, self.reporter, sessions)
        await asyncio.to_thread(self.ledger.note, kinds.HOMES, later)

    async def _change_notes(self, arrived: Sequence[NoteChange]) -> set[str]:
        """Returns the keys of those that could not be added, which must not pass for removed."""
        paths, known = self.eraser.paths, self.ledger.facts(kinds.NOTES)
        latest = {note.key: note for note in sorted(arrived) if note.changes > known.get(note.key, 0)}
        if not latest:
            return set()
        gone = {key for key, note in latest.items() if note.changes % 2 == 0}
        await asyncio.to_thread(
            remove_notes, paths, lambda notes: [n for n in notes if note_key(*n[:2]) in gone]
        )
        await self.eraser.intake.add_notes(
            [note[2:] for note in latest.values() if note.key not in gone], self.reporter
        )
        left_out = latest.keys() - gone - {note_key(*note[:2]) for note in read_notes(paths)}
        taken = {key: note.changes for key, note in latest.items() if key not in left_out}
        await asyncio.to_thread(self.ledger.note, kinds.NOTES, taken)
        return left_out

    def _record(self, batch: Mapping[SegmentName, Segment]) -> None:
        machines = {id: Machine(*each) for id, each in self.ledger.facts(kinds.MACHINES).items()}
        for name, segment in batch.items():
            machine = machines.get(name.machine, Machine())
            if name.number > machine.number:
                machine = Machine(
                    segment.machine_name, name.number, [*segment.others, str(name)], machine.erasures
                )
            done = {mark.id for mark in segment.marks if mark.kind in marks.ERASURES}
            machines[name.machine] = machine._replace(erasures=sorted(done.union(machine.erasures)))
        self.ledger.note(kinds.MACHINES, machines)
        self.ledger.note(kinds.APPLIED, dict.fromkeys(map(str, batch)))
