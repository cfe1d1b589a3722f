"""The command group."""

import importlib

import click

from repomaster.cmd import render
from repomaster.cmd.commands import click_base
from repomaster.shared.errors import EXIT_INTERRUPTED, UsageError, did_you_mean
from repomaster.shared.messages import clip
from repomaster.shared.paths import locate
from repomaster.shared.version import VERSION

# Each is a module of `commands` with a function of the same name, imported only when it is used.
COMMANDS = (
    "ask",
    "chat",
    "resume",
    "retry",
    "diff",
    "undo",
    "redo",
    "sessions",
    "browse",
    "history",
    "memory",
    "blame",
    "setup",
    "brief",
    "hook",
    "sources",
    "sync",
    "repo",
    "mcp",
    "daemon",
    "models",
    "usage",
    "doctor",
    "keys",
    "completion",
)
_WRITING_DATA = ("chat", "memory", "undo", "redo")  # without the daemon, which checks the format for the rest


class _Commands(click_base.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"repomaster.cmd.commands.{cmd_name}"), cmd_name
        )
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            hint = (
                'To ask it, run: repomaster ask "..."' if " " in args[0] else did_you_mean(args[0], COMMANDS)
            )
            raise UsageError(f"There is no command {clip(args[0], 40)!r}. {hint}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        # Click would turn these two into exit status 1.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(0)


def _show_version(ctx: click.Context, param: click.Parameter, wanted: bool) -> None:
    """`click.version_option` would load gettext's catalogues; see `click_base`."""
    if wanted and not ctx.resilient_parsing:
        render.echo(f"repomaster {VERSION}")
        ctx.exit()


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
@click.pass_context
def cli(ctx: click.Context) -> None:
    """A terminal assistant that never loses a turn and remembers what was said months ago.

    \b
    Examples:
      repomaster ask "What does git rebase --onto do?"
      git diff | repomaster ask "Review this"
      repomaster ask --mode repository_agent "Where are retries handled?"
      repomaster chat
      repomaster history search "retry header"

    With no API key it answers on an embedded model. `repomaster doctor` shows what is in use.
    """
    if ctx.invoked_subcommand in _WRITING_DATA:
        from repomaster.shared.store_format import stated_format

        stated_format(locate().data)


def run(arguments: list[str]) -> int:
    try:
        status = cli.main(arguments, "repomaster", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        if isinstance(error, click.NoSuchOption):
            from repomaster.cmd.commands.hints import explain_unknown_option

            explain_unknown_option(error.option_name, arguments[0])
        return error.exit_code
    except click.Abort:
        return EXIT_INTERRUPTED
    return status or 0
