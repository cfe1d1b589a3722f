"""How another assistant starts us."""

import os
import shlex
import sys
import sysconfig
from typing import NamedTuple

from repomaster.cmd import service

NAME = "repomaster"
# To these assistants, status 2 means "block the prompt", and a release without `hook` would exit with it.
_NEVER_FAILS = ["||", "true"]


class Launcher(NamedTuple):
    """Assistants that start from a desktop have neither the shell's PATH nor its variables."""

    program: str
    env: dict[str, str]

    def is_at(self, program: str) -> bool:
        return os.path.realpath(program) == os.path.realpath(self.program)

    def hook_command(self, kind: str) -> str:
        variables = ["env", *(f"{name}={value}" for name, value in self.env.items())] if self.env else []
        return " ".join([shlex.join([*variables, self.program, "hook", kind]), *_NEVER_FAILS])


def this_installation() -> Launcher:
    # A link, as pipx makes one, is kept: it outlasts upgrades.
    program = os.path.abspath(sys.argv[0])
    if not is_our_program(program):
        program = os.path.join(sysconfig.get_path("scripts"), NAME)
    env = service.location()
    if env.get("XDG_RUNTIME_DIR") == service.usual_runtime_folder():
        del env["XDG_RUNTIME_DIR"]
    return Launcher(program, env)


def is_our_program(program: object) -> bool:
    return isinstance(program, str) and os.path.basename(program) == NAME


def launcher_of_hook(command: object, kind: str) -> Launcher | None:
    """The reverse of `hook_command`. None for any other command, even one that also runs us."""
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return None
    words = words[:-2] if words[-2:] == _NEVER_FAILS else words
    if len(words) < 3 or words[-2:] != ["hook", kind] or not is_our_program(words[-3]):
        return None
    variables = [word.partition("=") for word in words[words[0] == "env" : -3]]
    if not all(name.isidentifier() and sign for name, sign, _ in variables):
        return None
    return Launcher(words[-3], {name: value for name, _, value in variables})
