"""Markdown tables."""

import io
import re
from typing import Literal

from repomaster.cmd.render.inline import spans_of
from repomaster.cmd.render.spans import BOLD, paint

_NARROWEST_COLUMN = 8


def _split(line: str) -> list[str]:
    line = re.sub(r"^\||(?<!\\)\|$", "", line.strip().expandtabs(1))
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]


def is_divider(line: str) -> bool:
    return all(re.fullmatch(r":?-+:?", cell) for cell in _split(line))


def table_rows(lines: list[str], width: int) -> list[str] | None:
    """The rows of a table given with its header and divider, or None if it has too many columns to fit."""
    header, divider, *body = map(_split, lines)
    count = max(map(len, [header, *body]))
    if count * _NARROWEST_COLUMN > width:
        return None

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="", border_style="dim")
    for title, marks in zip((header + [""] * count)[:count], divider + [""] * count, strict=False):
        justify: Literal["left", "center", "right"] = "left"
        if marks.endswith(":"):
            justify = "center" if marks.startswith(":") else "right"
        table.add_column(Text.from_ansi(paint(spans_of(title, BOLD))), justify=justify, overflow="fold")
    for row in body:
        table.add_row(*(Text.from_ansi(paint(spans_of(cell))) for cell in row))
    output = io.StringIO()
    Console(file=output, width=width, height=25, force_terminal=True, color_system="standard").print(table)
    return [row.rstrip() for row in output.getvalue().split("\n")[:-1]]
