"""`repomaster browse`."""

import gc
import sys
from typing import TYPE_CHECKING

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.sessions import NO_SESSIONS
from repomaster.cmd.render.streams import can_draw, is_terminal
from repomaster.shared.config import load_settings
from repomaster.shared.errors import UsageError
from repomaster.shared.identity import current_user_id
from repomaster.shared.paths import locate
from repomaster.shared.protocol.browsing import ListSessions

if TYPE_CHECKING:
    from repomaster.cmd.commands.browse.browser import Choice


@click.command(cls=options.LiteralCommand)
@click.argument("query", nargs=-1)
@click.pass_context
def browse(ctx: click.Context, query: tuple[str, ...]) -> None:
    """Search and read every session on a full screen.

    \b
    typing          search
    Up, Down        choose a session; also Ctrl-P, Ctrl-N
    PgUp, PgDn      scroll it
    Tab             move to its text, where Up, Down, Home and End scroll; and back
    Ctrl-G          go to its next hit
    Ctrl-S          show or fold its steps
    Enter           go on with it in `chat`
    Ctrl-R          resume it in the assistant that it was copied from
    Ctrl-K          keep it private, or no longer
    Ctrl-X          delete it
    Esc, Ctrl-C     leave
    """
    gc.enable()
    if not (choice := choose_session(" ".join(query))):
        return
    if choice.elsewhere:
        ctx.exit(choice.elsewhere.run())
    from repomaster.cmd.commands.chat import chat

    with chat.make_context("chat", [f"--session={choice.session}"], ctx.parent) as chatting:
        chat.invoke(chatting)


def choose_session(query: str) -> "Choice | None":
    """Shows the screen until the user leaves it."""
    if not (is_terminal(sys.stdin) and can_draw(sys.stdout)):
        raise UsageError(
            "Browsing needs a terminal; `repomaster sessions` and `memory search` print instead."
        )
    paths, user_id = locate(), current_user_id()
    settings = load_settings(paths)
    if not (sessions := client.send(ListSessions(user_id))):
        render.echo(NO_SESSIONS, err=True)
        return None
    from repomaster.cmd.commands.browse.browser import Browser
    from repomaster.cmd.commands.browse.screen import show

    return show(Browser(paths, settings, user_id, sessions), query)
