"""Going on with a copied session in the assistant that wrote it."""

import os
import shutil
import subprocess
from typing import NamedTuple

from repomaster.cmd.commands.chat.own_command import interrupts_left_to_child
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.protocol.browsing import ListedSession

# By source. aider has no way to name a session.
_COMMANDS = {
    "claude-code": ("claude", "--resume", "{}"),
    "codex": ("codex", "resume", "{}"),
    "opencode": ("opencode", "--session", "{}"),
    "gemini": ("gemini", "--resume", "{}"),
    "pi": ("pi", "--session", "{}"),
    "copilot": ("copilot", "--resume={}"),
    "cursor": ("cursor-agent", "--resume", "{}"),
}


class Resumption(NamedTuple):
    command: list[str]
    folder: str

    def run(self) -> int:
        """Gives it the terminal, and returns its exit status."""
        with interrupts_left_to_child():
            status = subprocess.call(self.command, cwd=self.folder, env=os.environ | {"PWD": self.folder})
        return status if status >= 0 else 128 - status


def resumption_of(session: ListedSession) -> Resumption:
    """Raises RepoMasterError with the reason why there is none."""
    source, id, folder = session["source"], session["session"], session["cwd"] or os.getcwd()
    if not source:
        raise RepoMasterError("This session is our own; Enter goes on with it.")
    if source not in _COMMANDS or id.startswith("-") or not id.isprintable():
        raise RepoMasterError(f"{source} cannot be told to open this session; Enter goes on with it here.")
    name, *arguments = _COMMANDS[source]
    if not (program := shutil.which(name)):
        raise RepoMasterError(f"{name} is not on the PATH; Enter goes on with the session here.")
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        raise RepoMasterError(f"Its folder is not on this machine: {folder}")
    return Resumption([os.path.abspath(program), *(each.format(id) for each in arguments)], folder)
