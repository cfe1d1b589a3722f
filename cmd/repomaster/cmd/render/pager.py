"""Output that may be taller than the terminal."""

import itertools
import shutil
import sys
from collections.abc import Iterable

import click

from repomaster.cmd.render.streams import write


def page(rows: Iterable[str]) -> None:
    """Painted rows, through $PAGER unless they fit. They are made only as fast as the pager takes them."""
    rows, height = iter(rows), shutil.get_terminal_size().lines
    first = list(itertools.islice(rows, height))
    lines = (f"{row}\n" for row in itertools.chain(first, rows))
    if len(first) < height:
        write(sys.stdout, "".join(lines))
    else:
        click.echo_via_pager(lines)
