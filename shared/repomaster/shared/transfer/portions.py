"""A thread in portions that each fit into a request, however long one of its messages is."""

from collections.abc import Iterable, Iterator

from repomaster.shared.messages import Fields, Message, as_message, fields_of

_PORTION_CHARS = 2**20
_OVERHEAD_CHARS = 20  # of a key in JSON


def split(messages: Iterable[Message]) -> Iterator[list[Fields]]:
    """An item without a role continues the values of the message before it."""
    portion: list[Fields] = []
    size = 0
    for message in messages:
        for item in _items(fields_of(message)):
            length = sum(len(key) + len(value) + _OVERHEAD_CHARS for key, value in item.items())
            if portion and size + length > _PORTION_CHARS:
                yield portion
                portion, size = [], 0
            portion.append(item)
            size += length
    yield portion


def join(items: Iterable[Fields]) -> list[Message]:
    pieces: list[dict[str, list[str]]] = []
    for item in items:
        if "role" in item or not pieces:
            pieces.append({})
        for key, value in item.items():
            pieces[-1].setdefault(key, []).append(value)
    return [as_message({key: "".join(values) for key, values in each.items()}) for each in pieces]


def _items(message: Fields) -> Iterator[Fields]:
    yield {key: value[:_PORTION_CHARS] for key, value in message.items()}
    for key, value in message.items():
        for start in range(_PORTION_CHARS, len(value), _PORTION_CHARS):
            yield {key: value[start : start + _PORTION_CHARS]}
