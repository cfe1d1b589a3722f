"""The record of an agent's work that is stored with its reply: `actions`, `edits` and `asides`."""

import zlib
from collections.abc import Iterable, Mapping

from repomaster.shared.messages import Message

_HASH_DIGITS = 8
PARAGRAPH_BREAK = "\n\n"


def line_hash(line: str) -> str:
    """The same after the line is indented anew. Empty for a blank line."""
    squeezed = "".join(line.split()).encode("utf-8", "replace")
    return f"{zlib.crc32(squeezed):08x}" if squeezed else ""


def encode_edits(added: Mapping[str, Iterable[str]]) -> str:
    """From the hashes of each file's added lines. A path is relative to the work folder if it is inside."""
    return "\n".join(f"{''.join(dict.fromkeys(hashes))} {path}" for path, hashes in added.items())


def edits_of(message: Message) -> dict[str, list[str]]:
    """Each file that was changed, with the hashes of the lines that it gained."""
    rows = (line.partition(" ") for line in message.get("edits", "").split("\n"))
    return {
        path: [hashes[at : at + _HASH_DIGITS] for at in range(0, len(hashes), _HASH_DIGITS)]
        for hashes, _, path in rows
        if path
    }


def aside_spans(message: Message) -> list[tuple[int, int]]:
    """Where `content` has asides. They are stored as paragraph numbers, which outlast a `forget`."""
    numbers, spans, start = set(message.get("asides", "").split()), [], 0
    for number, paragraph in enumerate(message["content"].split(PARAGRAPH_BREAK) if numbers else ()):
        if str(number) in numbers:
            spans.append((start, start + len(paragraph)))
        start += len(paragraph) + len(PARAGRAPH_BREAK)
    return spans
