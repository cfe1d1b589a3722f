"""A text to find or to erase. `search` and `forget` match it by this one rule.

Letter case, Unicode normal forms and the amount of white space make no difference. For erasing, a copy
that was clipped counts too: the phrase's start just before an ellipsis, or its end just after one.
"""

import bisect
import functools
import itertools
import unicodedata
from collections.abc import Iterator

from repomaster.shared.errors import UsageError

MAX_PHRASE_CHARS = 1_000_000
MARK = "[…]"

Span = tuple[int, int]

_ELLIPSIS = "..."  # which "…" folds to
_MIN_CLIPPED = 8  # characters; a shorter piece beside an ellipsis is more likely ordinary prose
_ACTIONS = "[actions: "  # format 1 ends an answer with this line, where every ellipsis is a cut
_MIN_CLIPPED_IN_ACTIONS = 3
_MAX_ACTION_CHARS = 160
_MAX_ALIGNMENTS = 32  # tried at one ellipsis, which keeps repetitive text linear
_BLOCK = 256
_ASCII = bytes(range(128))


def fold(text: str) -> str:
    """The form in which texts are compared."""
    return _squeeze(_fold_letters(text))


def joins_previous(char: str) -> bool:
    """Whether it is an accent or a Hangul vowel, which normalizing can join to the character before."""
    first = unicodedata.normalize("NFKD", char)[0]
    return unicodedata.category(first)[0] == "M" or "\u1160" <= first <= "\u11ff"


def non_ascii_characters(data: bytes) -> set[str]:
    """Those of the UTF-8 within binary data. Stray bytes go first, or they would pair up into characters."""
    return set(data.decode("utf-8", "ignore").encode().translate(None, _ASCII).decode())


def check_length(text: str) -> None:
    if len(text) > MAX_PHRASE_CHARS:
        raise UsageError(f"The text can have at most {MAX_PHRASE_CHARS:,} characters; give a part of it.")


class Phrase:
    """Matching takes time in proportion to the text's length."""

    def __init__(self, text: str, *, clipped: bool = True) -> None:
        if not text:
            raise UsageError("The text to look for is empty.")
        check_length(text)
        self.text = text
        self.folded = fold(text)
        self._clipped = clipped
        self._letters = frozenset(self.folded)
        self._is_encodable = not any("\ud800" <= char <= "\udfff" for char in self._letters)
        self._longest_word = max(self.folded.split(" "), key=len)
        self._first_letters = self.folded.lstrip()[:_MIN_CLIPPED].partition(" ")[0]
        self._last_letters = self.folded.rstrip()[-_MIN_CLIPPED:].rpartition(" ")[2]

    def found_in(self, text: str) -> bool:
        return self._found_in_folded(_fold_letters(text))

    def may_be_in(self, data: bytes) -> bool:
        """False only when no UTF-8 text within the bytes holds the phrase. Much quicker than parsing them."""
        if not self._is_encodable:  # lone surrogates are stored as bytes that do not decode
            return True
        parts = set().union(*map(_folded_parts, non_ascii_characters(data)))
        if self.folded.isascii() and self._letters.isdisjoint(parts):
            if "." in parts:
                data = data.replace("…".encode(), b"...")
            return self._found_in_folded(data.lower().decode("latin-1"))
        return self.found_in(data.decode("utf-8", "replace"))

    def spans(self, text: str) -> list[Span]:
        """Where the matches start and end, in order and apart."""
        if not self.found_in(text):
            return []
        folded = _FoldedText(text)
        merged: list[Span] = []
        for start, end in sorted(map(folded.original_span, self._matches(folded.text))):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def redact(self, text: str) -> str:
        """The text with a mark in place of each match."""
        if not (spans := self.spans(text)):
            return text
        edges = [0, *itertools.chain.from_iterable(spans), len(text)]
        kept = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        if not self.found_in(redacted := MARK.join(kept)):
            return redacted
        # The phrase overlaps the mark. No match can run across a character that it does not have.
        return next(char for char in map(chr, itertools.count(0x2588)) if char not in self._letters).join(
            kept
        )

    def redact_unfinished(self, text: str) -> str:
        """As `redact`, for a text that was cut off, perhaps in the middle of the phrase."""
        return self.redact(f"{text}…").removesuffix("…")

    @functools.cached_property
    def start(self) -> "Phrase":
        """The least that a clipped copy has."""
        return Phrase(self.folded[:_MIN_CLIPPED], clipped=False)

    def _found_in_folded(self, folded: str) -> bool:
        possible = self._longest_word in folded or (
            self._clipped
            and _ELLIPSIS in folded
            and (self._first_letters in folded or self._last_letters in folded or _ACTIONS in folded)
        )
        return possible and any(self._matches(_squeeze(folded) if " " in self._letters else folded))

    def _matches(self, text: str) -> Iterator[Span]:
        needle, at = self.folded, 0
        while (at := text.find(needle, at)) >= 0:
            yield at, at + len(needle)
            at += len(needle)
        if not self._clipped or _ELLIPSIS not in text:
            return
        yield from _clipped(needle, text, _MIN_CLIPPED)
        if (actions := text.find(_ACTIONS)) >= 0:
            yield from _clipped(needle, text, _MIN_CLIPPED_IN_ACTIONS, actions)
        if needle[-_MIN_CLIPPED:] in text:
            for start, end in _clipped(needle[::-1], text[::-1], _MIN_CLIPPED):
                yield len(text) - end, len(text) - start


def _clipped(needle: str, text: str, least: int, first: int = 0) -> Iterator[Span]:
    """Where at least so many of the needle's first characters are followed by an ellipsis."""
    head, previous = needle[:least], first
    if len(needle) <= least or head not in text:
        return
    while (end := text.find(_ELLIPSIS, previous + 1)) >= 0:
        at = max(first, end - len(needle), min(previous, end - _MAX_ACTION_CHARS))
        for _ in range(_MAX_ALIGNMENTS):
            if (at := text.find(head, at, end)) < 0:
                break
            if needle.startswith(text[at:end].rstrip()):
                yield at, end
                break
            at += 1
        previous = end


class _FoldedText:
    """A text as it is compared, with the way back to places in the original."""

    def __init__(self, original: str) -> None:
        self._blocks = list(_blocks(original))
        self._folded = [fold(block) for block in self._blocks]
        self._starts = [0, *itertools.accumulate(map(len, self._blocks))]
        self._folded_starts = [0, *itertools.accumulate(map(len, self._folded))]
        self.text = "".join(self._folded)

    def original_span(self, span: Span) -> Span:
        return self._source_of(span[0])[0], self._source_of(span[1] - 1)[1]

    def _source_of(self, at: int) -> Span:
        """The characters that one folded character came from."""
        number = bisect.bisect(self._folded_starts, at) - 1
        block, offset, at = self._blocks[number], self._starts[number], at - self._folded_starts[number]
        if block.isascii() and len(block) == len(self._folded[number]):
            return offset + at, offset + at + 1
        sources = _sources(block)
        start, end = sources[min(at, len(sources) - 1)]
        return offset + start, offset + end


@functools.lru_cache(maxsize=2)
def _sources(block: str) -> list[Span]:
    edges = [0, *(at for at in range(1, len(block)) if not _continues(block, at)), len(block)]
    return [span for span in itertools.pairwise(edges) for _ in fold(block[span[0] : span[1]])]


def _blocks(text: str) -> Iterator[str]:
    """Short pieces that fold alike together and apart."""
    start = 0
    while start < len(text):
        end = start + _BLOCK
        while end < len(text) and _continues(text, end) and (end < start + 2 * _BLOCK or text[end].isspace()):
            end += 1
        yield text[start:end]
        start = end


def _continues(text: str, at: int) -> bool:
    """Whether folding may make one character of this and the one before."""
    if unicodedata.normalize("NFKD", text[at])[0].isspace():
        return text[at - 1].isspace()
    return joins_previous(text[at])


def _fold_letters(text: str) -> str:
    if text.isascii():
        return text.lower()
    # In blocks, since normalizing a long run of combining marks takes quadratic time.
    return _fold_block(text) if len(text) <= 2 * _BLOCK else "".join(map(_fold_block, _blocks(text)))


def _fold_block(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _squeeze(text: str) -> str:
    """Each run of white space as one space. The bars keep the runs at the ends."""
    return " ".join(f"|{text}|".split())[1:-1]


@functools.lru_cache(maxsize=2**14)
def _folded_parts(char: str) -> str:
    """The letters and accents that a character adds to a folded text."""
    return unicodedata.normalize("NFKD", fold(char))
