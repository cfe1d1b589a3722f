"""The passages and facts that went with a question, so that a follow-up can begin as that request did."""

from collections.abc import Iterable
from typing import NamedTuple

from repomaster.daemon.journal.events import Told

_KEPT_TURNS = 64
_KEPT_FACTS = 1000  # every question has some


class SentPassages(NamedTuple):
    reader: object  # the model and the reach that they were recalled for; they are given to no other
    text: str
    quotes: tuple[str, ...]


class RecalledPassages:
    """In memory alone: they are other conversations' words, and a prompt cache lasts only minutes."""

    def __init__(self) -> None:
        self._by_turn: dict[str, SentPassages] = {}
        self.facts: dict[str, Told] = {}  # by turn id

    def keep(self, turn: str, passages: SentPassages) -> None:
        self._by_turn[turn] = passages
        if len(self._by_turn) > _KEPT_TURNS:
            del self._by_turn[next(iter(self._by_turn))]

    def keep_facts(self, turn: str, told: Told) -> None:
        self.facts[turn] = told
        if len(self.facts) > _KEPT_FACTS:
            del self.facts[next(iter(self.facts))]

    def sent_to(self, reader: object, turns: Iterable[str]) -> dict[str, SentPassages]:
        return {turn: kept for turn in turns if (kept := self._by_turn.get(turn)) and kept.reader == reader}

    def clear(self) -> None:
        self._by_turn.clear()
        self.facts.clear()
