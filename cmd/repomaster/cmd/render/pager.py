"""Output that may be taller than the terminal."""

import itertools
import math
import shutil
import sys
from collections.abc import Iterable

import click

from repomaster.cmd.render.spans import cells, unpaint
from repomaster.cmd.render.streams import write


def page(rows: Iterable[str]) -> None:
    """Painted rows, through $PAGER unless they fit. They are made only as fast as the pager takes them."""
    rows, (width, height) = iter(rows), shutil.get_terminal_size()
    first = list(itertools.islice(rows, height))
    lengths = (sum(cells(text) for text, _ in unpaint(row[: 2 * width * height])) for row in first)
    lines = (f"{row}\n" for row in itertools.chain(first, rows))
    if sum(max(math.ceil(length / width), 1) for length in lengths) < height:  # the terminal folds long ones
        write(sys.stdout, "".join(lines))
    else:
        click.echo_via_pager(lines)
