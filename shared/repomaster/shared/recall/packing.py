"""Choosing entries and passages within a budget, and reading their text."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from repomaster.shared.messages import Message
from repomaster.shared.recall import entries
from repomaster.shared.recall.index import Index, StoredPassage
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
        chars, first = self._columns.chars.item(entry), self._columns.first.item(entry)
        if chars > most or not self._pay(entry, chars):
            return False
        self._passages[entry] = set(range(first, first + self._columns.count.item(entry)))
        return True

    def add_passage(self, passage: int) -> bool:
        entry = self._columns.entry_of.item(passage)
        if passage in self._passages.get(entry, ()):
            return True
        if self._columns.count.item(entry) == 1:
            return self.add_whole(entry, self.room)
        if not self._pay(
            entry, self._costs.get(entry, 0) + self._columns.passage_chars.item(passage) + _CUT_CHARS
        ):
            return False
        self._passages.setdefault(entry, set()).add(passage)
        return True

    def add_opening(self, entry: int, chars: int) -> bool:
        if self._columns.chars.item(entry) <= chars:
            return self.add_whole(entry, chars)
        if entry in self or not self._pay(entry, chars + 1):
            return False
        self._passages[entry], self._clipped[entry] = {self._columns.first.item(entry)}, chars
        return True

    def excerpts(self) -> list[Excerpt]:
        stored = self._index.passages([id for ids in self._passages.values() for id in ids])
        times, columns = self._index.times(list(self._passages)), self._columns
        excerpts = []
        for entry, ids in self._passages.items():
            first, traits = columns.first.item(entry), columns.traits.item(entry)
            text = _joined(stored, ids, range(first, first + columns.count.item(entry)), traits)
            if entry in self._clipped:
                text = " ".join(text.split())[: self._clipped[entry]] + "…"
            message: Message = {"role": "user" if traits & entries.USER else "assistant", "content": text}
            message |= {"time": times[entry]} if times[entry] else {}
            message |= {"status": "incomplete"} if traits & entries.UNFINISHED else {}
            place = columns.conversation.item(entry), columns.number.item(entry), columns.moment.item(entry)
            excerpts.append(Excerpt(*place, message))
        return excerpts

    def _pay(self, entry: int, chars: int) -> bool:
        """Let an entry's text grow to `chars`. A new one brings its label, and a heading or a blank line."""
        extra = chars - self._costs.get(entry, 0)
        heading = self._columns.conversation.item(entry), self._columns.day.item(entry)
        if entry not in self._costs:
            traits = self._columns.traits.item(entry)
            extra += len("\nUser: " if traits & entries.USER else "\nAssistant: ") + 1
            extra += len(" (unfinished)") if traits & entries.UNFINISHED else 0
            extra += 0 if heading in self._headings else self._heading_chars(heading[0])
        if extra > self.room:
            return False
        self.room -= extra
        self._costs[entry] = chars
        self._headings.add(heading)
        return True


def _joined(stored: Mapping[int, StoredPassage], chosen: set[int], every: range, traits: int) -> str:
    if len(chosen) == len(every) and not traits & (entries.CUT_BEFORE | entries.CUT_AFTER):
        return "".join([stored[id].text for id in every])
    # A stand-in for the message, in which one character takes the place of each passage left out.
    text, spans = "." if traits & entries.CUT_BEFORE else "", []
    for id in every:
        if id in chosen:
            spans.append(Passage(0, len(text), len(text) + len(stored[id].text), *stored[id][1:]))
        text += stored[id].text if id in chosen else "."
    return excerpt(text + ("." if traits & entries.CUT_AFTER else ""), spans)
