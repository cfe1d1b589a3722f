"""The options that `ask` and `chat` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from repomaster.cmd.asking import TurnOptions
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import complete_path
from repomaster.shared.config import config_of
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate


def _complete_role(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    try:
        return [role for role in config_of(locate()).get("roles", {}) if role.startswith(typed)]
    except RepoMasterError:  # the command itself will say what is wrong with the file
        return []


_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    options.conversation_options,
    options.session_option,
    options.model_option,
    click.option(
        "-r",
        "--role",
        metavar="ROLE",
        shell_complete=_complete_role,
        help="Take instructions and model from [roles.ROLE].",
    ),
    click.option("-s", "--system", metavar="TEXT", help="Add instructions to the configured ones."),
    click.option(
        "-f",
        "--file",
        "files",
        multiple=True,
        shell_complete=complete_path,
        metavar="PATH_OR_URL",
        help="Attach a text file, image, PDF, folder or web page.",
    ),
    click.option("--new", is_flag=True, help="Start a new session. Earlier ones can still be recalled."),
    options.recall_option,
    options.repo_option,
    options.input_option,
    click.option(
        "--output",
        shell_complete=complete_path,
        metavar="DIR",
        help="A folder that the task may write its results to.",
    ),
    options.permission_options,
)


def turn_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives them to the command as the one argument `chosen`."""

    @functools.wraps(command)
    def with_options(**values: Any) -> None:
        command(chosen=TurnOptions(*map(values.pop, TurnOptions._fields)), **values)

    decorated: Callable[..., None] = with_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
