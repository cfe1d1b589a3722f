"""`repomaster memory` and its subcommands."""

import click

from repomaster.cmd.commands.click_base import Group
from repomaster.cmd.commands.memory import notes, searching


@click.group(cls=Group, commands=[searching.search, *notes.NOTE_COMMANDS])
def memory() -> None:
    """Search all that was said, and keep notes that go with every question.

    \b
    Examples:
      repomaster memory search "which task queue" --since 6mo
      repomaster memory add "Answer in British English"
    """
