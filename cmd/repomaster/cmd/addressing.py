"""Which conversation and session the options name, and what output calls them."""

import os
from typing import TYPE_CHECKING

from repomaster.cmd import client, render
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.identity import current_terminal, current_user_id
from repomaster.shared.naming import COPIED_PREFIX, Address, check_name, current_folder, stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.projects import conversation_name

if TYPE_CHECKING:
    from repomaster.shared.protocol.sessions import Recap

_DEFAULT_NAME = "(default)"  # of the conversation outside any project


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

    found: Recap | None = client.send(FindSession(address, prefix, session, current_terminal()))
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


def display_name(name: str) -> str:
    return name or _DEFAULT_NAME


def mode_label(mode: str) -> str:
    """Output names only a mode that someone chose."""
    return "" if mode == "unified" else mode


def conversation_label(name: str, mode: str) -> str:
    return f"{display_name(name)} ({mode})" if mode_label(mode) else display_name(name)
