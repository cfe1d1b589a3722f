"""Which file a conversation is."""

import itertools
import os
from collections.abc import Callable
from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import MODES, check_mode
from repomaster.shared.paths import short_hash

SUFFIX = "_conversation.pkl"
COPIED_PREFIX = "@"
SOURCE_KINDS = ("claude-code", "codex", "opencode", "aider", "gemini", "pi", "copilot", "cursor")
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


def stored_addresses(
    folder: str,
    unreadable: Callable[[OSError], None] = lambda _: None,
    suffix: str = SUFFIX,
    listdir: Callable[[str], list[str]] = os.listdir,
) -> list[Address]:
    """Every conversation on disk, whichever user id it has. `unreadable` hears of each folder left out."""

    def listing(path: str) -> list[str]:
        try:
            return sorted(listdir(path))
        except NotADirectoryError:
            return []
        except OSError as error:
            if os.path.lexists(path) or not isinstance(error, FileNotFoundError):
                unreadable(error)
            return []

    top, endings = listing(folder), [(mode, f"_{mode}{suffix}") for mode in MODES]
    names = (name for name in top if not name.startswith(".") and name.isprintable())
    return [
        Address(file.removesuffix(ending), mode, name)
        for name, files in itertools.chain([("", top)], ((n, listing(f"{folder}/{n}")) for n in names))
        for file in files
        for mode, ending in endings
        if file.endswith(ending)
    ]


def source_of(name: str) -> str:
    """The assistant whose transcript a conversation copies, as in `@codex-ledger-3f2a9c1e`; else empty."""
    if not name.startswith(COPIED_PREFIX):
        return ""
    return next((kind for kind in SOURCE_KINDS if name.startswith(f"{COPIED_PREFIX}{kind}-")), "")


def completed_names(folder: str, typed: str) -> list[str]:
    """The names that begin so. Copied ones, which can be thousands, wait until their prefix is typed."""
    try:
        names = [
            entry.name for entry in os.scandir(folder) if entry.name.startswith(typed) and entry.is_dir()
        ]
    except OSError:
        return []
    offered = (name for name in names if typed or not source_of(name))
    return sorted({name for name in offered if not name.startswith(".") and name.isprintable()})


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
