"""`repomaster history` and its subcommands."""

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import Group
from repomaster.cmd.commands.history import erasing, labels, moving, viewing
from repomaster.shared.messages import OVERVIEW_MESSAGES, overview
from repomaster.shared.protocol.requests import Show

_SUBCOMMANDS = (
    viewing.show,
    viewing.list_conversations,
    viewing.search,
    erasing.clear,
    erasing.delete,
    erasing.forget,
    labels.private,
    labels.rename,
    moving.fork,
    moving.export,
    moving.import_file,
    moving.backup,
    moving.restore,
    moving.reindex,
)


@click.group(cls=Group, invoke_without_command=True, commands=_SUBCOMMANDS)
@options.conversation_options
@click.pass_context
def history(ctx: click.Context, mode: str | None, name: str | None) -> None:
    """Look at, search, erase and move conversations. By itself: the last six messages.

    \b
    Examples:
      repomaster history show -n 2
      repomaster history search "retry header" --since 30d
      repomaster history forget "hunter2"
      repomaster history export --format markdown > notes.md
      repomaster history backup history.backup
      llm logs -n 0 --json | repomaster history import -
    """
    if ctx.invoked_subcommand:
        # `history -c NAME show` means the same as `history show -c NAME`.
        given = {key: value for key, value in (("mode", mode), ("name", name)) if value is not None}
        ctx.default_map = {ctx.invoked_subcommand: given}
        return
    found = client.send(Show(addressing.existing_address(mode, name), OVERVIEW_MESSAGES, by_time=True))
    render.echo(overview(found["messages"], found["total"]))
