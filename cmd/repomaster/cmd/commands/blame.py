"""`repomaster blame`."""

import os
import textwrap

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.shared.config import settings_without_model
from repomaster.shared.identity import current_user_id
from repomaster.shared.messages import to_the_minute
from repomaster.shared.naming import current_folder
from repomaster.shared.paths import locate
from repomaster.shared.protocol.memory import Author, Blame
from repomaster.shared.work import file_and_line


@click.command()
@click.argument("place", metavar="PATH[:LINE]", type=click.Path(readable=False))
@options.json_option
def blame(place: str, as_json: bool) -> None:
    """Find the sessions that wrote a file or a line, with what was asked and concluded.

    \b
    Examples:
      repomaster blame src/retry.py:42
      repomaster blame src/retry.py --json
    """
    path, line = file_and_line(place)
    settings = settings_without_model(locate())
    authors: list[Author] = client.send(
        Blame(current_user_id(), os.path.join(current_folder(), path), line, settings)
    )
    if as_json:
        render.print_json(authors)
    elif authors:
        render.echo("\n\n".join(map(_entry, authors)))
    if not authors:
        missing = "" if os.path.exists(path) else f"There is no file {path}. "
        render.echo(
            f"{missing}No session that is remembered wrote that {'line' if line else 'file'}.", err=True
        )


def _entry(author: Author) -> str:
    when = f", {to_the_minute(author['time'])}" if author["time"] else ""
    said = f"Asked: {author['request']}\nConcluded: {author['text']}"
    return f"{author['title']}\nsession {author['session']}{when}:\n{textwrap.indent(said, '    ')}"
