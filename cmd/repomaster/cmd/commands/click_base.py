"""Click's command, group and path completion, without the calls to gettext that cost each `ask` two milliseconds."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def _show_help(ctx: click.Context, param: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        click.echo(ctx.get_help())
        ctx.exit()


_HELP = click.Option(
    ["-h", "--help"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_help,
    help="Show this message and exit.",
)


class Command(click.Command):
    def get_help_option(self, ctx: click.Context) -> click.Option:
        return _HELP


class Group(Command, click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Click would cut each summary at the end of its line."""
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, each.get_short_help_str(200)) for name, each in commands.items() if each]
            )


def complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> "list[CompletionItem]":
    return click.Path().shell_complete(ctx, param, typed)
