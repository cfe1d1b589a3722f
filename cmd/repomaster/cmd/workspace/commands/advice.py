"""What a command's own output does not tell about the sandbox."""

import os
import re
from collections.abc import Iterator

from repomaster.cmd.process import Finished
from repomaster.cmd.workspace.commands.shell import Shell

_READ_ONLY = re.compile(
    r"(?i)read-only file system|device or resource busy|unable to create temporary object"
)
_NO_LOGIN = re.compile(
    r"could not read Username|Permission denied \(publickey|Host key verification failed|gh auth login"
    r"|connection to your authentication agent|Unable to locate credentials|failed to write commit object"
)
_NO_PRIVILEGES = re.compile(r"(?i)no new privileges|must be owned by uid 0|failed to connect to .{0,20}bus")
_NO_ROUTE = re.compile(
    r"(?i)network is unreachable|connection refused|failure in name resolution|(could not|couldn't) (resolve|connect)"
    r"|failed to (connect|establish)|ENOTFOUND|EAI_AGAIN|ECONNREFUSED|errno 1] operation not permitted"
)
_MISSING = re.compile(r"(?i)no such file|not found|ENOENT|cannot connect|does not (exist|appear)")
_PATH = re.compile(r"(?:~|\$HOME|(?<![\w.])(?=/))/[\w.@+/-]+")
_GIT = re.compile(r"\bgit (?!diff|grep)")  # those two answer by their exit status
_MAX_PATHS = 100
_AMPERSAND = re.compile(r"\s&(?:[\s)]|$)")


def blocked_by_sandbox(command: str, finished: Finished, shell: Shell, git_write: bool) -> Iterator[str]:
    """For a confined command. Its exit status says little, as a pipe into `tail` hides a failure."""
    boundary, permissions = shell.boundary, shell.permissions
    said = finished.output
    if _READ_ONLY.search(said):
        git = "without git_write=true, .git is read-only"
        if git_write:
            git = "git's hooks, configuration and worktrees are read-only, so branch with --no-track"
        where = "/tmp" if permissions.read_only else f"{boundary.describe_writable()} and /tmp; {git}"
        yield f"The sandbox refused a write. Commands can write only in {where}."
    elif finished.status and not (said or git_write) and _GIT.search(command):  # as `git stash` fails
        yield "The sandbox may have refused a write. Without git_write=true .git is read-only, and git may not say so."
    if _NO_LOGIN.search(said):
        yield "The sandbox hides the user's keys and logins. That goes for signing keys too."
    if _NO_PRIVILEGES.search(said):
        yield "The sandbox allows neither sudo nor the system's services."
    if (finished.status or _MISSING.search(said)) and (
        path := next(filter(shell.hides, _paths_in(f"{command} {said}")), "")
    ):
        yield f"The sandbox hides {path}."
    if (permissions.no_network or permissions.read_only) and _NO_ROUTE.search(said):
        if permissions.read_only:
            yield "The sandbox has no network and no Unix sockets. The user chose read-only."
        else:
            yield "The sandbox has no network. The user has turned the network off, apart from your own servers."


def left_running(command: str, finished: Finished) -> Iterator[str]:
    if (
        finished.status is not None
        and _AMPERSAND.search(command)
        and not re.search(r"\b(wait|kill)\b", command)
    ):
        yield "What this command left running has ended with it. For a server, set background=true."


def _paths_in(text: str) -> list[str]:
    names = list(dict.fromkeys(_PATH.findall(text)))[:_MAX_PATHS]
    return [os.path.realpath(os.path.expanduser(name.rstrip(".").replace("$HOME", "~", 1))) for name in names]
