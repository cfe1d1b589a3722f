"""`repomaster chat`."""

import contextlib
import gc
import sys

import click

from repomaster.cmd import render
from repomaster.cmd.asking import TurnOptions
from repomaster.cmd.commands.chat import slash
from repomaster.cmd.commands.chat.permissions import LEVELS, level_of
from repomaster.cmd.commands.chat.session import ChatSession, reporting_errors
from repomaster.cmd.commands.turn_options import turn_options
from repomaster.cmd.prompts import open_prompter
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.paths import locate


@click.command(epilog=f"\b\n{slash.HELP}")
@turn_options
def chat(chosen: TurnOptions) -> None:
    """Talk turn by turn, in the session that `ask` would use. The chat keeps it, whatever other terminals do.

    In repository_agent mode each task asks for a repository and input data, unless --repo is given.
    Piped input is read a line at a time. -f and --new apply to the first message.
    """
    gc.enable()
    paths, (chosen, address) = locate(), chosen.located()
    settings = chosen.after_first_run(paths, chosen.settings(paths))
    if is_terminal(sys.stdin):
        level = level_of(chosen.permissions)
        granted = "" if level == "ask" else f", {LEVELS[level]}"
        render.echo(f"{settings.model.label}, {address.name or 'default'} conversation{granted}", err=True)
        render.echo("Commands: history, clear, quit, /help", err=True)
    with contextlib.closing(open_prompter(paths, lambda text: slash.complete(paths, text))) as prompter:
        session = ChatSession(paths, address, chosen, prompter, slash.is_command)
        with reporting_errors():
            session.open()
        for source in chosen.files:
            session.attach(source)
        try:
            _converse(session)
        finally:
            session.stop_jobs()


def _converse(session: ChatSession) -> None:
    while True:
        try:
            text = session.read_message()
            with reporting_errors():  # apart, so that the chat can be left whatever this meets
                session.follow_rename()
            with reporting_errors():
                slash.handle(session, text)
        except EOFError:
            return
        except KeyboardInterrupt:
            if not is_terminal(sys.stdin):  # nobody could type `quit`
                raise
            render.echo("To leave, type quit or press Ctrl-D.", err=True)
