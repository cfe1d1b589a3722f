"""Finding the passages whose vectors lie nearest to a question's. Importing this loads numpy."""

import numpy as np
from numpy.typing import NDArray

_DIMENSIONS = 384
_SCALE = 400.0  # a unit vector's components stay below 0.32, so a byte holds each
_HITS = 200
_SHORTLIST = 2000
_CENTRING = 0.8


def to_bytes(vector: NDArray[np.float32]) -> bytes:
    return _rounded(vector * _SCALE).tobytes()


class Vectors:
    """Numbered from 0, like passages. Sign bits choose a shortlist, and only that is compared exactly."""

    def __init__(self) -> None:
        self.size = 0
        self._values = np.empty((0, _DIMENSIONS), np.int8)
        self._signs = np.empty((_DIMENSIONS // 64, 0), np.uint64)
        self._sum = np.zeros(_DIMENSIONS, np.float64)

    def extend(self, vectors: list[bytes]) -> None:
        values = _matrix(vectors)
        stop = self.size + len(values)
        if stop > len(self._values):
            self._grow(2 * stop)
        self._values[self.size : stop] = values
        self._signs[:, self.size : stop] = _signs(values).T
        self._sum += values.sum(axis=0)
        self.size = stop

    def nearest(self, vector: bytes) -> dict[int, float]:
        """Similarities by number, best first.

        A similarity is the cosine, less most of what the question shares with the whole conversation:
        its names and its general subject do not tell one passage from another.
        """
        asked = _matrix([vector]).astype(np.float64)
        common = self._sum / (np.linalg.norm(self._sum) or 1.0)
        query = _rounded(asked - _CENTRING * (asked * common).sum() * common)
        numbers = np.arange(self.size)
        if self.size > _SHORTLIST:
            distances = np.zeros(self.size, np.uint16)
            for column, word in zip(self._signs, _signs(query)[0], strict=True):
                distances += np.bitwise_count(column[: self.size] ^ word)
            numbers = np.argpartition(distances, _SHORTLIST)[:_SHORTLIST]
        # In integers, because a float product would wake a BLAS thread for every core.
        scores = np.einsum("ij,j->i", self._values[numbers], query[0], dtype=np.int32) / _SCALE**2
        best = np.argsort(-scores, kind="stable")[:_HITS]
        return dict(zip(numbers[best].tolist(), scores[best].tolist(), strict=True))

    def _grow(self, capacity: int) -> None:
        values, signs = self._values[: self.size], self._signs[:, : self.size]
        self._values = np.empty((capacity, _DIMENSIONS), np.int8)
        self._signs = np.empty((len(signs), capacity), np.uint64)
        self._values[: self.size], self._signs[:, : self.size] = values, signs


def _rounded(values: NDArray[np.floating]) -> NDArray[np.int8]:
    return np.asarray(np.clip(np.rint(values), -127, 127), np.int8)


def _matrix(vectors: list[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), _DIMENSIONS)


def _signs(values: NDArray[np.int8]) -> NDArray[np.uint64]:
    return np.packbits(values > 0, axis=1).view(np.uint64)
