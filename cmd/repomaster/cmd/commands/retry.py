"""`repomaster retry`, and the request that it shares with `resume`."""

import contextlib

import click

from repomaster.cmd import addressing, render
from repomaster.cmd.asking import answer
from repomaster.cmd.client_turn import find_place
from repomaster.cmd.commands import options
from repomaster.shared.config import load_settings
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.turn import Ask, Permissions
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings

here_option = click.option(
    "--here", is_flag=True, help="Work in this folder if the question's own was moved or deleted."
)


@click.command()
@options.conversation_options
@options.session_option
@options.model_option
@options.permission_options
@here_option
@options.json_option
def retry(
    mode: str | None,
    name: str | None,
    session: str | None,
    model: str | None,
    permissions: Permissions,
    here: bool,
    as_json: bool,
) -> None:
    """Ask the last question again, perhaps of another model, which is told what has run already.

    A complete new answer takes the place of an unfinished one. An earlier complete answer is kept.
    """
    ask_again(mode, name, session, model, permissions, as_json, resume=False, here=here)


def ask_again(
    mode: str | None,
    name: str | None,
    session: str | None,
    model: str | None,
    permissions: Permissions,
    as_json: bool,
    resume: bool,
    here: bool,
) -> None:
    paths = locate()
    address, session = addressing.session_address(mode, name, session)
    named = name is not None or bool(session and addressing.needs_its_name(address))
    settings = load_settings(paths, model, named=named)
    with contextlib.closing(render.open_display(answer=not as_json)) as display:
        answer(
            paths,
            last_question(paths, address, settings, display, resume, here)._replace(session=session),
            display,
            permissions=permissions,
            as_json=as_json,
        )


def last_question(
    paths: Paths,
    address: Address,
    settings: Settings,
    reporter: Reporter,
    resume: bool = False,
    here: bool = False,
) -> Ask:
    """The daemon finds the question, and the place where it was asked."""
    place = find_place(paths, address, None, (), reporter)._replace(implied=not here)
    return Ask(address, "", settings, place, retry=not resume, resume=resume, recall=settings.recall)
