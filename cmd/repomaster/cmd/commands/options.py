"""What several commands share: their options, one request to the daemon, and small pieces of output."""

import contextlib
import functools
import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands.click_base import complete_path
from repomaster.cmd.commands.free_text import FreeTextCommand as FreeTextCommand
from repomaster.cmd.commands.free_text import LiteralCommand as LiteralCommand
from repomaster.shared.config.providers import PROVIDERS
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.identity import current_terminal, current_user_id
from repomaster.shared.messages import MODES
from repomaster.shared.naming import (
    COPIED_PREFIX,
    Address,
    check_name,
    completed_names,
    current_folder,
    stored_addresses,
)
from repomaster.shared.paths import locate
from repomaster.shared.projects import conversation_name
from repomaster.shared.protocol.turn import Permissions
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.settings import RECALL_SCOPES

if TYPE_CHECKING:
    from repomaster.shared.protocol.sessions import Recap

_DEFAULT_NAME = "(default)"  # of the conversation outside any project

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


def address_for(mode: str | None, name: str | None) -> Address:
    if name == _DEFAULT_NAME:
        name = ""
    elif name is not None:
        check_name(name)
    else:
        name = conversation_name(current_folder())
    return Address(current_user_id(), mode or "unified", name or "")


def existing_address(mode: str | None, name: str | None) -> Address:
    """As `address_for`, with a hint when the conversation is not there but a like one is."""
    address, folder = address_for(mode, name), locate().conversations
    if not os.path.exists(os.path.join(folder, address.relative_path)):
        stored = [each for each in stored_addresses(folder) if each.user_id == address.user_id]
        if modes := [each.mode for each in stored if each.name == address.name]:
            here = f"{mode_label(address.mode) or 'the default'} mode"
            render.echo(f"Nothing is stored in {here} here; try --mode {modes[0]}.", err=True)
        elif name and address.name:
            render.echo(f"There is no conversation {name!r}; `repomaster history list` names them.", err=True)
    return address


def find_session(address: Address, prefix: str = "", session: str = "") -> "Recap | None":
    """With neither a prefix nor a whole id, the one that a question from this terminal would join."""
    from repomaster.shared.protocol.sessions import FindSession

    found: Recap | None = send(FindSession(address, prefix, session, current_terminal()))
    return found


def session_address(mode: str | None, name: str | None, prefix: str | None) -> tuple[Address, str]:
    """The conversation, and the whole id of the session that `--session` names, if it was given."""
    if prefix is None:
        return existing_address(mode, name), ""
    if not prefix.strip():
        raise UsageError("--session needs an id; `repomaster sessions` lists them.")
    address = address_for(mode, name)
    if not (found := find_session(address, prefix.strip())):
        raise RepoMasterError("That session has just been deleted.")
    own = address._replace(mode=found["mode"], name=found["conversation"])
    if (name is not None and own.name != address.name) or mode not in (None, own.mode):
        where = f"{display_name(own.name)!r} in {own.mode} mode"
        raise UsageError(f"That session is in the conversation {where}; leave -c and --mode out.")
    return own, found["session"]


def needs_its_name(address: Address) -> bool:
    """Whether it takes `-c` to reach this conversation of ours from here. Recall is then narrower."""
    return address.name not in ("", address_for(None, None).name) and not address.name.startswith(
        COPIED_PREFIX
    )


def send(message: AnyMessage, **how: Any) -> Any:
    """The result of one request, with its progress and warnings on stderr."""
    with contextlib.closing(render.open_display(answer=False)) as display:
        return client.request(locate(), message, display, **how)


def display_name(name: str) -> str:
    return name or _DEFAULT_NAME


def mode_label(mode: str) -> str:
    """Output names only a mode that someone chose."""
    return "" if mode == "unified" else mode


def conversation_label(name: str, mode: str) -> str:
    return f"{display_name(name)} ({mode})" if mode_label(mode) else display_name(name)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    # Lone surrogates and C1 controls survive a pipe and a terminal only as escapes.
    render.echo(text if text.replace("\n", "").isprintable() else json.dumps(value, indent=2))
