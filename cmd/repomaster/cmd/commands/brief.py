"""`repomaster brief`."""

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.shared.config import settings_without_model
from repomaster.shared.identity import current_user_id
from repomaster.shared.naming import current_folder
from repomaster.shared.paths import locate
from repomaster.shared.protocol.brief import Brief


@click.command(cls=options.FreeTextCommand)
@click.argument("question", nargs=-1)
@click.option(
    "--session", metavar="ID", default="", help="Hand over this session; the start of its id will do."
)
@options.json_option
def brief(question: tuple[str, ...], session: str, as_json: bool) -> None:
    """Print what another assistant would be told here. With no QUESTION: where the work stands.

    Private sessions, and those held only with local models, stay out.

    \b
    Examples:
      codex "$(repomaster brief)"
      repomaster brief "Fix the flaky login test"
    """
    settings = settings_without_model(locate())
    result = client.send(Brief(current_user_id(), current_folder(), settings, " ".join(question), session))
    if as_json:
        render.print_json(result)
    elif result["text"]:
        render.echo(result["text"])
    else:
        render.echo(
            "No earlier session here bears on that." if question else "No session was held here.", err=True
        )
