"""`history private` and `rename`."""

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.shared.errors import UsageError
from repomaster.shared.naming import current_folder, stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.projects import project_id, project_label
from repomaster.shared.protocol.requests import Rename, SetPrivate


@click.command()
@options.conversation_options
@click.option(
    "--project", "whole_project", is_flag=True, help="All of this project's sessions, past and future."
)
@click.option("--off", is_flag=True, help="Let other conversations recall it again.")
def private(mode: str | None, name: str | None, whole_project: bool, off: bool) -> None:
    """Keep the conversation out of every other's recall, and from other assistants."""
    address, project = (
        addressing.address_for(mode, name),
        project_id(current_folder()) if name is None else "",
    )
    if whole_project and (mode or name):
        raise UsageError("--project takes every session of this project; leave out --mode and -c.")
    if whole_project and not project:
        raise UsageError("This folder is in no git repository, so there is no project to keep private.")
    counts = client.send(SetPrivate(address, not off, project, whole_project))
    if whole_project:
        rule = "is private: its sessions, past and future, are recalled only inside it"
        render.echo(f"The project {project_label(project)} {'is no longer private' if off else rule}.")
        return
    label = addressing.conversation_label(address.name, address.mode)
    render.echo(
        f"{label} is no longer private." if off else f"{label} is private: only it recalls what it holds."
    )
    if counts["forks"]:
        render.echo(f"The same goes for {render.count(counts['forks'], 'session')} forked from it.")
    if counts["private" if off else "public"]:
        others = render.count(counts["private" if off else "public"], "session")
        advice = f"`repomaster history private --project{' --off' * off}` covers the whole project"
        render.echo(f"{'Still' if off else 'Not'} private: {others} of this project; {advice}.", err=True)
    stored = [each for each in stored_addresses(locate().conversations) if each.user_id == address.user_id]
    if address not in stored:
        render.echo("It has no messages yet; `repomaster history list` names those that do.", err=True)
    if modes := [each.mode for each in stored if each.name == address.name and each != address]:
        render.echo(
            f"Its other modes stay as they are: {', '.join(modes)}. Choose one with --mode.", err=True
        )


@click.command()
@click.argument("new_name", metavar="NAME")
@options.conversation_options
def rename(new_name: str, mode: str | None, name: str | None) -> None:
    """Give the conversation another name, by which `-c NAME` then continues it."""
    address = addressing.existing_address(mode, name)
    client.send(Rename(address, addressing.address_for(mode, new_name).name))
    render.echo(f"Renamed {addressing.conversation_label(address.name, address.mode)} to {new_name}.")
    if name is None:
        render.echo("Go on with it by -c; a question without -c starts a new conversation here.", err=True)
