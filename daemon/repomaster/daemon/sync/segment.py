"""What one carried file holds, as items that each have a key and a version. The highest version wins."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
from msgspec import structs

from repomaster.daemon.history import merging
from repomaster.daemon.history.backup import from_stored_json, to_json
from repomaster.daemon.history.intake import Incoming
from repomaster.daemon.journal.events import Ended, Event, Finished, Noted, PageRead, Planned, Read, Replied
from repomaster.daemon.journal.quotes import withheld
from repomaster.daemon.sync.sealing import Unreadable
from repomaster.shared.exchange import stored_place
from repomaster.shared.ids import derived_id
from repomaster.shared.marks import Mark, erasure_key, steps_key
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.store_format import FORMAT

Item = tuple[str, int]  # a key and a version


class Home(NamedTuple):
    """The conversation that a session lives in."""

    session: str
    moves: int
    mode: str
    name: str

    @property
    def item(self) -> Item:
        """Of two moves made apart, every machine takes the same one."""
        tie = zlib.crc32(f"{self.mode}/{self.name}".encode())
        return home_key(self.session), self.moves << 32 | tie


class NoteChange(NamedTuple):
    key: str
    changes: int  # odd while the note is there
    text: str = ""  # empty once it is removed
    project: str = ""

    @property
    def item(self) -> Item:
        return self.key, self.changes


@dataclass(frozen=True)
class Segment:
    parts: Sequence[Incoming] = ()
    homes: Sequence[Home] = ()
    notes: Sequence[NoteChange] = ()
    marks: Sequence[Mark] = ()
    early_marks: Sequence[Mark] = ()  # that its machine has yet to carry out in its other files
    machine_name: str = ""
    others: Sequence[str] = field(
        default=(), compare=False
    )  # the machine's other files when it wrote this one

    def __bool__(self) -> bool:
        return bool(self.parts or self.homes or self.notes or self.marks)

    def items(self) -> Iterator[Item]:
        """All but the marks, which have no versions."""
        for part in self.parts:
            yield from map(_message_item, part.messages)
            yield from (item for _, item in _step_items(part).values())
        yield from (home.item for home in self.homes)
        yield from (note.item for note in self.notes)

    def only(self, wanted: Callable[[Item], bool]) -> "Segment":
        parts = []
        for part in self.parts:
            turns = {turn: first for turn, (first, item) in _step_items(part).items() if wanted(item)}
            # Steps are filed under a message of their turn.
            messages = [
                m for m in part.messages if wanted(_message_item(m)) or turns.get(m.get("turn", "")) is m
            ]
            if messages:
                parts.append(
                    replace(part, messages=messages, steps={turn: part.steps[turn] for turn in turns})
                )
        homes, notes = [h for h in self.homes if wanted(h.item)], [n for n in self.notes if wanted(n.item)]
        return replace(self, parts=parts, homes=homes, notes=notes)


def joined(segments: Sequence[Segment]) -> Segment:
    return Segment(
        [part for each in segments for part in each.parts],
        [home for each in segments for home in each.homes],
        [note for each in segments for note in each.notes],
        list(dict.fromkeys(mark for each in segments for mark in each.marks)),
        list(dict.fromkeys(mark for each in segments for mark in each.early_marks)),
    )


def home_key(session: str) -> str:
    return f"home:{session}"


def note_key(text: str, project: str) -> str:
    return f"note:{derived_id(text, project)}"


def encode(segment: Segment) -> bytes:
    fields = {
        name: getattr(segment, name)
        for name in ("homes", "notes", "marks", "early_marks", "machine_name", "others")
    }
    return json.dumps({"format": FORMAT, "parts": list(map(to_json, segment.parts)), **fields}).encode()


def decode(data: bytes, user_id: str) -> Segment:
    try:
        value = json.loads(data)
        if value["format"] > FORMAT:
            raise Unreadable("is from a later version of repomaster; upgrade this machine")
        segment = Segment(
            [from_stored_json(part, user_id) for part in value["parts"]],
            msgspec.convert(value["homes"], list[Home]),
            msgspec.convert(value["notes"], list[NoteChange]),
            msgspec.convert(value["marks"], list[Mark]),
            msgspec.convert(value["early_marks"], list[Mark]),
            msgspec.convert(value["machine_name"], str),
            msgspec.convert(value["others"], list[str]),
        )
        counts = [*(home.moves for home in segment.homes), *(note.changes for note in segment.notes)]
        paths = [Address(user_id, home.mode, home.name).relative_path for home in segment.homes]
        if not all(paths) or not all(0 <= count < 2**30 for count in counts):
            raise ValueError("out of range")
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Unreadable("is not in the form that repomaster writes") from None
    return segment


def travelling(part: Incoming, user_id: str = "") -> Incoming:
    """What may cross between machines. Given the user id here, no folder is left that `retry` would trust."""
    messages = [
        _without_place(m) if user_id and "folder" in m and stored_place(m, user_id) else m
        for m in part.messages
    ]
    steps = {turn: kept for turn, events in part.steps.items() if (kept := list(_finished_steps(events)))}
    return replace(part, messages=messages, steps=steps, images={})


def _without_place(question: Message) -> Message:
    question = question.copy()
    del question["folder"]
    return question


def _finished_steps(events: Sequence[Event]) -> Iterator[Event]:
    """No call that could still run, no approval, no folder, and no passage of another session."""
    finished = {event.call for event in events if isinstance(event, Finished)}
    quoted = {id for event in events if isinstance(event, Finished) for id in event.quotes or ()}
    for event in withheld(events, quoted) if finished else ():
        if isinstance(event, Replied):
            if calls := tuple(
                structs.replace(call, echo={}) for call in event.calls if call.number in finished
            ):
                yield Replied(event.text, calls)
        elif isinstance(event, Finished | Read | PageRead | Planned | Ended) or (
            isinstance(event, Noted) and event.kind in ("typed", "undo")
        ):
            yield event


def _message_item(message: Message) -> Item:
    revision, erasures = merging.version(message)
    return erasure_key(message), min(revision, 2**40) << 20 | min(erasures, 2**20 - 1)


def _step_items(part: Incoming) -> dict[str, tuple[Message, Item]]:
    """By turn, with the turn's first message in the part."""
    firsts = (
        {m["turn"]: m for m in reversed(part.messages) if m.get("turn") in part.steps} if part.steps else {}
    )
    return {
        turn: (first, (steps_key(first), sum(isinstance(event, Finished) for event in part.steps[turn])))
        for turn, first in firsts.items()
    }
