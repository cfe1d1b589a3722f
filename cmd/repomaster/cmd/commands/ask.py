"""`repomaster ask`."""

from typing import Any

import click

from repomaster.cmd import asking
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import complete_path
from repomaster.cmd.commands.turn_options import turn_options


@click.command(cls=options.FreeTextCommand)
@click.argument("question", nargs=-1)
@turn_options
@click.option("--no-history", is_flag=True, help="Neither read nor store the conversation.")
@click.option("--no-stdin", is_flag=True, help="Do not read standard input.")
@click.option("--extract", is_flag=True, help="Print only the answer's first code block.")
@click.option(
    "--schema",
    shell_complete=complete_path,
    metavar="FILE",
    help="Answer in JSON that this JSON Schema (a file, or the text) accepts.",
)
@options.json_option
@click.option("--dry-run", is_flag=True, help="Print the request instead of sending it.")
def ask(**given: Any) -> None:
    """Ask one question and stream the answer.

    \b
    Examples:
      repomaster ask "What does git rebase --onto do?"
      git diff | repomaster ask "Review this"
      repomaster ask -c taxes -f notes.txt "What is still missing?"
      repomaster ask --mode deepsearch "What changed in Python 3.13?"
      repomaster ask --repo . --yes "Fix the failing test"

    Exit status: 0 complete, 1 failed, 2 usage, 3 incomplete answer, 130 interrupted.
    """
    asking.ask(**given)
