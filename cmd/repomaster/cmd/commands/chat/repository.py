"""The questions that precede each task in repository_agent mode."""

import os

from repomaster.cmd import render
from repomaster.cmd.prompts import LineReader
from repomaster.shared.errors import UsageError


def ask_for_repository(prompter: LineReader) -> str:
    if not (repository := typed_path(prompter.read("📁 Please enter repository path or URL: ", "path"))):
        raise UsageError("Repository path cannot be empty")
    return repository


def ask_for_inputs(prompter: LineReader) -> tuple[str, ...]:
    wanted = prompter.read("🗂️  Do you need to provide input data files? (y/N): ", "choice")
    if wanted.lower() not in ("y", "yes"):
        return ()
    path = typed_path(prompter.read("📂 Please enter data file path: ", "path"))
    if path and not os.path.exists(os.path.expanduser(path)):
        render.echo(f"{path} does not exist; going on without input data.", err=True)
        return ()
    return (path,) if path else ()


def typed_path(text: str) -> str:
    """A terminal quotes or escapes the name of a file that is dropped on it."""
    spellings = (text, text.strip("'\""), text.replace("\\ ", " "))
    return next((each for each in spellings if os.path.exists(os.path.expanduser(each))), spellings[1])
