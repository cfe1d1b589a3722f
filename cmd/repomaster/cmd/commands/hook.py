"""The help of `repomaster hook`. `entry` runs the hook itself without coming here."""

import click

from repomaster.cmd.hook import run


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("kind", nargs=-1, metavar="KIND")
def hook(kind: tuple[str, ...]) -> None:
    """What the hooks of `setup` run: an assistant's JSON on stdin, a brief on stdout.

    KIND is claude-code, codex, gemini or opencode. It always exits with 0; `repomaster daemon logs` shows
    any fault.
    """
    run(list(kind))
