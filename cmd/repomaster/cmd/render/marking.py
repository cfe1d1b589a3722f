"""Showing where a text has the words of a search."""

import functools
import re
import unicodedata
from collections.abc import Sequence

import snowballstemmer  # type: ignore[import-untyped]

from repomaster.cmd.render.safety import one_line
from repomaster.cmd.render.spans import REVERSE, YELLOW, Span, cells, fit_spans, fold
from repomaster.shared.recall.terms import question_terms

MARK = f"{REVERSE};{YELLOW}"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")  # or one hump of a camelCase name
_STEMMER = snowballstemmer.stemmer("porter")  # as the index does
_SHORTEST_START = 3  # letters that are marked at the start of a longer word
_UNSPACED_FROM = "\u0e00"  # Thai, and the East Asian scripts after it, have no word starts
_EXCERPTED_CHARS = 3000
_LINE_ROWS = 3  # a long line may take so many, however many others there are
_LEAD_CELLS = 16  # of what stands before the first match


@functools.lru_cache(20_000)
def _stem(word: str) -> str:
    letters = (each for each in unicodedata.normalize("NFKD", word) if not unicodedata.combining(each))
    return str(_STEMMER.stemWord("".join(letters).casefold()))


class Marker:
    """Marks the query as it was typed, and each of its words in any form that the index would find."""

    def __init__(self, query: str) -> None:
        terms = sorted(set(question_terms(query)), key=len, reverse=True)
        self._stems = set(map(_stem, terms))
        typed = r"\s+".join(map(re.escape, query.split())) if len(query.strip()) >= _SHORTEST_START else ""
        literals = [typed, *(re.escape(term) for term in terms if term >= _UNSPACED_FROM)]
        literals += (rf"\b{re.escape(term)}" for term in terms if len(term) >= _SHORTEST_START)
        self._literal = re.compile("|".join(filter(None, literals)) or "(?!)", re.IGNORECASE)

    def places(self, text: str) -> list[tuple[int, int]]:
        """In order. They may overlap."""
        words = _WORD.finditer(text) if self._stems else ()
        found = [*self._literal.finditer(text), *(word for word in words if _stem(word[0]) in self._stems)]
        return sorted(each.span() for each in found)

    def weight(self, text: str) -> int:
        """How much of the query it has, to choose among texts. Rough, but quick for megabytes."""
        lower = text.casefold()
        return sum(stem.removesuffix("i") in lower for stem in self._stems)

    def mark(self, row: Sequence[Span]) -> list[Span]:
        places = self.places("".join(text for text, _ in row))
        if not places:
            return list(row)
        marked = {at for start, end in places for at in range(start, end)}
        letters = ((letter, style) for text, style in row for letter in text)
        return [(letter, MARK if at in marked else style) for at, (letter, style) in enumerate(letters)]

    def lines(self, text: str, width: int, height: int) -> list[list[Span]]:
        """As `excerpt`, but with its line breaks: the best line, the one before, and what follows."""
        lines = list(filter(None, map(one_line, text[:_EXCERPTED_CHARS].splitlines()))) or [""]
        best = max(range(len(lines)), key=lambda at: self.weight(lines[at]))
        most = max(height // len(lines), _LINE_ROWS)
        rows = [self.excerpt(line, width, most) for line in lines]
        lead = len(rows[best - 1]) if best and len(rows[best - 1]) < height // 2 else 0
        every = [row for each in rows for row in each]
        start = min(sum(map(len, rows[:best])) - lead, max(len(every) - height, 0))
        return every[start : start + height]

    def excerpt(self, text: str, width: int, height: int, style: str = "") -> list[list[Span]]:
        """At most `height` rows of stored text, from where they have most of the query."""
        far = self._literal.search(text) if len(text) > _EXCERPTED_CHARS else None
        skipped = max(far.start() - _EXCERPTED_CHARS // 2, 0) if far else 0
        text, room = one_line(text[skipped : skipped + _EXCERPTED_CHARS]), width * height
        starts = [start for start, _ in self.places(text)]
        best = max(starts, key=lambda start: self.weight(text[start : start + room * 2 // 3]), default=0)
        if cells(text[:best]) > room // 3 and cells(text) > room:
            start = next(at for at in range(best + 1) if cells(text[at:best]) <= min(_LEAD_CELLS, width // 4))
            text = "..." + text[text.find(" ", start, best) + 1 or start :]
        rows = fold(self.mark([(text[: 2 * room], style)]), width)
        rest = [span for row in rows[height - 1 :] for span in (*row, (" ", style))][:-1]
        return rows if len(rows) <= height else [*rows[: height - 1], fit_spans(rest, width)]
