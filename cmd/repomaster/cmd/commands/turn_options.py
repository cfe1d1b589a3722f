"""The options that `ask` and `chat` share, and the request that they add up to."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from repomaster.cmd.attachments import FullQuestion
from repomaster.cmd.client_turn import find_place
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import complete_path
from repomaster.shared.config import config_of, load_settings
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.turn import Ask, Permissions
from repomaster.shared.report import Reporter
from repomaster.shared.settings import NOTHING_SET_UP, Settings


class TurnOptions(NamedTuple):
    mode: str | None
    name: str | None
    session: str | None
    model: str | None
    role: str | None
    system: str | None
    files: tuple[str, ...]
    new: bool
    recall: str | None
    repo: str | None
    inputs: tuple[str, ...]
    output: str | None
    permissions: Permissions

    def located(self) -> "tuple[TurnOptions, Address]":
        """With the whole id in `session`, and the options that its conversation implies."""
        if self.session is None:
            return self, options.address_for(self.mode, self.name)
        if self.new:
            raise UsageError("--new begins a session and --session goes on with one; give one of them.")
        address, session = options.session_address(self.mode, self.name, self.session)
        name = address.name if options.needs_its_name(address) else self.name
        return self._replace(session=session, name=name), address

    def settings(self, paths: Paths) -> Settings:
        settings = load_settings(
            paths, self.model, role=self.role, recall=self.recall, named=self.name is not None
        )
        return settings._replace(system="\n\n".join(filter(None, (settings.system, self.system))))

    def after_first_run(self, paths: Paths, settings: Settings) -> Settings:
        """With no provider set up, a terminal is first asked which model to use."""
        if settings.model.reason != NOTHING_SET_UP:
            return settings
        from repomaster.cmd.first_run import ask_for_provider

        return self.settings(paths) if ask_for_provider(paths) else settings

    def request(
        self, paths: Paths, address: Address, settings: Settings, question: FullQuestion, reporter: Reporter
    ) -> Ask:
        output = _output_folder(self.output) if self.output is not None else ""
        place = find_place(paths, address, self.repo, self.inputs, reporter)
        return Ask(
            address,
            question.text,
            settings,
            place._replace(attached=question.attached, output=output),
            new_topic=self.new,
            session=self.session or "",
            recall=settings.recall,
            images=question.images,
        )


def _output_folder(path: str) -> str:
    folder = os.path.abspath(os.path.expanduser(path))
    if not path or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise UsageError(f"--output takes a folder, and {path!r} is none.")
    return folder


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
