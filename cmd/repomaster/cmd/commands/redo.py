"""`repomaster redo`."""

import click

from repomaster.cmd import addressing
from repomaster.cmd.commands import options
from repomaster.cmd.commands.undo import restore_turn
from repomaster.shared.paths import locate


@click.command()
@options.conversation_options
@options.session_option
@options.yes_option
@click.option("--force", is_flag=True, help="Pass over files that cannot be written.")
def redo(mode: str | None, name: str | None, session: str | None, yes: bool, force: bool) -> None:
    """Bring back what the last undo took back. Files that you changed since are left alone."""
    restore_turn(locate(), *addressing.session_address(mode, name, session), redo=True, yes=yes, force=force)
