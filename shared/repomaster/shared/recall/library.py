"""Recall for library users: keywords only, with no daemon, model or file."""

import json
import sqlite3
import weakref
from collections.abc import Sequence
from operator import eq, itemgetter
from typing import TYPE_CHECKING

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message, as_message
from repomaster.shared.recall.entries import entries_of
from repomaster.shared.recall.passages import beginning
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.recall.transcript import date_line, label, transcript
from repomaster.shared.recall.window import (
    exchange_chars,
    fits,
    last_exchange_start,
    recent_turns,
    window_chars,
    window_start,
)

if TYPE_CHECKING:
    from repomaster.shared.recall.index import Index

_BATCH = 2000  # messages
_CONTENT = itemgetter("content")


class Recall:
    """Keeps its index between calls and extends it as the conversation grows. For one thread at a time."""

    def __init__(self) -> None:
        self._index: Index | None = None
        self._indexed: list[str] = []

    def history(self, messages: Sequence[Message], question: str, history_chars: int) -> str:
        """The recent turns, after the older passages that the question needs."""
        if not messages:
            return ""
        if fits(messages, history_chars):
            whole = transcript(dict(enumerate(messages)))
            if len(whole) <= history_chars:
                return whole
        most = window_chars(history_chars) * 2 // 3  # the average of a window that moves in steps
        start = window_start(messages, most, most)
        recent = recent_turns(messages, start, question_terms(question), exchange_chars(history_chars))
        chosen = dict(reversed(list(enumerate(recent, start))))  # the last one added is the first to go
        if question:
            chosen |= self._recalled(messages, question, start, history_chars - len(transcript(chosen)) - 1)
        _extend_window(chosen, messages, start, history_chars)
        while chosen and len(transcript(chosen)) > history_chars:
            chosen.popitem()
        # Nothing is chosen when the budget is too small for a speaker's label.
        return transcript(chosen) or beginning(messages[-1]["content"], history_chars)

    def _recalled(
        self, messages: Sequence[Message], question: str, stop: int, chars: int
    ) -> dict[int, Message]:
        # These load numpy, which a history that fits its budget has no need of.
        from repomaster.shared.recall.packing import Selection, by_message
        from repomaster.shared.recall.query import Query, Scope
        from repomaster.shared.recall.retrieval import recall

        index = self._follow(messages)
        columns = index.columns
        allowed = columns.number[: columns.entries] < stop
        allowed[0] = False
        selection = Selection(index, chars, lambda _: len(date_line(messages[0])))
        recall(index, Query.of(question), Scope(allowed), selection, only_if_related=False)
        return {each.number: each.message for each in by_message(selection.excerpts())}

    def _follow(self, messages: Sequence[Message]) -> "Index":
        from repomaster.shared.recall.index import Index

        index, self._index = self._index, None  # an interrupted update leaves no half-made index behind
        # Strings are compared by identity first, so the text of an unchanged history is not read.
        unchanged = len(self._indexed) <= len(messages) and all(
            map(eq, self._indexed, map(_CONTENT, messages))
        )
        if index is None or not unchanged:
            db = sqlite3.connect(":memory:", check_same_thread=False)
            index, self._indexed = Index(db), []
            weakref.finalize(index, db.close)
        new = range(len(self._indexed), last_exchange_start(messages))
        for first in new[::_BATCH]:
            index.add(1, entries_of(messages, range(first, min(first + _BATCH, new.stop))))
        self._indexed += map(_CONTENT, messages[new.start : new.stop])
        self._index = index
        return index


def _extend_window(chosen: dict[int, Message], messages: Sequence[Message], start: int, chars: int) -> None:
    """Room that is left goes to the messages just before the recent ones."""
    room = chars - len(transcript(chosen))
    for number in reversed(range(start)):
        if number not in chosen:
            room -= len(label(messages[number])) + len(messages[number]["content"]) + 1
            if room < 0:
                return
            chosen[number] = messages[number]


def optimize_execution(
    history: Sequence[Message] | str, question: str = "", history_chars: int = 8000
) -> str:
    """The part of a history that a question needs, in at most `history_chars` characters.

    `history` is a list of messages or its JSON text. Without a question, the latest messages are chosen.
    """
    try:
        given = json.loads(history) if isinstance(history, str) else history
    except ValueError as error:
        raise UsageError(
            f"The history is not JSON ({error}); pass the messages or their JSON text."
        ) from error
    if not isinstance(given, Sequence) or not all(map(_is_message, given)):
        raise UsageError("The history must be a list of messages, each with a text `role` and `content`.")
    messages = [
        as_message({key: value for key, value in item.items() if isinstance(value, str)}) for item in given
    ]
    return Recall().history(messages, question, history_chars)


def _is_message(item: object) -> bool:
    return (
        isinstance(item, dict) and isinstance(item.get("role"), str) and isinstance(item.get("content"), str)
    )
