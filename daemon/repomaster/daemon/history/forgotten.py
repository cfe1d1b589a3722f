"""Fingerprints of the texts that were forgotten, by which they are known when they come in again.

A fingerprint is the text's length, 20 bits of a rolling hash that point out where it may stand, and a
salted slow hash that confirms it.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from repomaster.shared.phrase import MAX_PHRASE_CHARS, Phrase, fold

_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64
_DROPPED_BITS = 44
_ITERATIONS = 20_000
_CHUNK_CHARS = 2**18


class _Fingerprint(NamedTuple):
    length: int
    hint: int
    salt: str
    proof: str


def fingerprint(phrase: Phrase) -> str:
    text, salt = phrase.folded, os.urandom(16).hex()
    return f"{len(text)} {_Windows(text).hints(len(text))[0]} {salt} {_proof(text, salt)}"


class Forgotten:
    """Finds the texts behind some fingerprints."""

    def __init__(self, fingerprints: Iterable[str]) -> None:
        self._wanted = list(filter(None, map(_parse, fingerprints)))
        self._verdicts: dict[tuple[_Fingerprint, int], bool] = {}

    def phrases_in(self, text: str) -> list[Phrase]:
        """Those that this text holds, by the rule of `forget`."""
        folded = fold(text)
        found: dict[_Fingerprint, Phrase] = {}
        overlap = max((each.length for each in self._wanted), default=0)
        for start in range(0, len(folded), _CHUNK_CHARS):
            windows = _Windows(folded[start : start + _CHUNK_CHARS + overlap])
            for each in self._wanted:
                if each not in found and (match := next(self._matches(each, windows), "")):
                    found[each] = Phrase(match)
        return [found[each] for each in self._wanted if each in found]

    def _matches(self, wanted: _Fingerprint, windows: "_Windows") -> Iterator[str]:
        for at in np.flatnonzero(windows.hints(wanted.length) == wanted.hint):
            candidate = windows.text[at : at + wanted.length]
            if (key := (wanted, hash(candidate))) not in self._verdicts:
                self._verdicts[key] = _proof(candidate, wanted.salt) == wanted.proof
            if self._verdicts[key]:
                yield candidate


class _Windows:
    """Polynomial hashes modulo 2**64 of every stretch of a text, from prefix sums."""

    def __init__(self, text: str) -> None:
        self.text = text
        letters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        powers = np.cumprod(np.full(len(text), _BASE, np.uint64))
        self._sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(letters * powers)])
        self._shifts = np.cumprod(np.full(len(text), pow(_BASE, -1, 2**64), np.uint64)) * np.uint64(_BASE)

    def hints(self, length: int) -> "np.typing.NDArray[np.uint64]":
        count = max(0, len(self.text) - length + 1)
        hashes = (self._sums[length : length + count] - self._sums[:count]) * self._shifts[:count]
        return np.asarray(hashes >> np.uint64(_DROPPED_BITS))


def _proof(text: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac(
        "sha256", text.encode("utf-8", "surrogatepass"), salt.encode(), _ITERATIONS
    ).hex()


def _parse(text: str) -> _Fingerprint | None:
    try:
        length, hint, salt, proof = text.split()
        return (
            _Fingerprint(int(length), int(hint), salt, proof) if 0 < int(length) <= MAX_PHRASE_CHARS else None
        )
    except ValueError:
        return None
