"""Cutting a file into the pieces that are ranked: definitions, and paragraphs of what lies between."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from repomaster.daemon.repository.results import Definition

_WHOLE_CHARS = 700  # a class this small is one piece, members and all
_CLOSURE_CHARS = 300  # a function this small stays with the function around it
_DEFINITION_CHARS = 3000
_TEXT_CHARS = 1200
_CELL_GAP = 4  # lines
_PREAMBLE = ("#", "//", "/*", "*", "@")


class Chunk(NamedTuple):
    start: int
    end: int
    owner: Definition | None


def cut(lines: Sequence[str], definitions: Sequence[Definition]) -> list[Chunk]:
    """Chunks in order. Each line that is not blank is in exactly one."""
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    owners: list[Definition | None] = [None] * len(lines)
    taken = function_end = 0
    for definition in definitions:
        size = offsets[definition.end] - offsets[definition.start - 1]
        is_one_liner = definition.kind == "variable" and definition.start == definition.end
        is_closure = definition.end <= function_end and size <= _CLOSURE_CHARS
        if definition.start <= taken or is_one_liner or is_closure:
            continue
        start = max(with_preamble(lines, definition.start), taken + 1)
        owners[start - 1 : definition.end] = [definition] * (definition.end - start + 1)
        is_whole = size <= (_DEFINITION_CHARS if definition.is_callable else _WHOLE_CHARS)
        taken = definition.end if is_whole else definition.start
        if definition.is_callable:
            function_end = max(function_end, definition.end)

    chunks: list[Chunk] = []
    position = 0
    for owner, run in groupby(owners):
        end = position + sum(1 for _ in run)
        size = _DEFINITION_CHARS if owner else _TEXT_CHARS
        chunks += (Chunk(*span, owner) for span in _spans(lines, offsets, position, end, size))
        position = end
    return chunks


def cut_cells(lines: Sequence[str]) -> list[Chunk]:
    """Chunks of a notebook, where the JSON between two cells has left a run of empty lines."""
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    filled = [at for at, line in enumerate(lines) if line.strip()]
    starts = [at for above, at in pairwise([-_CELL_GAP - 1, *filled]) if at - above > _CELL_GAP]
    return [
        Chunk(*span, None)
        for start, end in pairwise([*starts, len(lines)])
        for span in _spans(lines, offsets, start, end, _TEXT_CHARS)
    ]


def with_preamble(lines: Sequence[str], start: int) -> int:
    """The first line of the comments and attributes that stand directly above line `start`."""
    while start > 1 and (above := lines[start - 2].lstrip()).startswith(_PREAMBLE):
        if above.startswith(("#include", "#define", "#if", "#endif", "#pragma", "#!")):
            break
        start -= 1
    return start


def _spans(
    lines: Sequence[str], offsets: Sequence[int], start: int, end: int, size: int
) -> Iterator[tuple[int, int]]:
    """Ranges of about `size` characters over `lines[start:end]`, ending at a blank line where one is near."""
    while start < end:
        if not lines[start].strip():
            start += 1
            continue
        stop = start + 1
        while stop < end and offsets[stop + 1] - offsets[start] <= size:
            stop += 1
        if stop < end:
            stop = next((at for at in range(stop, (start + stop) // 2, -1) if not lines[at].strip()), stop)
        while not lines[stop - 1].strip():
            stop -= 1
        yield start + 1, stop
        start = stop
