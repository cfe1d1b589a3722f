"""`memory search`."""

import textwrap

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.history.dates import parse_moment
from repomaster.shared.config import load_settings
from repomaster.shared.identity import current_user_id
from repomaster.shared.naming import SOURCE_KINDS, current_folder
from repomaster.shared.paths import locate
from repomaster.shared.protocol.memory import Hit, MemorySearch


@click.command(cls=options.LiteralCommand)
@click.argument("query", nargs=-1, required=True)
@click.option(
    "--since", metavar="WHEN", help="From a date such as 2026-03-01, or an age such as 12h, 7d, 2w."
)
@click.option("--until", metavar="WHEN", help="Up to and including that date, or up to that age.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 200), default=10, help="At most N passages.  [default: 10]"
)
@click.option("--project", "only_project", is_flag=True, help="Only this project's sessions and notes.")
@click.option(
    "--source",
    metavar="KIND",
    type=click.Choice([*SOURCE_KINDS, "repomaster"]),
    help="Only one assistant's sessions, such as codex or repomaster.",
)
@options.json_option
def search(
    query: tuple[str, ...],
    since: str | None,
    until: str | None,
    limit: int,
    only_project: bool,
    source: str | None,
    as_json: bool,
) -> None:
    """Find passages and notes about QUERY, by keywords and by meaning, best first."""
    period = (parse_moment(since) if since else None, parse_moment(until, end=True) if until else None)
    request = MemorySearch(current_user_id(), " ".join(query), load_settings(locate()), limit, *period)
    narrowed = request._replace(folder=current_folder(), only_project=only_project, source=source or "")
    hits: list[Hit] = options.send(narrowed)
    if as_json:
        options.print_json(hits)
    elif hits:
        render.echo("\n\n".join(map(_entry, hits)))
    else:
        render.echo("Nothing in the history is about that.", err=True)


def _entry(hit: Hit) -> str:
    if not hit["session"]:
        return f"Note {hit['number']}:\n{textwrap.indent(hit['text'], '    ')}"
    where = f"{options.conversation_label(hit['conversation'], hit['mode'])}, message {hit['number']}"
    when = f", {hit['time'][:16].replace('T', ' ')}" if hit["time"] else ""
    return f"{hit['title']}\n{where}{when}:\n{textwrap.indent(hit['text'], '    ')}"
