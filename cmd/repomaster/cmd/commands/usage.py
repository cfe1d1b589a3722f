"""`repomaster usage`."""

from typing import Any

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.shared.protocol.models import ShowUsage

_COUNTS = {
    "requests": "Requests",
    "input_tokens": "Input",
    "cached_tokens": "Cached",
    "output_tokens": "Output",
}


@click.command()
@options.json_option
def usage(as_json: bool) -> None:
    """Show the tokens used, by day and model. Cached tokens are part of the input."""
    if as_json:
        render.print_json(client.send(ShowUsage()))
    else:
        show_usage()


def show_usage() -> None:
    if not (rows := client.send(ShowUsage())):
        render.echo("No model has been used yet.")
        return
    total: dict[str, Any] = {"day": "Total", "model": ""} | {
        key: sum(row[key] for row in rows) for key in _COUNTS
    }
    table = [["Day", "Model", *_COUNTS.values()]]
    table += [[row["day"], row["model"], *(f"{row[key]:,}" for key in _COUNTS)] for row in (*rows, total)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        cells = (f"{cell:{'<' if at < 2 else '>'}{widths[at]}}" for at, cell in enumerate(line))
        render.echo("  ".join(cells))
