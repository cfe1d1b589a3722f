"""`repomaster retry`."""

import contextlib

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.ask import answer
from repomaster.cmd.turn import find_place
from repomaster.shared.config import load_settings
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import split_repository_task
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.requests import Show
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings


@click.command()
@options.conversation_options
@options.model_option
@options.consent_option
@options.json_option
def retry(mode: str | None, name: str | None, model: str | None, yes: bool, as_json: bool) -> None:
    """Ask the last question again, perhaps of another model.

    A complete new answer takes the place of an unfinished one. An earlier complete answer is kept.
    """
    paths = locate()
    address, settings = options.address_for(mode, name), load_settings(paths, model)
    with contextlib.closing(render.open_display(answer=not as_json)) as display:
        answer(paths, last_question(paths, address, settings, display), display, yes=yes, as_json=as_json)


def last_question(paths: Paths, address: Address, settings: Settings, reporter: Reporter) -> Ask:
    found = client.request(paths, Show(address, last=1, role="user"), reporter)["messages"]
    if not found:
        raise RepoMasterError("This conversation has no question to ask again.")
    question, repository = split_repository_task(found[0]["content"])
    place = find_place(paths, address, repository, found[0].get("inputs", "").splitlines(), reporter)
    return Ask(address, question, settings, place._replace(attached="attached" in found[0]), retry=True)
