"""The text of a Jupyter notebook, without its JSON, plots and long outputs.

The file is scanned rather than parsed. A JSON parser would lose the line numbers, which must be those that an
editor shows, and would reject a notebook that has a merge conflict.
"""

import json
import re

from repomaster.shared.messages import well_formed

_MAX_OUTPUT_CHARS = 2000

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_STRINGS = re.compile(_STRING)
# Within a JSON string every quote is escaped, so a quoted name before a colon is always a key.
_TEXT_FIELD = re.compile(
    rf'"(source|input|text|text/plain|evalue)"\s*+:\s*+(\[(?:[\s,]++|{_STRING})*+|{_STRING})'
)
_SOURCE_KEYS = ("source", "input")  # format 3 has the second


def cell_text(notebook: str, limit: int) -> str:
    """Each line of the cells and their short outputs on its line of the file, and the other lines empty.

    Sources have first claim on the `limit` of characters.
    """
    strings: list[re.Match[str]] = []
    for field in sorted(_TEXT_FIELD.finditer(notebook), key=lambda field: field[1] not in _SOURCE_KEYS):
        start, end = field.span(2)
        is_image = notebook.startswith('"data:', start)
        if not is_image and end - start <= (
            limit if field[1] in _SOURCE_KEYS else min(limit, _MAX_OUTPUT_CHARS)
        ):
            strings += _STRINGS.finditer(notebook, start, end)
            limit -= end - start

    pieces, position = [], 0
    for string in sorted(strings, key=re.Match.start):
        try:
            text = json.loads(string[0], strict=False)
        except ValueError:
            continue
        pieces.append("\n" * notebook.count("\n", position, string.start()) or " ")
        pieces.append(text.rstrip().replace("\r", "").replace("\n", " "))
        position = string.start()
    return well_formed("".join(pieces))
