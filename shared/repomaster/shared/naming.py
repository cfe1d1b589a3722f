"""Which file a conversation is."""

import os
from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import MODES, check_mode
from repomaster.shared.paths import short_hash

SUFFIX = "_conversation.pkl"
_MAX_NAME_BYTES = 120


class Address(NamedTuple):
    user_id: str
    mode: str
    name: str = ""  # the subfolder; empty for the conversation outside any project

    @property
    def relative_path(self) -> str:
        return os.path.join(self.name and check_name(self.name), file_name(self.user_id, self.mode))


def file_name(user_id: str, mode: str) -> str:
    check_mode(mode)
    name = f"{user_id}_{mode}{SUFFIX}"
    if "/" in name or "\0" in name:
        raise UsageError(f"The user id {user_id!r} cannot be part of a file name; leave out any '/'.")
    return name


def check_name(name: str) -> str:
    if not name.strip() or name.startswith(".") or "/" in name or not name.isprintable():
        raise UsageError(
            f"{name!r} cannot name a conversation: use printable text with no '/' or leading '.'."
        )
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise UsageError(f"A conversation's name can have at most {_MAX_NAME_BYTES} bytes.")
    return name


def stored_addresses(folder: str) -> list[Address]:
    """Every conversation on disk, whichever user id it has."""
    if not os.path.isdir(folder):
        return []
    names = [
        entry.name
        for entry in os.scandir(folder)
        if entry.is_dir() and not entry.name.startswith(".") and entry.name.isprintable()
    ]
    return [
        Address(file.removesuffix(f"_{mode}{SUFFIX}"), mode, name)
        for name in ["", *sorted(names)]
        for file in sorted(os.listdir(os.path.join(folder, name)))
        for mode in MODES
        if file.endswith(f"_{mode}{SUFFIX}")
    ]


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise RepoMasterError("The current folder no longer exists; change to another.") from None


def project_root(folder: str) -> str | None:
    """The top of the git work tree around a folder. Running git to ask would double a command's time."""
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, name = os.path.split(folder)
        if not name:
            return None
    return folder


def derived_name(title: str, identity: str) -> str:
    """A name that reads like the title and is the same whenever the identity is."""
    words = "".join(char if char.isalnum() or char == "_" else " " for char in title.lower()).split()
    return f"{'-'.join(words)[:28].rstrip('-') or 'untitled'}-{short_hash(identity)[:6]}"
