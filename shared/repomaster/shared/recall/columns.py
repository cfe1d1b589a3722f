"""The numbers that ranking needs of every entry and passage, in arrays. Their text stays on disk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repomaster.shared.recall.entries import DURING, SAID, USER

Array = NDArray[Any]

_UNDATED_SITTING = 32  # messages
_TURN_MESSAGES = 12  # how far before a reply its request is looked for


def grown(values: Array, size: int) -> Array:
    """The array with room for `size` rows. New pages cost no memory until they are written."""
    if size <= len(values):
        return values
    larger = np.zeros((size + size // 2 + 64, *values.shape[1:]), values.dtype)
    larger[: len(values)] = values
    return larger


def look_up(keys: Array, values: Array, wanted: Array) -> Array:
    """The value of each wanted key, and 0 where there is none. `keys` is sorted."""
    if not len(keys):
        return np.zeros(wanted.shape, values.dtype)
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], 0)


def largest(values: Array, count: int) -> Array:
    """The positions of the largest values, in no order."""
    if len(values) <= count or not count:
        return np.arange(min(len(values), count))
    return np.argpartition(values, -count)[-count:]


class Columns:
    """Each array is indexed by an id. Id 0 is nothing, and a removed entry is in conversation 0."""

    # In the order of the rows that `add_entries` takes, after the id.
    ENTRY_FIELDS = ("conversation", "number", "moment", "day", "traits", "chars", "project", "first", "count")

    def __init__(self) -> None:
        self.entries = self.passages = 1  # the next ids
        self.conversation: Array = np.zeros(1, np.int32)
        self.number: Array = np.zeros(1, np.int32)
        self.moment: Array = np.zeros(1, np.int64)
        self.day: Array = np.zeros(1, np.int32)
        self.traits: Array = np.zeros(1, np.uint8)
        self.chars: Array = np.zeros(1, np.int32)
        self.project: Array = np.zeros(1, np.int64)
        self.first: Array = np.zeros(1, np.int32)  # an entry's passages have consecutive ids
        self.count: Array = np.zeros(1, np.int32)
        self.entry_of: Array = np.zeros(1, np.int32)  # by passage
        self.passage_chars: Array = np.zeros(1, np.int16)
        self.kind: Array = np.zeros(1, np.int8)
        self._order: Array = np.zeros(1, np.int32)  # ids by conversation and number
        self._keys: Array = np.zeros(1, np.int64)
        self._ordered = 1  # ids from this one on are not in the order yet

    def add_entries(self, rows: Array) -> None:
        ids = rows[:, 0]
        self.entries = max(self.entries, int(ids.max()) + 1)
        for name, values in zip(self.ENTRY_FIELDS, rows.T[1:], strict=True):
            column = grown(getattr(self, name), self.entries)
            column[ids] = values
            setattr(self, name, column)

    def add_passages(self, rows: Array) -> None:
        """Each row has a passage's id, its entry, its length and its kind."""
        ids = rows[:, 0]
        self.passages = max(self.passages, int(ids.max()) + 1)
        self.entry_of = grown(self.entry_of, self.passages)
        self.passage_chars = grown(self.passage_chars, self.passages)
        self.kind = grown(self.kind, self.passages)
        self.entry_of[ids], self.passage_chars[ids], self.kind[ids] = rows.T[1:]

    def remove(self, ids: list[int]) -> None:
        self.conversation[ids] = 0
        self._ordered = 0

    def renumber(self, numbers: dict[int, int]) -> None:
        self.number[list(numbers)] = list(numbers.values())
        self._ordered = 0

    def passages_of(self, ids: Array) -> Array:
        counts = self.count[ids]
        passages: Array = np.repeat(self.first[ids] + counts - np.cumsum(counts), counts) + np.arange(
            counts.sum()
        )
        return passages

    def closing_first(self, entry: int) -> list[int]:
        """Its passages: the closing reply, its other conclusions, and then its asides and actions, the last first."""
        passages = self.passages_of(np.array([entry]))
        is_other = self.kind[passages] != SAID
        ordered: list[int] = passages[np.lexsort((-np.cumsum(is_other), is_other))].tolist()
        return ordered

    def turn(self, entry: int, allowed: Array) -> tuple[int, int]:
        """The request and the reply of which this entry is one. The other is 0 if it is missing."""
        row = self.around(np.array([entry]), _TURN_MESSAGES)[0, : _TURN_MESSAGES + 2]
        traits, ids = self.traits[row], row * allowed[row]
        if self.traits[entry] & USER:
            return entry, 0 if traits[-1] & USER else int(ids[-1])
        return max([0, *ids[:-2][traits[:-2] & (USER | DURING) == USER][-1:].tolist()]), entry

    def in_conversation(self, conversation: int, start: int = 0) -> Array:
        """Its entries in order, from the message with that number on."""
        self.sort()
        low, high = np.searchsorted(self._keys, [conversation << 32 | start, conversation + 1 << 32])
        return self._order[low:high]

    def around(self, ids: Array, reach: int) -> Array:
        """A row for each entry, with it in the middle of its neighbours. Those of another conversation are 0."""
        self.sort()
        at = np.searchsorted(self._keys, self._key(ids))[:, None] + np.arange(-reach, reach + 1)
        rows = self._order[np.where(at < len(self._order), np.maximum(at, 0), 0)]
        rows[:, reach] = ids  # the parts of one message share a key
        return np.where(self.conversation[rows] == self.conversation[ids][:, None], rows, 0)

    def sitting(self, ids: Array) -> Array:
        """A number that the entries of one day of one conversation share."""
        day = np.where(self.day[ids] > 0, self.day[ids], 2**30 + self.number[ids] // _UNDATED_SITTING)
        keys: Array = self.conversation[ids].astype(np.int64) << 32 | day
        return keys

    def sort(self) -> None:
        """Bring the order up to date. That is quick after an append."""
        if self._ordered == self.entries:
            return
        ids = np.arange(self._ordered, self.entries, dtype=np.int32)
        keys = self._key(ids)
        rising = np.argsort(keys, kind="stable")
        ids, keys = ids[rising], keys[rising]
        if self._ordered:
            at = np.searchsorted(self._keys, keys, side="right")
            ids, keys = np.insert(self._order, at, ids), np.insert(self._keys, at, keys)
        self._order, self._keys, self._ordered = ids, keys, self.entries

    def _key(self, ids: Array) -> Array:
        keys: Array = self.conversation[ids].astype(np.int64) << 32 | self.number[ids]
        return keys
