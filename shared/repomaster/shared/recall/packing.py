"""Choosing entries and passages within a budget, and reading their text."""

from collections.abc import Callable
from typing import NamedTuple

from repomaster.shared.messages import Message
from repomaster.shared.recall import entries
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.passages import GAP, Passage, excerpt

_CUT_CHARS = 2 * len(GAP) + 20  # the marks and code fences around a passage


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

    def __init__(self, index: Index, chars: int, heading_chars: Callable[[int], int]) -> None:
        """`heading_chars` gives the length of the line that says where and when, for a conversation."""
        self.room = chars
        self._index, self._columns, self._heading_chars = index, index.columns, heading_chars
        self._passages: dict[int, set[int]] = {}
        self._clipped: dict[int, int] = {}
        self._costs: dict[int, int] = {}
        self._headings: set[tuple[int, int]] = set()

    def __contains__(self, entry: int) -> bool:
        return entry in self._passages

    def add_whole(self, entry: int, most: float) -> bool:
        """Take it if it fits and has at most that many characters. It replaces its passages."""
        chars, first = int(self._columns.chars[entry]), int(self._columns.first[entry])
        if chars > most or not self._pay(entry, chars):
            return False
        self._passages[entry] = set(range(first, first + self._columns.count[entry]))
        return True

    def add_passage(self, passage: int) -> bool:
        entry = int(self._columns.entry_of[passage])
        if passage in self._passages.get(entry, ()):
            return True
        if self._columns.count[entry] == 1:
            return self.add_whole(entry, self.room)
        if not self._pay(
            entry, self._costs.get(entry, 0) + int(self._columns.passage_chars[passage]) + _CUT_CHARS
        ):
            return False
        self._passages.setdefault(entry, set()).add(passage)
        return True

    def add_opening(self, entry: int, chars: int) -> bool:
        if self._columns.chars[entry] <= chars:
            return self.add_whole(entry, chars)
        if entry in self or not self._pay(entry, chars + 1):
            return False
        self._passages[entry], self._clipped[entry] = {int(self._columns.first[entry])}, chars
        return True

    def excerpts(self) -> list[Excerpt]:
        stored = self._index.passages([id for ids in self._passages.values() for id in ids])
        times, columns = self._index.times(list(self._passages)), self._columns
        excerpts = []
        for entry, ids in self._passages.items():
            first, traits = int(columns.first[entry]), int(columns.traits[entry])
            # A stand-in for the message, in which one character takes the place of each passage left out.
            text, spans = "." if traits & entries.CUT_BEFORE else "", []
            for id in range(first, first + columns.count[entry]):
                if id in ids:
                    spans.append(Passage(0, len(text), len(text) + len(stored[id].text), *stored[id][1:]))
                text += stored[id].text if id in ids else "."
            text = excerpt(text + ("." if traits & entries.CUT_AFTER else ""), spans)
            if entry in self._clipped:
                text = " ".join(text.split())[: self._clipped[entry]] + "…"
            message = {"role": "user" if traits & entries.USER else "assistant", "content": text}
            message |= {"time": times[entry]} if times[entry] else {}
            message |= {"status": "incomplete"} if traits & entries.UNFINISHED else {}
            place = columns.conversation[entry], columns.number[entry], columns.moment[entry]
            excerpts.append(Excerpt(int(place[0]), int(place[1]), int(place[2]), message))
        return excerpts

    def _pay(self, entry: int, chars: int) -> bool:
        """Let an entry's text grow to `chars`. A new one brings its label, and a heading or a blank line."""
        extra = chars - self._costs.get(entry, 0)
        heading = int(self._columns.conversation[entry]), int(self._columns.day[entry])
        if entry not in self._costs:
            traits = self._columns.traits[entry]
            extra += len("\nUser: " if traits & entries.USER else "\nAssistant: ") + 1
            extra += len(" (unfinished)") if traits & entries.UNFINISHED else 0
            extra += 0 if heading in self._headings else self._heading_chars(heading[0])
        if extra > self.room:
            return False
        self.room -= extra
        self._costs[entry] = chars
        self._headings.add(heading)
        return True
