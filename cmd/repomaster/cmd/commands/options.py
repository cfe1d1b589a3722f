"""The options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from repomaster.cmd.commands.click_base import complete_path
from repomaster.cmd.commands.free_text import FreeTextCommand as FreeTextCommand
from repomaster.cmd.commands.free_text import LiteralCommand as LiteralCommand
from repomaster.shared.config.providers import PROVIDERS
from repomaster.shared.messages import MODES
from repomaster.shared.naming import completed_names
from repomaster.shared.paths import locate
from repomaster.shared.protocol.turn import Permissions
from repomaster.shared.settings import RECALL_SCOPES

F = TypeVar("F", bound=Callable[..., Any])


def _complete_name(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return completed_names(locate().conversations, typed)


def conversation_options(command: F) -> F:
    """`--mode` and `-c`, both None when they are not given."""
    mode = click.option(
        "--mode",
        type=click.Choice(MODES, case_sensitive=False),
        help="Which assistant. The default, unified, has every tool.",
    )
    name = click.option(
        "-c",
        "--conversation",
        "name",
        metavar="NAME",
        shell_complete=_complete_name,
        help="A named conversation, in place of this project's own.",
    )
    return mode(name(command))


def with_provider(model: str | None) -> str | None:
    """A bare name, such as gpt-4o, is looked up in the providers' lists."""
    if not model or model.partition(":")[0].lower() in PROVIDERS:
        return model
    from repomaster.cmd.commands.models import qualified

    return qualified(model)


def _complete_model(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from repomaster.cmd.commands.models import known_names

    return [name for name in known_names(locate()) if name.startswith(typed)]


def _readable(ctx: click.Context, param: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        click.Path().convert(path, param, ctx)
    return paths


model_option = click.option(
    "-m",
    "--model",
    metavar="PROVIDER:MODEL",
    callback=lambda ctx, param, model: model if ctx.resilient_parsing else with_provider(model),
    shell_complete=_complete_model,
    help="The model, such as ollama:llama3.2; `repomaster models` lists them.",
)
session_option = click.option(
    "--session", metavar="ID", help="That session, ours or another assistant's. The start of its id will do."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
consent_option = click.option("-y", "--yes", is_flag=True, help="Run commands and edit files without asking.")
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="PATH",
    shell_complete=complete_path,
    callback=_readable,
    help="A file or folder that the task may read.",
)
recall_option = click.option(
    "--recall",
    type=click.Choice(RECALL_SCOPES, case_sensitive=False),
    help="Where to look for earlier passages; by default everywhere, or with -c in that name.",
)
repo_option = click.option("--repo", metavar="PATH_OR_URL", help="The repository.  [default: this project]")


def permission_options(command: Callable[..., None]) -> Callable[..., None]:
    """`--yes` and the options beside it, as the one argument `permissions`."""

    @click.option("--read-only", is_flag=True, help="Let nothing be changed, whatever else is given.")
    @click.option("--accept-edits", is_flag=True, help="Edit files without asking; still ask about commands.")
    @consent_option
    @click.option("--allow-git", is_flag=True, help="With --yes, also approve commands that write to .git.")
    @click.option("--no-network", is_flag=True, help="Give commands no network.")
    @functools.wraps(command)
    def with_permissions(yes: bool, **others: Any) -> None:
        flags = {name: others.pop(name) for name in ("read_only", "accept_edits", "allow_git", "no_network")}
        command(permissions=Permissions(yes, **flags), **others)

    return with_permissions
