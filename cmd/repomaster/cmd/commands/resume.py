"""`repomaster resume`."""

import click

from repomaster.cmd.commands import options
from repomaster.cmd.commands.retry import ask_again
from repomaster.shared.protocol.turn import Permissions


@click.command()
@options.conversation_options
@options.model_option
@options.permission_options
@options.json_option
def resume(
    mode: str | None, name: str | None, model: str | None, permissions: Permissions, as_json: bool
) -> None:
    """Go on with the conversation's unfinished turn, from its last step.

    No finished call is repeated. The model is told of one that may have run in part.
    """
    ask_again(mode, name, model, permissions, as_json, resume=True)
