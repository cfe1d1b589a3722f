"""Taking values out of records, and saying what is wrong with a file and where."""

import contextlib
import json
import reprlib
from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]


class Fault(Exception):
    """What is wrong. Each level that knows more about the place adds it on the way up."""

    def __init__(self, cause: str, *places: str) -> None:
        super().__init__(cause)
        self.cause, self.places = cause, places

    def within(self, place: str) -> "Fault":
        return Fault(self.cause, place, *self.places) if place else self


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise fault.within(place) from None


def quote(value: object) -> str:
    """A value from the file, short and on one line."""
    short = reprlib.Repr()
    short.maxstring, short.maxlevel = 60, 1
    return short.repr(value)


def as_record(value: object, what: str) -> Record:
    if not isinstance(value, dict):
        raise Fault(f"{what} should be an object, not {quote(value)}")
    return value


def as_list(value: object, what: str) -> list[Any]:
    """The list, which may be missing or null."""
    if value is not None and not isinstance(value, list):
        raise Fault(f"{what} should be a list, not {quote(value)}")
    return value or []


def object_at(value: object, *keys: str) -> Record:
    """The object under a path of keys; an empty one where the record has anything else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def object_in(value: object) -> Record:
    """An object, also one that is given as JSON text; an empty one for anything else."""
    try:
        return object_at(json.loads(value) if isinstance(value, str | bytes) else value)
    except (ValueError, RecursionError):
        return {}


def text_at(value: object, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def blocks_of(content: object) -> list[Record]:
    """Content as a list of blocks, in which plain text is a text block."""
    items = content if isinstance(content, list) else [content]
    blocks = ({"type": "text", "text": item} if isinstance(item, str) else item for item in items)
    return [block for block in blocks if isinstance(block, dict)]


def texts_of(content: object) -> list[str]:
    return [text for block in blocks_of(content) if (text := text_at(block, "text"))]
