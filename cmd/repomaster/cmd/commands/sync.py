"""`repomaster sync`."""

import os
import sys
from typing import Any

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import Group
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.identity import current_user_id
from repomaster.shared.protocol.sync import (
    RCLONE,
    LeaveSync,
    RetireMachine,
    ShowSyncKey,
    StartSync,
    SyncNow,
    SyncStatus,
)

_FOR_RCLONE = (
    "PATH",
    "RCLONE_",
    "AWS_",
    "SSH_AUTH_SOCK",
    "SSL_CERT_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)
_MAX_KEY_BYTES = 1000

# These commands lose nothing and ask nothing, but scripts pass it to all that sound final.
_yes_option = click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)


@click.group(cls=Group)
def sync() -> None:
    """Share one encrypted history between your machines.

    PLACE is a folder that Syncthing, Dropbox or a mount carries, or rclone:REMOTE:PATH.

    \b
    Examples:
      repomaster sync init ~/Sync/repomaster
      repomaster sync key | ssh server repomaster sync join Sync/repomaster
    """


@sync.command()
@click.argument("place", type=click.Path())
def init(place: str) -> None:
    """Start a shared history in PLACE, with all that this machine has."""
    _tell(client.send(StartSync(_place(place), None, _environment())))
    render.echo(
        f"This history is now shared through {place}.\n"
        "On another machine, run `repomaster sync join PLACE`. `repomaster sync key` prints the key that it asks for; "
        "keep a copy, since nothing else opens those files."
    )


@sync.command()
def key() -> None:
    """Print the key, and nothing else."""
    render.echo(client.send(ShowSyncKey()))


@sync.command()
@click.argument("place", type=click.Path())
def join(place: str) -> None:
    """Merge this machine's history with the one in PLACE. The key comes from a prompt or stdin."""
    place = _place(place)
    if not sys.stdin or is_terminal(sys.stdin):
        text = click.prompt("Key", hide_input=True, err=True)
    else:
        text = sys.stdin.buffer.read(_MAX_KEY_BYTES).decode("utf-8-sig", "replace")
    render.echo(f"Joined. {_tell(client.send(StartSync(place, text, _environment())))}")


@sync.command()
def now() -> None:
    """Return when all that is here is written, and all that is there is merged."""
    render.echo(_tell(client.send(SyncNow(_environment()))))


@sync.command()
@options.json_option
def status(as_json: bool) -> None:
    """Show the machines, who has not yet erased, and what is in the way."""
    found = fetch_status()
    if as_json:
        render.print_json(found)
    elif not found["joined"]:
        render.echo("This machine shares no history; `repomaster sync init PLACE` starts one.")
    else:
        render.echo(f"Shared through {found['place']}" + ("; not all is sent yet" if found["unsent"] else ""))
        for machine in found["machines"]:
            facts = ["this machine"] * machine["this"] + ["has not yet erased"] * (not machine["erased"])
            facts += [f"waiting for {render.count(machine['waiting'], 'file')}"] if machine["waiting"] else []
            render.echo(f"  {machine['id']}  {machine['name'] or '?'}  {', '.join(facts)}".rstrip())
        if any(not machine["erased"] and not machine["this"] for machine in found["machines"]):
            render.echo(
                "A machine erases when it next syncs. For one that is lost: repomaster sync retire ID"
            )
        for problem in found["problems"]:
            render.echo(problem)


@sync.command()
@click.argument("machine")
@_yes_option
def retire(machine: str) -> None:
    """Take over what a lost MACHINE (an id or a name) had sent, and delete its files."""
    retired = client.send(RetireMachine(machine, _environment()))
    render.echo(f"Retired {retired}. It still has the key, and its own copy of the history.")


@sync.command()
@_yes_option
def leave() -> None:
    """Stop sharing, and drop the key. The history stays, here and on the other machines."""
    client.send(LeaveSync(_environment()))
    render.echo("This machine no longer syncs. Its history stays as it is.")


def fetch_status() -> Any:
    return client.send(SyncStatus(_environment()))


def describe() -> str:
    """For `doctor`."""
    if not (found := fetch_status())["joined"]:
        return "off"
    if found["problems"]:
        raise RepoMasterError(found["problems"][0])
    return f"{render.count(len(found['machines']), 'machine')} through {found['place']}"


def _place(typed: str) -> str:
    if not typed.strip() or (typed.startswith(RCLONE) and ":" not in typed.removeprefix(RCLONE)):
        raise UsageError(f"A place is a folder, or {RCLONE}REMOTE:PATH.")
    return typed if typed.startswith(RCLONE) else os.path.abspath(os.path.expanduser(typed))


def _environment() -> dict[str, str]:
    current_user_id()  # which tells the data folder whose history arrives
    return {name: value for name, value in os.environ.items() if name.upper().startswith(_FOR_RCLONE)}


def _tell(result: dict[str, Any]) -> str:
    """Warns of the problems, and returns what was done."""
    for problem in result["problems"]:
        render.echo(f"Warning: {problem}", err=True)
    return f"Received {render.count(result['received'], 'message')} and wrote {render.count(result['sent'], 'file')}."
