"""Text as search terms. `parseHTTPHeaders` is found by that name, and by "parsing an HTTP header"."""

import re
import threading
from collections.abc import Iterator
from itertools import chain, pairwise
from zlib import crc32

from Stemmer import Stemmer

WORD = re.compile(r"\w+")

_SPACES = "".join(char if WORD.match(char) else " " for char in map(chr, range(128)))
_MAX_KNOWN = 200_000
_MAX_WORD = 100  # anything longer is encoded data
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_PART = re.compile(rf"[{_UNSPACED}]+|[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+|\d+")
STOP_WORDS = frozenset(
    WORD.findall(
        """a about after also am an and are as at be been being but by can could did do does doing for from
        had has have he how i if in into is it its just me my of on or our should so some such than that the
        their them then there these they this those to us was we were what when where which while who why will
        with would you your"""
    )
)


def terms(text: str) -> Iterator[int]:
    """A term is the 32-bit hash of a stem, so that files are indexed with no vocabulary in common."""
    # Both ways give the same words; the first is several times faster.
    words = text.translate(_SPACES).split() if text.isascii() else WORD.findall(text)
    return chain.from_iterable(map(_KNOWN.__getitem__, words))


class _Known(dict[str, tuple[int, ...]]):
    """The terms of each word met lately. Looking them up is most of indexing, and `lru_cache` is slower."""

    def __init__(self) -> None:
        self._stemmer = Stemmer("english", 0)
        self._lock = threading.Lock()  # the stemmer has state

    def __missing__(self, word: str) -> tuple[int, ...]:
        if len(self) > _MAX_KNOWN:
            self.clear()
        parts = [part for part in _parts(word) if part not in STOP_WORDS]
        with self._lock:
            stems = self._stemmer.stemWords(parts)
        found = self[word] = tuple([crc32(stem.encode()) for stem in stems])
        return found


_KNOWN = _Known()


def _parts(word: str) -> list[str]:
    """The parts of a word and, if it has several, the whole."""
    if word.isascii() and word.isalpha() and word.islower():
        return [word[:_MAX_WORD]]
    parts = _PART.findall(word)
    if not word.isascii() and any(map(_IS_UNSPACED, parts)):
        return [
            piece for part in parts for piece in (_bigrams(part) if _IS_UNSPACED(part) else [part.lower()])
        ]
    if len(word) > _MAX_WORD:
        return []
    return [part.lower() for part in ([*parts, "".join(parts)] if len(parts) > 1 else parts)]


def _bigrams(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)] or [run]
