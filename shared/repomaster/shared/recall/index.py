"""A keyword index of passages, in SQLite's FTS5. It holds positions, and the text stays in the messages."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.passages import Passage, split
from repomaster.shared.recall.terms import indexed_text

Scores = dict[Passage, float]

_HITS = 200
_SCORED = 5000  # BM25 costs about a microsecond a matching passage
_COMMON_TERMS = 4  # each costs a pass over all its passages

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS passages(id INTEGER PRIMARY KEY, message, start, stop, opening, closing);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co Mc Mn'"
    );
"""
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
_SEARCH = """
    SELECT * FROM (
        SELECT rowid AS id, -bm25(words) AS score FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?
    ) ORDER BY score DESC, id DESC LIMIT ?
"""


def settled(messages: Sequence[Message]) -> int:
    """How many messages to index. The last two are always sent, and `retry` may take them back."""
    return max(len(messages) - 2, 0)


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
        query = self._query(['"{}"'.format(term.replace('"', '""')) for term in terms])
        return self.resolve(dict(self._db.execute(_SEARCH, (query, _SCORED, _HITS)))) if query else {}

    def resolve(self, scores: dict[int, float]) -> Scores:
        """Scores by passage, from scores by its number."""
        return {passage: scores[number] for number, passage in self.passages(scores).items()}

    def passages(self, numbers: Iterable[int]) -> dict[int, Passage]:
        rows = self._db.execute(
            "SELECT * FROM passages WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id",
            (json.dumps(list(numbers)),),
        )
        return {row[0]: Passage(*row[1:]) for row in rows}

    def _query(self, phrases: list[str]) -> str:
        """In a large index the rarest terms choose the passages, and commoner ones only help to rank them."""
        if self.size <= _SCORED:
            return " OR ".join(phrases)
        limit = min(2 * _SCORED, 8 * _SCORED // max(len(phrases), 1))
        counts = {phrase: self._db.execute(_COUNT, (phrase, limit)).fetchone()[0] for phrase in phrases}
        rare: list[str] = []
        common: list[str] = []
        total = 0
        for phrase in sorted(filter(counts.get, phrases), key=counts.__getitem__):
            total += counts[phrase]
            is_rare = total <= _SCORED and counts[phrase] < limit
            (rare if is_rare or not rare else common).append(phrase)
        if not common:
            return " OR ".join(rare)
        return f"({' OR '.join(rare)}) AND ({' OR '.join(rare + common[:_COMMON_TERMS])})"
