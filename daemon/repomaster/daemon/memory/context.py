"""Sharing a budget between the summary, the recent turns and recalled passages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from repomaster.daemon.memory.summary import labelled, summary_chars
from repomaster.daemon.models.alternation import LEAD_IN
from repomaster.shared.messages import Message, with_history
from repomaster.shared.recall.index import Scores
from repomaster.shared.recall.packing import pack
from repomaster.shared.recall.ranking import fuse, spread, surest
from repomaster.shared.recall.transcript import transcript
from repomaster.shared.recall.window import (
    exchange_chars,
    fits,
    recent_turns,
    size,
    window_chars,
    window_start,
)

_WRAPPER = len(with_history("", ""))
_FRAME = _WRAPPER + 100  # a date, a speaker, gaps and fences


@dataclass(frozen=True)
class Context:
    summary: str  # with its label, for the system prompt
    recent: list[Message]
    recalled: str  # goes with the question
    sources: list[dict[str, Any]] = field(
        default_factory=list
    )  # the conversation, mode, number and time of each


@dataclass(frozen=True)
class Found:
    by_words: Scores = field(default_factory=dict)
    by_meaning: Scores = field(default_factory=dict)


def fits_whole(messages: Sequence[Message], budget: int) -> bool:
    return not messages or fits(messages, budget - _lead_in(messages))


def recent_start(messages: Sequence[Message], budget: int, steady: bool) -> int:
    """A slow model reads the window anew after each step, so its window grows longer and falls further."""
    most = _steady_window(budget) if steady else window_chars(budget)
    return window_start(messages, most, most // (8 if steady else 3))


def compose(
    messages: Sequence[Message], terms: Sequence[str], budget: int, found: Found, summary: str, steady: bool
) -> Context:
    start = recent_start(messages, budget, steady)
    summary = labelled(summary, budget)
    recent = recent_turns(
        messages, start, terms, _steady_window(budget) if steady else exchange_chars(budget)
    )
    room = budget - len(summary) - size(recent) - _lead_in(recent)
    if room < 0:  # a budget of a few dozen characters
        return Context("", [], "")
    if steady:
        scores = surest(found.by_words, found.by_meaning, messages, start, terms)
        longest = max((passage.stop - passage.start for passage in scores), default=0)
        room = min(room, max(_steady_recall(budget), longest + _FRAME))
    else:
        scores = spread(fuse(found.by_words, found.by_meaning), messages, start)
    recalled = pack(scores, messages, start, room - _WRAPPER, {}, fill=not steady)
    return Context(summary, recent, transcript(recalled))


def _lead_in(recent: Sequence[Message]) -> int:
    return len(LEAD_IN) if recent and recent[0]["role"] != "user" else 0


def _steady_recall(budget: int) -> int:
    return budget // 5


def _steady_window(budget: int) -> int:
    return budget - summary_chars(budget) - _steady_recall(budget)
