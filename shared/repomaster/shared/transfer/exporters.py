"""A conversation as JSON, JSON Lines or Markdown."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message
from repomaster.shared.transfer import markdown

# JSON allows these raw, but UTF-8 cannot carry a lone surrogate, a terminal acts on the controls,
# and some readers end a line at U+2028.
_AWKWARD = r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def _json_lines(messages: Iterable[Message]) -> Iterator[str]:
    encode, awkward = json.JSONEncoder(ensure_ascii=False).encode, re.compile(_AWKWARD)
    for message in messages:
        yield awkward.sub(lambda match: f"\\u{ord(match[0]):04x}", encode(message))


def _json(messages: Iterable[Message]) -> Iterator[str]:
    previous = None
    for line in _json_lines(messages):
        yield "[" if previous is None else f"  {previous},"
        previous = line
    yield "[]" if previous is None else f"  {previous}\n]"


_EXPORTERS: dict[str, Callable[[Iterable[Message]], Iterator[str]]] = {
    "json": _json,
    "jsonl": _json_lines,
    "markdown": markdown.write,
}
EXPORT_FORMATS = tuple(_EXPORTERS)


def export(messages: Iterable[Message], format: str) -> Iterator[str]:
    """The document in pieces, each of which ends in a newline."""
    if format not in _EXPORTERS:
        raise UsageError(f"Unknown format {format!r}; the formats are {', '.join(EXPORT_FORMATS)}.")
    return (f"{piece}\n" for piece in _EXPORTERS[format](messages))
