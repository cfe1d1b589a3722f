"""`repomaster sessions`."""

import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.cmd.render.pager import page
from repomaster.cmd.render.safety import one_line
from repomaster.cmd.render.spans import BOLD, CYAN, DIM, cells, fit_to_width, paint
from repomaster.cmd.render.streams import can_draw
from repomaster.shared.identity import current_user_id
from repomaster.shared.naming import current_folder
from repomaster.shared.projects import project_label
from repomaster.shared.protocol.browsing import ListedSession, ListSessions
from repomaster.shared.timeline import parse_time

NO_SESSIONS = "There are no sessions yet. `repomaster setup` brings in those of your other assistants."

_JSON_KEYS = ("session", "title", "source", "conversation", "project", "branch", "time", "messages")
_SECONDS = {"y": 365 * 86400, "mo": 30 * 86400, "d": 86400, "h": 3600, "m": 60}
_LEFT_OUT_FIRST = ("BRANCH", "PROJECT", "SOURCE", "AGE")  # on a narrow terminal
_WIDEST_CELL, _NARROWEST_TITLE = 20, 24
_GAP = "  "


@click.command()
@click.option("-a", "--all", "everywhere", is_flag=True, help="Those of every project.")
@options.json_option
def sessions(everywhere: bool, as_json: bool) -> None:
    """List this project's sessions, ours and other assistants', latest first.

    `chat --session ID` goes on with one, and `browse` searches and reads them.
    """
    found = client.send(ListSessions(current_user_id(), "" if everywhere else current_folder()))
    if as_json:
        render.print_json([{key: each[key] for key in _JSON_KEYS} for each in found])
    elif not found:
        render.echo(
            NO_SESSIONS if everywhere else "No session is from here; --all lists the others.", err=True
        )
    elif can_draw(sys.stdout):
        page(_fitted(_columns(found, everywhere), shutil.get_terminal_size().columns))
    else:
        columns = _columns(found, everywhere) | {"SESSION": [one_line(each["session"]) for each in found]}
        render.echo("\n".join(_GAP.join(row).rstrip() for row in _aligned(columns)))


def age(session: ListedSession) -> str:
    moment = parse_time(session["time"])
    seconds = int(time.time() - moment.timestamp()) if moment else 0
    return next((f"{seconds // size}{unit}" for unit, size in _SECONDS.items() if seconds >= size), "now")


def title_of(session: ListedSession) -> str:
    return one_line(session["title"]) or "(untitled)"


def project_of(session: ListedSession) -> str:
    """A copy from a folder that is not on this machine has no project."""
    return one_line(project_label(session["project"] or "") or os.path.basename(session["cwd"]))


def _columns(found: Sequence[ListedSession], everywhere: bool) -> dict[str, list[str]]:
    columns = {
        "SESSION": [one_line(each["prefix"]) for each in found],
        "AGE": list(map(age, found)),
        "SOURCE": [one_line(each["source"]) or "repomaster" for each in found],
        "PROJECT": list(map(project_of, found)) if everywhere else [],
        "BRANCH": [one_line(each["branch"]) for each in found],
        "TITLE": ["(private) " * each["private"] + title_of(each) for each in found],
    }
    return {name: texts for name, texts in columns.items() if any(texts)}


def _fitted(columns: dict[str, list[str]], width: int) -> Iterator[str]:
    """An id is never cut: `--session` needs all of it."""
    for name in columns.keys() & _LEFT_OUT_FIRST:
        columns[name] = [fit_to_width(text, _WIDEST_CELL) for text in columns[name]]

    def room() -> int:
        return width - sum(_width(name, columns[name]) + len(_GAP) for name in list(columns)[:-1])

    for name in _LEFT_OUT_FIRST:
        if room() < _NARROWEST_TITLE:
            columns.pop(name, None)
    title_width = max(room(), len("TITLE"))
    heading, *rows = _aligned(columns)
    yield paint([(_GAP.join(heading).rstrip(), BOLD)])
    for id, *details, title in rows:
        yield paint(
            [(id, CYAN), (_GAP.join(["", *details, ""]), DIM), (fit_to_width(title, title_width), "")]
        )


def _aligned(columns: dict[str, list[str]]) -> Iterator[Sequence[str]]:
    """A cell that is unusually long pushes on its own row, and does not widen the others."""
    widths = [_width(name, texts) for name, texts in columns.items()]
    for row in (columns.keys(), *zip(*columns.values(), strict=True)):
        yield [text + " " * (width - cells(text)) for text, width in zip(row, widths, strict=True)]


def _width(name: str, texts: list[str]) -> int:
    widest = max(map(cells, [name, *texts]))
    return widest if name == "SESSION" else min(widest, _WIDEST_CELL)
