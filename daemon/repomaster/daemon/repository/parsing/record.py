"""All that the index keeps of one file. The text itself is read again when it is shown."""

import re
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from repomaster.daemon.repository.parsing.chunks import Chunk, cut, cut_cells
from repomaster.daemon.repository.parsing.languages import language_of
from repomaster.daemon.repository.parsing.syntax import parse
from repomaster.daemon.repository.parsing.terms import terms
from repomaster.daemon.repository.results import Definition
from repomaster.shared.tree.text import is_notebook, split_lines

TERM = np.dtype("<u4")
COUNT = np.dtype("<u2")

_MINIFIED_LINE = 2000
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(?:\\n|\s)+[A-Za-z0-9+/]{40}")


class Record(Struct, frozen=True, array_like=True, gc=False):
    definitions: tuple[Definition, ...]
    uses: dict[str, int]
    imports: tuple[str, ...]
    names: bytes  # TERM: the hashes of the definitions' exact names
    terms: bytes  # TERM: the distinct terms of the first chunk, then those of the second...
    counts: bytes  # COUNT: how often each occurs in its chunk
    sizes: bytes  # TERM: how many of them each chunk has
    spans: bytes  # TERM: each chunk's first line, last line, and owner's number from 1, or 0

    def chunks(self) -> list[Chunk]:
        owners = (None, *self.definitions)
        spans = np.frombuffer(self.spans, TERM).reshape(-1, 3).tolist()
        return [Chunk(start, end, owners[owner]) for start, end, owner in spans]


def hash_names(names: Iterable[str]) -> NDArray[np.uint32]:
    return np.array(sorted({crc32(name.encode()) for name in names}), TERM)


def analyse(path: str, text: str) -> Record | None:
    """None for a text that is minified, or is a private key under an innocent name."""
    lines = split_lines(text)
    if len(text) > _MINIFIED_LINE * max(len(lines), 5) and not is_notebook(path):
        return None
    if language_of(path) is None and _PRIVATE_KEY.search(text):
        return None
    syntax = parse(path, text)
    found: list[int] = []
    lengths: list[int] = []
    spans: list[int] = []
    numbers = {definition: number for number, definition in enumerate((None, *syntax.definitions))}
    for start, end, owner in cut_cells(lines) if is_notebook(path) else cut(lines, syntax.definitions):
        before = len(found)
        found += terms("\n".join(lines[start - 1 : end]))
        if owner:  # a method is about its class, even where it never names it
            found += terms(owner.qualified)
        lengths.append(len(found) - before)
        spans += (start, end, numbers[owner])
    chunks = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
    pairs, counts = np.unique(chunks << 32 | np.array(found, np.int64), return_counts=True)
    return Record(
        *syntax,
        names=hash_names(definition.name for definition in syntax.definitions).tobytes(),
        terms=pairs.astype(TERM).tobytes(),
        counts=counts.clip(max=2**16 - 1).astype(COUNT).tobytes(),
        sizes=np.bincount(pairs >> 32, minlength=len(lengths)).astype(TERM).tobytes(),
        spans=np.array(spans, TERM).tobytes(),
    )
