"""The keyword table, in SQLite's FTS5, that conversations and web pages are searched with."""

import contextlib
import sqlite3
from collections.abc import Sequence

from repomaster.shared.recall.terms import indexed_text, question_terms

KEYWORD_TABLE = """
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co Mc Mn'"
    );
"""


def quoted(term: str) -> str:
    """A term as an FTS5 string, so that nothing in it is read as an operator."""
    return '"{}"'.format(term.replace('"', '""'))


def bm25_scores(texts: Sequence[str], question: str) -> dict[int, float]:
    """The score of each text that shares a term with the question, by its position."""
    query = " OR ".join(map(quoted, question_terms(question)))
    if not query:
        return {}
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(KEYWORD_TABLE)
        db.executemany("INSERT INTO words(rowid, text) VALUES (?, ?)", enumerate(map(indexed_text, texts)))
        return dict(db.execute("SELECT rowid, -bm25(words) FROM words WHERE words MATCH ?", (query,)))
