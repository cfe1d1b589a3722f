"""`repomaster repo`."""

import contextlib
from collections.abc import Callable
from typing import Any

import click

from repomaster.cmd import addressing, attachments, client, render
from repomaster.cmd.client_turn import find_place
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import Group
from repomaster.shared.paths import locate
from repomaster.shared.protocol.requests import RepoMap, RepoSearch
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.report import Reporter

_PREVIEW_LINES = 6


@click.group(cls=Group)
def repo() -> None:
    """Search or outline a repository, with no model.

    \b
    Examples:
      repomaster repo search "where are retries handled"
      pytest 2>&1 | repomaster repo search
      repomaster repo map --repo ../other
    """


@repo.command(cls=options.LiteralCommand)
@click.argument("query", nargs=-1)
@options.repo_option
@click.option("-n", "--limit", type=click.IntRange(1), default=10, show_default=True, help="How many files.")
@options.json_option
def search(query: tuple[str, ...], repo: str | None, limit: int, as_json: bool) -> None:
    """Rank files for a question or a bug report. With no QUERY, or -, it is read from stdin."""
    words = () if query == ("-",) else query
    hits = _about(
        repo,
        lambda root, reporter: RepoSearch(root, attachments.compose(words, (), not words, reporter), limit),
    )
    if as_json:
        render.print_json(hits)
        return
    for hit in hits:
        best: dict[str, Any] = hit["passages"][0] if hit["passages"] else {"start": 1, "text": ""}
        lines = enumerate(best["text"].split("\n")[:_PREVIEW_LINES], best["start"])
        render.echo(f"{hit['path']}:{best['start']}")
        render.echo("".join(f"{number:>6}  {line[:160]}\n" for number, line in lines if line.strip()))
    if not hits:
        render.echo("No file matches.", err=True)


@repo.command("map", cls=options.FreeTextCommand)
@click.argument("focus", nargs=-1)
@options.repo_option
@click.option("-n", "--limit", type=click.IntRange(1), help="At most this many files.")
@click.option(
    "--budget", type=click.IntRange(1), default=6000, show_default=True, help="At most this many characters."
)
@options.json_option
def overview(focus: tuple[str, ...], repo: str | None, limit: int | None, budget: int, as_json: bool) -> None:
    """Print the important files and signatures, or those around FOCUS."""
    found = _about(repo, lambda root, _: RepoMap(root, budget, " ".join(focus), limit or 0))
    if as_json:
        render.print_json(found["files"])
    else:
        render.echo(found["text"])


def _about(repository: str | None, request: Callable[[str, Reporter], AnyMessage]) -> Any:
    paths = locate()
    with contextlib.closing(render.open_display(answer=False)) as display:
        place = find_place(paths, addressing.address_for("repository_agent", None), repository, (), display)
        return client.request(paths, request(place.folder, display), display)
