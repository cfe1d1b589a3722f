"""A keyword index of passages, in SQLite's FTS5. It holds positions, and the text stays in the messages."""

import itertools
import json
import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.passages import Passage, split
from repomaster.shared.recall.terms import indexed_text

Scores = dict[Passage, float]

_EXTRA_ANSWERS = 6
_HITS = 200
_SCORED = 3000  # BM25 costs over a microsecond a matching passage
_COMMON_TERMS = 4  # each costs a pass over all its passages
_COMMON_SHARE, _COMMON_WEIGHT = 0.25, 0.2

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS passages(id INTEGER PRIMARY KEY, message, start, stop, opening, closing);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co Mc Mn'"
    );
"""
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
_HOLDERS = "SELECT rowid FROM words WHERE words MATCH ?"
_SEARCH = """
    SELECT * FROM (
        SELECT rowid AS id, -bm25(words) AS score FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?
    ) ORDER BY score DESC, id DESC LIMIT ?
"""


def settled(messages: Sequence[Message]) -> int:
    """Where the last exchange begins. It is always sent and `retry` may take it back, so it is not indexed.

    It has two messages or more, so that an unanswered question does not push out the answer before it.
    """
    latest = max(len(messages) - 2, 0)
    candidates = range(latest, max(latest - _EXTRA_ANSWERS, 0) - 1, -1) if messages else ()
    return next((number for number in candidates if messages[number]["role"] == "user"), latest)


class KeywordIndex:
    """Passages are numbered from 0 in the order of the conversation. The caller commits."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.executescript(_SCHEMA)
        self.size: int = db.execute("SELECT coalesce(max(id) + 1, 0) FROM passages").fetchone()[0]

    def add(self, first: int, messages: Iterable[Message]) -> None:
        """Index the next messages, of which the first has the number `first`."""
        for number, message in enumerate(messages, first):
            text, time = message["content"], message.get("time", "")
            for passage in split(number, text):
                words = indexed_text(text[passage.start : passage.stop], time)
                self._db.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)", (self.size, *passage))
                self._db.execute("INSERT INTO words(rowid, text) VALUES (?, ?)", (self.size, words))
                self.size += 1

    def search(self, terms: Sequence[str]) -> Scores:
        phrases = ['"{}"'.format(term.replace('"', '""')) for term in terms]
        is_small = self.size <= _SCORED
        query = " OR ".join(phrases) if is_small else self._narrow_query(phrases)
        scores: dict[int, float] = dict(self._db.execute(_SEARCH, (query, _SCORED, _HITS))) if query else {}
        if is_small:
            gains = self._gains_from_common(phrases)
            scores = {number: score * (1 + gains[number]) for number, score in scores.items()}
        return self.resolve(scores)

    def resolve(self, scores: dict[int, float]) -> Scores:
        """Scores by passage, from scores by its number."""
        return {passage: scores[number] for number, passage in self.passages(scores).items()}

    def passages(self, numbers: Iterable[int]) -> dict[int, Passage]:
        rows = self._db.execute(
            "SELECT * FROM passages WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id",
            (json.dumps(list(numbers)),),
        )
        return {row[0]: Passage(*row[1:]) for row in rows}

    def _gains_from_common(self, phrases: list[str]) -> dict[int, float]:
        """FTS5 gives no weight to a term that half the passages have, yet a name like that halves the choice.

        The gain is what its rarity lacks beside the form of BM25 that stays positive.
        """
        gains: dict[int, float] = defaultdict(float)
        for phrase, repeats in Counter(phrases).items():
            (count,) = self._db.execute(_COUNT, (phrase, self.size)).fetchone()
            if count > self.size * _COMMON_SHARE:
                odds = (self.size - count + 0.5) / (count + 0.5)
                gain = _COMMON_WEIGHT * repeats * (math.log1p(odds) - max(math.log(odds), 0))
                for (number,) in self._db.execute(_HOLDERS, (phrase,)):
                    gains[number] += gain
        return gains

    def _narrow_query(self, phrases: list[str]) -> str:
        """In a large index the rarest terms choose the passages, and commoner ones only help to rank them."""
        limit = min(3 * _SCORED, 20 * _SCORED // max(len(phrases), 1))
        counts = {phrase: self._db.execute(_COUNT, (phrase, limit)).fetchone()[0] for phrase in phrases}
        ranked = sorted(filter(counts.get, phrases), key=counts.__getitem__)
        useful = [phrase for phrase in ranked if counts[phrase] < limit] or ranked[:2]
        totals = itertools.accumulate(counts[phrase] for phrase in useful)
        rare = max(sum(total <= _SCORED for total in totals), 1)
        choosing, ranking = " OR ".join(useful[:rare]), " OR ".join(useful[: rare + _COMMON_TERMS])
        return choosing if choosing == ranking else f"({choosing}) AND ({ranking})"
