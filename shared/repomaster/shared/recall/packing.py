"""Choosing entries and passages within a budget, and reading their text."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import NamedTuple

from repomaster.shared.messages import Message
from repomaster.shared.recall import entries
from repomaster.shared.recall.index import Index, StoredPassage
from repomaster.shared.recall.passages import GAP, Passage, excerpt, open_fence
from repomaster.shared.recall.transcript import label
from repomaster.shared.timeline import parse_time

_CUT_CHARS = 2 * len(GAP) + 20  # the marks and code fences around a passage
_LABEL_CHARS, _SCRAP_CHARS = 40, 100


class Excerpt(NamedTuple):
    conversation: int
    number: int
    moment: int
    message: Message  # with only the chosen text


def by_message(excerpts: list[Excerpt]) -> list[Excerpt]:
    """With the parts of one very long message joined."""
    joined: dict[tuple[int, int], Excerpt] = {}
    for part in excerpts:
        if (first := joined.setdefault(part[:2], part)) is not part:
            first.message["content"] += "\n" + part.message["content"]
    return list(joined.values())


class Selection:
    """What was chosen, in that order, and the room that its transcript leaves."""

    def __init__(
        self, index: Index, chars: int, heading_chars: Callable[[int], int], zone: tzinfo | None = None
    ) -> None:
        """`heading_chars` gives the length of the line that says where and when, for a conversation."""
        self.room, self._heading_chars, self._zone = chars, heading_chars, zone
        self._index, self._columns = index, index.columns
        self._chosen: dict[int, dict[int, int]] = {}  # by entry: how many characters of each passage
        self._costs: dict[int, int] = {}
        self._headings: set[tuple[int, int]] = set()

    def add_whole(self, entry: int, most: float) -> bool:
        """Take it if it fits and has at most that many characters."""
        chars, first = self._columns.chars.item(entry), self._columns.first.item(entry)
        if chars > most or not self._pay(entry, chars):
            return False
        lengths = self._columns.passage_chars[first : first + self._columns.count.item(entry)]
        self._chosen[entry] = dict(enumerate(lengths.tolist(), first))
        return True

    def add_passage(self, passage: int, most: int = 2**31) -> bool:
        """Take it, or so many characters of it, if that fits."""
        entry, whole = self._columns.entry_of.item(passage), self._columns.passage_chars.item(passage)
        chars, held = min(whole, most), self._chosen.get(entry, {}).get(passage)
        if held is not None and held >= chars:
            return True
        if chars == self._columns.chars.item(entry):
            return self.add_whole(entry, chars)
        if not self._pay(entry, self._costs.get(entry, 0) + chars + (_CUT_CHARS if held is None else -held)):
            return False
        self._chosen.setdefault(entry, {})[passage] = chars
        return True

    def add_start(self, passage: int, most: int) -> bool:
        """Take as much of it as fits, unless that is a scrap."""
        left = min(most, self.room - _CUT_CHARS - _LABEL_CHARS)
        return self.add_passage(passage, most) or (left >= _SCRAP_CHARS and self.add_passage(passage, left))

    def add_opening(self, entry: int, chars: int) -> bool:
        return self.add_whole(entry, chars) or self.add_passage(self._columns.first.item(entry), chars)

    def passages(self) -> set[int]:
        """Those of which at least half was taken."""
        chosen = (pair for passages in self._chosen.values() for pair in passages.items())
        return {id for id, chars in chosen if 2 * chars >= self._columns.passage_chars.item(id)}

    def excerpts(self) -> list[Excerpt]:
        stored = self._index.passages([id for ids in self._chosen.values() for id in ids])
        times, columns = self._index.times(list(self._chosen)), self._columns
        excerpts = []
        for entry, chosen in self._chosen.items():
            first, traits = columns.first.item(entry), columns.traits.item(entry)
            text = _joined(stored, chosen, range(first, first + columns.count.item(entry)), traits)
            message: Message = {**_speaker(traits), "content": text}
            message |= {"time": _local(times[entry], self._zone)} if times[entry] else {}
            place = columns.conversation.item(entry), columns.number.item(entry), columns.moment.item(entry)
            excerpts.append(Excerpt(*place, message))
        return excerpts

    def _pay(self, entry: int, chars: int) -> bool:
        """Let an entry's text grow to `chars`. A new one brings its label, and a heading or a blank line."""
        extra = chars - self._costs.get(entry, 0)
        heading = self._columns.conversation.item(entry), self._columns.day.item(entry)
        if entry not in self._costs:
            extra += len(label(_speaker(self._columns.traits.item(entry)))) + 2
            extra += 0 if heading in self._headings else self._heading_chars(heading[0])
        if extra > self.room:
            return False
        self.room -= extra
        self._costs[entry] = chars
        self._headings.add(heading)
        return True


def _speaker(traits: int) -> Message:
    """A message without text, from which its label can be made."""
    message: Message = {"role": "user" if traits & entries.USER else "assistant", "content": ""}
    message |= {"status": "incomplete"} if traits & entries.UNFINISHED else {}
    message |= {"undone": "yes"} if traits & entries.UNDONE else {}
    return message


def _local(time: str, zone: tzinfo | None) -> str:
    """The same moment by the user's clock. A time that names no zone is taken to be by it already."""
    parsed = parse_time(time)
    local = parsed.astimezone(zone) if parsed and parsed.tzinfo else None
    return (
        local.isoformat("T", "seconds")
        if parsed and local and local.utcoffset() != parsed.utcoffset()
        else time
    )


def _joined(stored: Mapping[int, StoredPassage], chosen: Mapping[int, int], every: range, traits: int) -> str:
    # A stand-in for the message, in which one character takes the place of each passage left out.
    text, spans = "." if traits & entries.CUT_BEFORE else "", []
    for id in every:
        if id in chosen:
            whole, opening, closing = stored[id]
            if chosen[id] < len(whole):
                closing = open_fence(f"{opening}\n{whole[: chosen[id]]}")
            spans.append(Passage(0, len(text), len(text) + chosen[id], opening, closing))
        text += stored[id].text if id in chosen else "."
    return excerpt(text + ("." if traits & entries.CUT_AFTER else ""), spans)
