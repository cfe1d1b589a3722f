"""`repomaster completion`."""

import click
from click import shell_completion

from repomaster.cmd import render

_SHELLS = {
    "bash": shell_completion.BashComplete,
    "zsh": shell_completion.ZshComplete,
    "fish": shell_completion.FishComplete,
}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, modes, roles, models and conversation names.

    \b
    bash, in ~/.bashrc:  eval "$(repomaster completion bash)"
    zsh, after compinit: eval "$(repomaster completion zsh)"
    fish:                repomaster completion fish > ~/.config/fish/completions/repomaster.fish
    """
    render.echo(_SHELLS[shell](ctx.find_root().command, {}, "repomaster", "_REPOMASTER_COMPLETE").source())
