"""The passages' vectors in memory, at four bits a component, and the search for the nearest."""

import numpy as np

from repomaster.shared.recall.columns import Array, grown, largest

DIMENSIONS = 384
VECTOR_BYTES = DIMENSIONS // 2
_STEP = 0.02  # sixteen levels span nearly every component of a unit vector; a cosine is off by about 0.006
_MIDDLE = 7.5
_SHORTLIST = 1500
_BLOCK = 2**16  # rows in one allocation, so that growing never copies them all


def quantized(vector: Array) -> bytes:
    levels = np.clip(np.rint(vector / _STEP + _MIDDLE), 0, 15).astype(np.uint8)
    return (levels[:VECTOR_BYTES] << 4 | levels[VECTOR_BYTES:]).tobytes()


class Vectors:
    """By passage id. In a large index sign bits choose a shortlist, and only that is compared fully."""

    def __init__(self) -> None:
        self.count = 0
        self._present: Array = np.zeros(0, bool)
        self._blocks: list[Array] = []
        self._signs: list[Array] = []

    def present(self, size: int) -> Array:
        """For each of that many ids, whether it has a vector."""
        self._present = grown(self._present, size)
        return self._present[:size]

    def put(self, ids: Array, vectors: list[bytes]) -> None:
        packed = np.frombuffer(b"".join(vectors), np.uint8).reshape(len(ids), VECTOR_BYTES)
        signs = np.packbits(np.hstack([packed & 128, packed & 8]), axis=1).view(np.uint64)
        while len(self._blocks) * _BLOCK <= ids.max():
            self._blocks.append(np.zeros((_BLOCK, VECTOR_BYTES), np.uint8))
            self._signs.append(np.zeros((DIMENSIONS // 64, _BLOCK), np.uint64))
        for block in np.unique(ids // _BLOCK):
            inside = ids // _BLOCK == block
            self._blocks[block][ids[inside] % _BLOCK] = packed[inside]
            self._signs[block][:, ids[inside] % _BLOCK] = signs[inside].T
        self.present(int(ids.max()) + 1)[ids] = True
        self.count += len(ids)

    def nearest(self, vector: Array, allowed: Array, count: int) -> Array:
        """The ids of the nearest among those that `allowed` marks, the nearest first."""
        usable = allowed & self.present(len(allowed))
        if np.count_nonzero(usable) > 2 * _SHORTLIST:
            agreement = self._agreement(vector, len(usable))
            agreement *= usable
            stride = len(usable) // 20_000 + 1  # a sample finds the cut-off sooner than a selection would
            cut_off = np.partition(agreement[::stride], -_SHORTLIST // stride)[-_SHORTLIST // stride]
            ids = np.flatnonzero(agreement >= max(cut_off, 1))
            ids = ids[largest(agreement[ids], 2 * _SHORTLIST)]
        else:
            ids = np.flatnonzero(usable)
        nearest: Array = ids[np.argsort(-self.cosines(vector, ids))[:count]]
        return nearest

    def cosines(self, vectors: Array, ids: Array) -> Array:
        """With one vector, or a row for each of several. Meaningless for a passage that has no vector."""
        packed = self._rows(ids)
        halves = (
            (packed >> 4, vectors[..., None, :VECTOR_BYTES]),
            (packed & 15, vectors[..., None, VECTOR_BYTES:]),
        )
        # Row by row, because a matrix product would wake a BLAS thread for every core.
        sums = sum(np.vecdot(levels.astype(np.float32), half.astype(np.float32)) for levels, half in halves)
        cosines: Array = (sums - _MIDDLE * vectors.sum(axis=-1, keepdims=True)) * _STEP
        return cosines

    def matrix(self, ids: Array) -> Array:
        packed = self._rows(ids)
        return (np.hstack([packed >> 4, packed & 15]).astype(np.float32) - _MIDDLE) * _STEP

    def _rows(self, ids: Array) -> Array:
        blocks = ids // _BLOCK
        if len(self._blocks) == 1:
            return self._blocks[0].take(ids, axis=0, mode="wrap")
        rows = np.zeros((len(ids), VECTOR_BYTES), np.uint8)
        for number, block in enumerate(self._blocks):
            inside = blocks == number
            rows[inside] = block[ids[inside] % _BLOCK]
        return rows

    def _agreement(self, vector: Array, size: int) -> Array:
        """How many of each passage's signs are the vector's."""
        opposite = ~np.packbits(vector > 0).view(np.uint64)
        agreement = np.zeros(size, np.uint16)
        for number, block in enumerate(self._signs):
            part = agreement[number * _BLOCK : (number + 1) * _BLOCK]
            for signs, word in zip(block, opposite, strict=True):
                part += np.bitwise_count(signs[: len(part)] ^ word)
        return agreement
