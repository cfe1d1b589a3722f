"""`history private` and `rename`."""

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.shared.naming import stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.privacy import set_private
from repomaster.shared.protocol.requests import Rename


@click.command()
@options.conversation_options
@click.option("--off", is_flag=True, help="Let other conversations recall it again.")
def private(mode: str | None, name: str | None, off: bool) -> None:
    """Keep the conversation out of every other's recall, and from other assistants."""
    address = options.address_for(mode, name)
    set_private(locate(), address, not off)
    label = f"{options.display_name(address.name)} ({address.mode})"
    render.echo(
        f"{label} is no longer private." if off else f"{label} is private: only it recalls what it holds."
    )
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
    address = options.existing_address(mode, name)
    options.send(Rename(address, options.address_for(mode, new_name).name))
    render.echo(f"Renamed {options.display_name(address.name)} ({address.mode}) to {new_name}.")
    if name is None:
        render.echo("Go on with it by -c; a question without -c starts a new conversation here.", err=True)
