"""Recall for library users: keywords only, with no daemon, model or file."""

import json
import sqlite3
import weakref
from collections.abc import Sequence
from operator import eq, itemgetter

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message
from repomaster.shared.recall.index import KeywordIndex, settled
from repomaster.shared.recall.packing import pack
from repomaster.shared.recall.passages import clip
from repomaster.shared.recall.ranking import spread
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.recall.transcript import transcript
from repomaster.shared.recall.window import exchange_chars, fits, recent_turns, window_chars, window_start

_CONTENT = itemgetter("content")


class Recall:
    """Keeps its index between calls and extends it as the conversation grows. For one thread at a time."""

    def __init__(self) -> None:
        self._index: KeywordIndex | None = None
        self._indexed: list[str] = []

    def history(self, messages: Sequence[Message], question: str, history_chars: int) -> str:
        """The recent turns, after the older passages that the question needs."""
        if not messages:
            return ""
        if fits(messages, history_chars):
            whole = transcript(dict(enumerate(messages)))
            if len(whole) <= history_chars:
                return whole
        terms = question_terms(question)
        most = window_chars(history_chars) * 2 // 3  # the average of a window that moves in steps
        start = window_start(messages, most, most)
        recent = recent_turns(messages, start, terms, exchange_chars(history_chars))
        scores = spread(self._follow(messages).search(terms) if terms else {}, messages, start)
        chosen = pack(scores, messages, start, history_chars, dict(enumerate(recent, start)))
        # Nothing is chosen when the budget is too small for a speaker's label.
        return transcript(chosen) or clip(messages[-1]["content"], history_chars)

    def _follow(self, messages: Sequence[Message]) -> KeywordIndex:
        index, self._index = self._index, None  # an interrupted update leaves no half-made index behind
        # Strings are compared by identity first, so the text of an unchanged history is not read.
        unchanged = len(self._indexed) <= len(messages) and all(
            map(eq, self._indexed, map(_CONTENT, messages))
        )
        if index is None or not unchanged:
            db = sqlite3.connect(":memory:", check_same_thread=False)
            index, self._indexed = KeywordIndex(db), []
            weakref.finalize(index, db.close)
        new = messages[len(self._indexed) : settled(messages)]
        index.add(len(self._indexed), new)
        self._indexed += map(_CONTENT, new)
        self._index = index
        return index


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
    messages = [{key: value for key, value in item.items() if isinstance(value, str)} for item in given]
    return Recall().history(messages, question, history_chars)


def _is_message(item: object) -> bool:
    return (
        isinstance(item, dict) and isinstance(item.get("role"), str) and isinstance(item.get("content"), str)
    )
