"""Sharing a budget between the summary, the recent turns and recalled passages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from repomaster.daemon.models.protocol import LEAD_IN
from repomaster.shared.messages import Message, with_history
from repomaster.shared.recall.passages import beginning
from repomaster.shared.recall.window import (
    exchange_chars,
    fits,
    recent_turns,
    size,
    window_chars,
    window_start,
)

_WRAPPER = len(with_history("", ""))
_USEFUL_WINDOW = 3000  # characters
_SHORTEST_SUMMARY, _LONGEST_SUMMARY = 100, 4000
_KEPT_ENDING = 150  # characters, enough for "continue"


@dataclass(frozen=True)
class Context:
    summary: str  # with its label, for the system prompt
    recent: list[Message]
    recalled: str  # goes with the question
    sources: list[dict[str, Any]] = field(default_factory=list)  # each recalled message's place and ids
    quotes: tuple[str, ...] = ()  # the ids of the messages that `recalled` has words of


@dataclass(frozen=True)
class Layout:
    budget: int
    keep_prefix: bool  # the model reads slowly, so each prompt should begin as the one before did
    alone: bool  # no other conversation is in scope

    def start(self, messages: Sequence[Message]) -> tuple[int, bool]:
        """Where the recent turns begin, and whether they are the whole session."""
        if self.fits_whole(messages):
            return 0, True
        # A slow model reads the window anew after each step, so its window grows longer and falls further.
        most = self._long_window if self.keep_prefix else window_chars(self.budget)
        return window_start(messages, most, most // (8 if self.keep_prefix else 3)), False

    def fits_whole(self, messages: Sequence[Message]) -> bool:
        most = self.budget if self.alone else self._long_window
        return fits(messages, most) and _chars(_dated(messages)) <= most

    def recent(
        self, messages: Sequence[Message], start: int, whole: bool, terms: Sequence[str]
    ) -> list[Message]:
        if whole:
            return _dated(messages[start:])
        most = self._long_window if self.keep_prefix else exchange_chars(self.budget)
        turns = (self.keep_prefix and _with_answer_cut(messages[start:], most)) or recent_turns(
            messages, start, terms, most
        )
        room = self.budget - summary_chars(self.budget)
        return next((each for each in (_dated(turns), turns) if _chars(each) <= room), [])

    def widened(self, messages: Sequence[Message], summary: str, recent: list[Message]) -> list[Message]:
        """A small budget keeps few recent turns, to leave room for recall. When that has nothing, more go."""
        most = min(self.budget // 2, _USEFUL_WINDOW)
        if self.keep_prefix or most <= window_chars(self.budget):
            return recent
        wider = _dated(messages[window_start(messages, most, most) :])
        return wider if len(wider) > len(recent) and _chars(wider) + len(summary) <= self.budget else recent

    def room_for_recall(self, summary: str, recent: Sequence[Message]) -> int:
        return self.budget - len(summary) - _chars(recent) - _WRAPPER

    @property
    def _long_window(self) -> int:
        return self.budget - summary_chars(self.budget) - self.budget // 5


def summary_chars(budget: int) -> int:
    """The summary's share of a budget, with its label."""
    return min(budget // 8, _LONGEST_SUMMARY) if budget // 8 >= _SHORTEST_SUMMARY else 0


def _with_answer_cut(turns: Sequence[Message], chars: int) -> list[Message]:
    """The turns with their overlong last answer cut once, near its end. Nothing where that would not do.

    A slow model has the answer in its prompt cache, and must read again whatever follows the first gap.
    """
    room = chars - size(turns[:-1]) - size([{"role": "", "content": ""}])
    if not turns or turns[-1]["role"] != "assistant" or not chars // 2 <= room < len(turns[-1]["content"]):
        return []
    text, ending = turns[-1]["content"], min(_KEPT_ENDING, room // 4)
    return [
        *turns[:-1],
        {**turns[-1], "content": beginning(text, room - ending) + text[len(text) - ending :]},
    ]


def _dated(turns: Sequence[Message]) -> list[Message]:
    """Where the day changes, a question says its own: "tomorrow" means little without it."""
    day, dated = date.today().isoformat(), []
    for message in turns:
        if message["role"] == "user" and (asked := message.get("time", "")[:10]) not in ("", day):
            day, message = asked, {**message, "content": f"[{asked}] {message['content']}"}
        dated.append(message)
    return dated


def _chars(recent: Sequence[Message]) -> int:
    return size(recent) + (len(LEAD_IN) if recent and recent[0]["role"] != "user" else 0)
