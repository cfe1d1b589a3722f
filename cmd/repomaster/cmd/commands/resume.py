"""`repomaster resume`."""

import os

import click

from repomaster.cmd import addressing, client
from repomaster.cmd.commands import options
from repomaster.cmd.commands.retry import ask_again, here_option
from repomaster.shared.exchange import is_unfinished
from repomaster.shared.messages import MODES
from repomaster.shared.paths import locate
from repomaster.shared.protocol.requests import Show
from repomaster.shared.protocol.turn import Permissions


@click.command()
@options.conversation_options
@options.session_option
@options.model_option
@options.permission_options
@here_option
@options.json_option
def resume(
    mode: str | None,
    name: str | None,
    session: str | None,
    model: str | None,
    permissions: Permissions,
    here: bool,
    as_json: bool,
) -> None:
    """Go on with the session's unfinished turn, from its last step.

    No finished call is repeated. The model is told of one that may have run in part.
    """
    if mode is None and session is None:
        mode = _unfinished_mode(name)
    ask_again(mode, name, session, model, permissions, as_json, resume=True, here=here)


def _unfinished_mode(name: str | None) -> str | None:
    """Without --mode, the one in which this conversation most lately left a turn unfinished."""
    address, folder = addressing.address_for(None, name), locate().conversations
    files = {mode: f"{folder}/{address._replace(mode=mode).relative_path}" for mode in MODES}
    written = {mode: os.path.getmtime(file) for mode, file in files.items() if os.path.exists(file)}
    latest_first = sorted(written, key=lambda mode: -written[mode])
    if len(latest_first) > 1:
        for mode in latest_first:
            last = client.send(Show(address._replace(mode=mode), last=1))["messages"]
            if any(is_unfinished(message) for message in last):
                return mode
    return next(iter(latest_first), None)
