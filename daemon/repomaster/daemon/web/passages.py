"""The parts of pages that bear on a question, within a budget of characters."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from repomaster.daemon.web.values import Page
from repomaster.shared.recall.terms import indexed_text, question_terms

HEADING = "## "  # how extraction marks one
GAP = "[…]"
_BREAKS = ("\n\n", ".\n", "\n", ". ", "。", "? ", "! ", "; ", "，", ", ", " ")
_HEADING_CHARS = 100
_HEADING_WEIGHT = 1.0
_OPENING_BONUS = 1.2  # a section opens with its definition
_NEIGHBOUR_SHARE = 0.4  # an answer often follows the words that announce it
_SAME_PAGE = 0.93  # a second source is worth more than one more passage of the first
_WEAKEST = 0.25  # of the best score


class _Passage(NamedTuple):
    page: int
    start: int
    stop: int
    heading: str
    opens: bool  # whether it starts with its heading


def best_passages(text: str, question: str, budget_chars: int) -> str:
    """In page order. When nothing matches the question, the page's beginning."""
    if len(text) <= budget_chars:
        return text
    found = rank_passages([text], question, budget_chars)
    return found[0][1] if found else ""


def rank_passages(pages: Sequence[Page | str], question: str, budget_chars: int) -> list[tuple[int, str]]:
    """An excerpt of each page that has something to say, best page first. Together they fit the budget."""
    texts = [page if isinstance(page, str) else page.text for page in pages]
    size = min(max(budget_chars // 3, 280), 700, budget_chars - 2 * len(GAP) - 2)
    if size < 1:
        return []
    passages = [passage for number, text in enumerate(texts) for passage in _split(number, text, size)]
    order = _rank(passages, texts, question) or sorted(passages, key=lambda passage: passage.start)

    chosen: dict[int, list[_Passage]] = {}
    excerpts: dict[int, str] = {}
    seen: set[str] = set()
    room = budget_chars
    for passage in order:
        text = texts[passage.page]
        words = text[passage.start : passage.stop].strip()
        if len(words) > room or words in seen:
            continue
        together = [*chosen.get(passage.page, []), passage]
        excerpt = _excerpt(text, together)
        if not chosen and len(excerpt) > room:
            excerpt = words  # the best passage matters more than its heading
        if (cost := len(excerpt) - len(excerpts.get(passage.page, ""))) <= room:
            chosen[passage.page], excerpts[passage.page] = together, excerpt
            seen.add(words)
            room -= cost
    return list(excerpts.items())


def _split(page: int, text: str, size: int) -> Iterator[_Passage]:
    start, heading = 0, ""
    while start < len(text):
        if opens := text.startswith(HEADING, start):
            heading = text[start : start + _HEADING_CHARS].partition("\n")[0]
        limit = start + size
        # A heading with hardly any text stays with the section that follows it.
        stop = text.find(f"\n{HEADING}", start + (len(heading) + 1 if opens else 0), limit + len(HEADING)) + 1
        if not stop and limit < len(text):
            cuts = (
                at + len(mark) for mark in _BREAKS if (at := text.rfind(mark, start + size // 2, limit)) > 0
            )
            stop = next(cuts, limit)
        stop = stop or len(text)
        if text[start:stop].strip():
            yield _Passage(page, start, stop, heading, opens)
        start = stop


def _rank(passages: Sequence[_Passage], texts: Sequence[str], question: str) -> list[_Passage]:
    matches = _match(passages, texts, question)
    scores = dict(matches)
    for number, score in matches.items():
        following = passages[number + 1] if number + 1 < len(passages) else None
        if following and following.start > 0 and not following.opens:
            scores[number + 1] = max(scores.get(number + 1, 0.0), _NEIGHBOUR_SHARE * score)
    floor = _WEAKEST * max(scores.values(), default=0.0)
    taken = [0] * len(texts)
    worth: dict[_Passage, float] = {}
    for number in sorted(scores, key=lambda number: (-scores[number], number)):
        passage = passages[number]
        if scores[number] >= floor:
            worth[passage] = scores[number] * _SAME_PAGE ** taken[passage.page]
            taken[passage.page] += 1
    return sorted(worth, key=worth.__getitem__, reverse=True)


def _match(passages: Sequence[_Passage], texts: Sequence[str], question: str) -> dict[int, float]:
    """BM25 scores by the passage's number. A heading counts for every passage under it."""
    # Quoted, a term is text whatever it holds.
    query = " OR ".join('"{}"'.format(term.replace('"', '""')) for term in question_terms(question))
    if not query:
        return {}
    rows = (
        (
            number,
            indexed_text(passage.heading),
            indexed_text(texts[passage.page][passage.start : passage.stop]),
        )
        for number, passage in enumerate(passages)
    )
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute(
            "CREATE VIRTUAL TABLE words USING fts5(heading, text, content='', "
            "tokenize=\"porter unicode61 remove_diacritics 2 categories 'L* N* Co Mc Mn'\")"
        )
        db.executemany("INSERT INTO words(rowid, heading, text) VALUES (?, ?, ?)", rows)
        found = db.execute(
            "SELECT rowid, -bm25(words, ?, 1) FROM words WHERE words MATCH ?", (_HEADING_WEIGHT, query)
        )
        return {number: score * (_OPENING_BONUS if passages[number].opens else 1) for number, score in found}


def _excerpt(text: str, passages: Sequence[_Passage]) -> str:
    parts: list[str] = []
    position, heading = 0, ""
    for passage in sorted(passages):
        if passage.start > position:
            parts = ["".join(parts).rstrip(), f"\n{GAP}\n"]
            if not passage.opens and passage.heading != heading:
                parts.append(f"{passage.heading}\n")
        parts.append(text[passage.start : passage.stop])
        position, heading = passage.stop, passage.heading
    return "".join(parts).strip() + (f"\n{GAP}" if position < len(text) else "")
