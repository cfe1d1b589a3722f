"""Splitting long work, or a long reply, into parts of a bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_OVERHEAD_CHARS = 100  # what handling a message or an entry costs, beside its text


def batches(items: Iterable[T], chars: int, length: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    room = chars
    for item in items:
        if batch and room < length(item):
            yield batch
            batch, room = [], chars
        batch.append(item)
        room -= length(item) + _OVERHEAD_CHARS
    if batch:
        yield batch


def slices(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))
