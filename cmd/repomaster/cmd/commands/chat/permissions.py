"""Chat's commands for what a task may do, and for what it has left running."""

import sys

from repomaster.cmd import render
from repomaster.cmd.commands.chat.session import ChatSession
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import UsageError
from repomaster.shared.protocol.turn import Permissions

LEVELS = {
    "read-only": "nothing can be changed",
    "ask": "edits and commands need your approval",
    "accept-edits": "edits need no approval; commands do",
    "yes": "edits and commands need no approval",
}


def level_of(permissions: Permissions) -> str:
    if permissions.read_only:
        return "read-only"
    return "yes" if permissions.consent else "accept-edits" if permissions.accept_edits else "ask"


def switch_permissions(session: ChatSession, argument: str) -> None:
    level, permissions = argument.lower().removeprefix("--"), session.chosen.permissions
    if level and level not in LEVELS:
        raise UsageError(f"/permissions takes one of {', '.join(LEVELS)}.")
    if level == "read-only":
        permissions = permissions._replace(read_only=True)
        session.stop_jobs()  # they can still write
    elif level:
        if not is_terminal(sys.stdin):
            raise UsageError("Piped input can switch only to read-only. Give chat an option such as --yes.")
        permissions = permissions._replace(
            read_only=False, consent=level == "yes", accept_edits=level == "accept-edits"
        )
    session.chosen = session.chosen._replace(permissions=permissions)
    now = level_of(permissions)
    for name in [now] if level else LEVELS:
        render.echo(f"{'*' if name == now else ' '} {name:<14}{LEVELS[name]}", err=True)


def show_jobs(session: ChatSession, argument: str) -> None:
    if argument not in ("", "stop"):
        raise UsageError("/jobs lists the background commands, and /jobs stop ends them.")
    if not (running := session.jobs.running()):
        render.echo("No background command is running.", err=True)
    elif argument:
        session.stop_jobs()
    else:
        for number, job in running.items():
            render.echo(f"{number}  {visible(job.command)}", err=True)
