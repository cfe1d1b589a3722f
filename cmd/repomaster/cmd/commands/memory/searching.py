"""`memory search`."""

import shutil
import sys
import textwrap
from collections.abc import Iterator

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.history.dates import parse_period, since_option, until_option
from repomaster.cmd.render.pager import page
from repomaster.cmd.render.spans import BOLD, DIM, cells, fit_to_width, fold, paint
from repomaster.cmd.render.streams import can_draw
from repomaster.shared.config import load_settings
from repomaster.shared.identity import current_user_id
from repomaster.shared.messages import to_the_minute
from repomaster.shared.naming import SOURCE_KINDS, current_folder
from repomaster.shared.paths import locate
from repomaster.shared.protocol.memory import Hit, MemorySearch

_LIMIT = 10
_FEWEST_ROWS, _ROWS_FOR_LINES, _NARROWEST_TITLE = 2, 5, 20
_INDENT = "    "


@click.command(cls=options.LiteralCommand)
@click.argument("query", nargs=-1, required=True)
@since_option
@until_option
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 200),
    help=f"At most N passages.  [default: {_LIMIT}, or as many as fit the terminal]",
)
@click.option("--project", "only_project", is_flag=True, help="Only this project's sessions and notes.")
@click.option(
    "--source",
    metavar="KIND",
    type=click.Choice([*SOURCE_KINDS, "repomaster"], case_sensitive=False),
    help="Only one assistant's sessions, such as codex or repomaster.",
)
@options.json_option
def search(
    query: tuple[str, ...],
    since: str | None,
    until: str | None,
    limit: int | None,
    only_project: bool,
    source: str | None,
    as_json: bool,
) -> None:
    """Find passages and notes about QUERY, by keywords and by meaning, best first."""
    period = parse_period(since, until)
    request = MemorySearch(
        current_user_id(), " ".join(query), load_settings(locate()), limit or _LIMIT, *period
    )
    narrowed = request._replace(folder=current_folder(), only_project=only_project, source=source or "")
    hits: list[Hit] = client.send(narrowed)
    if as_json:
        render.print_json(hits)
    elif hits and can_draw(sys.stdout):
        page(_screen(hits, request.query, every_hit=limit is not None))
    elif hits:
        render.echo("\n\n".join(map(_entry, hits)))
    else:
        render.echo("Nothing in the history is about that.", err=True)


def _entry(hit: Hit) -> str:
    title = f"{hit['title']}\n" if hit["session"] else ""
    return f"{title}{_place(hit)}:\n{textwrap.indent(hit['text'], _INDENT)}"


def _place(hit: Hit) -> str:
    if not hit["session"]:
        return f"Note {hit['number']}"
    where = f"{addressing.conversation_label(hit['conversation'], hit['mode'])}, message {hit['number']}"
    return where + (f", {to_the_minute(hit['time'])}" if hit["time"] else "")


def _screen(hits: list[Hit], query: str, every_hit: bool) -> Iterator[str]:
    """The best hit gets a third of the screen, and each shows the part that has most of the query."""
    from repomaster.cmd.render.marking import Marker

    (width, height), marker = shutil.get_terminal_size(), Marker(query)
    width, room = max(width, 2 * len(_INDENT)), height - 2  # one for the last line, and one for the prompt
    headings = [_heading(hit, width) for hit in hits]
    share = max((room - sum(map(len, headings))) // len(hits), _FEWEST_ROWS)
    for shown, (hit, heading) in enumerate(zip(hits, headings, strict=True)):
        rows = share if shown else max(share, (height - 2) // 3)
        excerpt = (marker.lines if rows >= _ROWS_FOR_LINES else marker.excerpt)(
            hit["text"], width - len(_INDENT), rows
        )
        if (room := room - len(heading) - len(excerpt)) < 0 and shown and not every_hit:
            more = f"{len(hits) - shown} more: add -n {len(hits)}, or use `repomaster browse`."
            yield paint([(fit_to_width(more, width), DIM)])
            return
        yield from heading
        yield from (_INDENT + paint(row) for row in excerpt)


def _heading(hit: Hit, width: int) -> list[str]:
    place = render.safe(_place(hit))
    beside = width - cells(place) - 2
    title = fit_to_width(render.safe(hit["title"]), beside if beside >= _NARROWEST_TITLE else width)
    if beside >= _NARROWEST_TITLE:
        return [paint([(title, BOLD), ("  " * bool(title) + place, DIM)])]
    return [paint(row) for row in ([(title, BOLD)], *fold([(place, DIM)], width)) if row[0][0]]
