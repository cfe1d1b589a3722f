"""The git commands that need no question.

They run where nothing can be changed, since a repository's settings can make any of them start a program.
"""

import re

from repomaster.cmd.workspace.commands.rules import simple_commands

_SUBCOMMANDS = ("status", "diff", "log")
_LINE_COUNT = re.compile(r"(head|tail)( (-n ?|-)\d+)?|wc -l")
# Given a path outside the repository, `git diff` shows any file, also one that the file tools refuse.
_BEYOND_THE_REPOSITORY = re.compile(r"^[/~]|(^|/)\.\.(/|$)|^--no-index|^--output")


def only_inspects(command: str) -> bool:
    parts = simple_commands(command)
    return any(map(_is_inspection, parts)) and all(
        _is_inspection(words) or _LINE_COUNT.fullmatch(" ".join(words)) for words in parts
    )


def _is_inspection(words: list[str]) -> bool:
    program, arguments = words[0], [word for word in words[1:] if word != "--no-pager"]
    return (
        program == "git"
        and next(iter(arguments), "") in _SUBCOMMANDS
        and not any(map(_BEYOND_THE_REPOSITORY.search, arguments))
    )
