"""Text as search terms. `parseHTTPHeaders` is found by that name, and by "parsing an HTTP header"."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from zlib import crc32

import snowballstemmer  # type: ignore[import-untyped]

WORD = re.compile(r"\w+")

# PyStemmer's C code where that is installed, and otherwise the same algorithm in Python.
_STEMMER = snowballstemmer.stemmer("english")
STEMMER = type(_STEMMER).__name__  # their releases can differ on a few words, so each has its own cache

_SPACES = "".join(char if WORD.match(char) else " " for char in map(chr, range(128)))
_MAX_CACHED_WORDS = 200_000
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
    return chain.from_iterable(map(_TERMS_BY_WORD.__getitem__, words))


class _TermsByWord(dict[str, tuple[int, ...]]):
    """The terms of each word met lately. Looking them up is most of indexing, and `lru_cache` is slower."""

    def __missing__(self, word: str) -> tuple[int, ...]:
        if len(self) > _MAX_CACHED_WORDS:
            self.clear()
        parts = [part for part in _parts(word) if part not in STOP_WORDS]
        found = self[word] = tuple([crc32(stem.encode()) for stem in _STEMMER.stemWords(parts)])
        return found


_TERMS_BY_WORD = _TermsByWord()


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
