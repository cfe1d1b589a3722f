"""What a command's own output does not tell the model about the sandbox."""

import re
from collections.abc import Iterator

from repomaster.cmd.process import Finished
from repomaster.cmd.workspace.boundary import Boundary

_READ_ONLY = re.compile(rb"(?i)read-only file system|device or resource busy")
_NO_LOGIN = re.compile(rb"could not read Username|Permission denied \(publickey|Host key verification failed")
_AMPERSAND = re.compile(r"\s&(?:[\s)]|$)")


def advice(
    command: str, finished: Finished, boundary: Boundary, *, git_write: bool, no_network: bool
) -> Iterator[str]:
    """The exit status says little, as a pipe into `tail` or a later command hides a failure."""
    said = finished.data
    if _READ_ONLY.search(said):
        git = "without git_write=true, .git is read-only"
        if git_write:
            git = "git's hooks, configuration and worktrees are read-only, so branch with --no-track"
        yield f"Commands can write only in {boundary.describe_writable()} and /tmp; {git}."
    if git_write and b"failed to write commit object" in said:
        yield "Signing keys are hidden from commands. Ask the user whether --no-gpg-sign will do."
    if _NO_LOGIN.search(said):
        yield "Commands get none of the user's keys or logins. Give the user this command to run."
    if (
        finished.status is not None
        and _AMPERSAND.search(command)
        and not re.search(r"\b(wait|kill)\b", command)
    ):
        yield "What this command left running has ended with it. For a server, set background=true."
    if no_network and finished.status:
        yield "The user has turned the network off. Commands reach only this turn's own servers."
