"""Text as search terms. `parseHTTPHeaders` is found by that name, and by "parsing an HTTP header"."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

from Stemmer import Stemmer  # type: ignore[import-not-found]

WORD = re.compile(r"\w+")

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
    return chain.from_iterable(map(word_terms, WORD.findall(text)))


@lru_cache(maxsize=2**17)
def word_terms(word: str) -> tuple[int, ...]:
    """The terms of a word's parts and, last, that of the whole if it has several."""
    parts = [part.lower() for part in _PART.findall(word)]
    if any(map(_IS_UNSPACED, parts)):
        parts = [piece for part in parts for piece in (_bigrams(part) if _IS_UNSPACED(part) else [part])]
    elif len(word) > _MAX_WORD:
        return ()
    elif len(parts) > 1:
        parts.append("".join(parts))
    # A stemmer must not be shared between threads, and costs nothing to make without its own cache.
    stems = Stemmer("english", 0).stemWords([part for part in parts if part not in STOP_WORDS])
    return tuple(crc32(stem.encode()) for stem in stems)


def _bigrams(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)] or [run]
