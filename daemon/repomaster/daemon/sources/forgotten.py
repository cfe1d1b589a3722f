"""Fingerprints of the texts that were forgotten, by which they are known when a transcript has them.

A fingerprint is the text's length, 20 bits of a rolling hash that point out where it may stand, and a
salted slow hash that confirms it.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from repomaster.daemon.sources.registry import state_folder
from repomaster.shared.disk import replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.phrase import Phrase, fold

_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64
_DROPPED_BITS = 44
_ITERATIONS = 20_000
_CHUNK_CHARS = 2**18


class _Fingerprint(NamedTuple):
    length: int
    hint: int
    salt: str
    proof: str


def record(paths: Paths, phrase: Phrase) -> None:
    """Call it under the state lock."""
    text, known = phrase.folded, _load(paths)
    hint = int(_Windows(text).hints(len(text))[0])
    if not any((each.length, each.hint) == (len(text), hint) and _proves(each, text) for each in known):
        salt = os.urandom(16).hex()
        with replacing(_file(paths)) as file:
            file.write(json.dumps([*known, _Fingerprint(len(text), hint, salt, _proof(text, salt))]).encode())


class Forgotten:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._verdicts: dict[tuple[_Fingerprint, int], bool] = {}

    def phrases_in(self, text: str) -> list[Phrase]:
        """The forgotten texts that this one holds, by the rule of `forget`."""
        wanted = _load(self._paths)
        folded = fold(text) if wanted else ""
        found: dict[_Fingerprint, Phrase] = {}
        overlap = max((each.length for each in wanted), default=0)
        for start in range(0, len(folded), _CHUNK_CHARS):
            windows = _Windows(folded[start : start + _CHUNK_CHARS + overlap])
            for each in wanted:
                if each not in found and (match := next(self._matches(each, windows), "")):
                    found[each] = Phrase(match)
        return [found[each] for each in wanted if each in found]

    def _matches(self, fingerprint: _Fingerprint, windows: "_Windows") -> Iterator[str]:
        for at in np.flatnonzero(windows.hints(fingerprint.length) == fingerprint.hint):
            candidate = windows.text[at : at + fingerprint.length]
            if (key := (fingerprint, hash(candidate))) not in self._verdicts:
                self._verdicts[key] = _proves(fingerprint, candidate)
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


def _proves(fingerprint: _Fingerprint, text: str) -> bool:
    return _proof(text, fingerprint.salt) == fingerprint.proof


def _load(paths: Paths) -> list[_Fingerprint]:
    try:
        with open(_file(paths), "rb") as file:
            return [_Fingerprint(*fields) for fields in json.load(file)]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise RepoMasterError(f"{_file(paths)} is damaged; delete it and forget those texts again.") from None


def _file(paths: Paths) -> str:
    return f"{state_folder(paths)}/forgotten.json"
