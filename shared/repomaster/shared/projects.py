"""Which project a folder belongs to, and which conversation is the folder's own.

A project is a repository with its worktrees and clones. Each checkout of it has a small record in the
data folder, so that only the first command there has to run git.
"""

import json
import os
from typing import NamedTuple

from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths, locate, short_hash

INODE_STAMP = "inode-"


class Checkout(NamedTuple):
    root: str
    stamp: str  # see `creation_stamp`
    project: str
    conversation: str
    keys: list[str]  # hashes of what its clones and worktrees have in common with it


def project_id(folder: str, paths: Paths | None = None) -> str:
    """The same in worktrees and clones and after a move. Empty outside a repository."""
    checkout = _checkout_around(folder, paths)
    return checkout.project if checkout else ""


def project_label(project: str) -> str:
    """What people call the project with that id: the name of its origin, or else of its folder."""
    return project.rpartition("-")[0]


def conversation_name(folder: str, paths: Paths | None = None) -> str:
    """The conversation that is used in a folder without `-c`. Empty outside a repository."""
    checkout = _checkout_around(folder, paths)
    return checkout.conversation if checkout else ""


def branch_of(folder: str) -> str:
    """Empty outside a repository, and on a detached HEAD."""
    head = first_line(f"{git_folder(root)}/HEAD") if (root := project_root(folder)) else ""
    return head.partition("ref: refs/heads/")[2]


def git_folder(root: str) -> str:
    """In a linked worktree or a submodule, `.git` is a file that says where the folder is."""
    path = os.path.join(root, ".git")
    target = "" if os.path.isdir(path) else first_line(path).removeprefix("gitdir: ")
    return os.path.normpath(os.path.join(root, target)) if target else path


def creation_stamp(root: str) -> str:
    """Tells a checkout from an earlier one at the same path, and stays the same when it is moved."""
    folder = git_folder(root)
    for written_once in ("description", "commondir"):
        try:
            info = os.stat(f"{folder}/{written_once}")
        except OSError:
            continue
        # A whole second, as archives and old file systems keep it, is too coarse by itself.
        return str(info.st_mtime_ns) if info.st_mtime_ns % 10**9 else f"{info.st_mtime_ns}-{info.st_ino}"
    try:
        return f"{INODE_STAMP}{os.stat(folder).st_ino}"
    except OSError:
        return ""


def first_line(path: str) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return os.fsdecode((file.read(4096) or b"").partition(b"\n")[0].strip())
    except OSError:
        return ""


def record_file(paths: Paths, root: str, stamp: str) -> str:
    return f"{paths.projects}/{short_hash(f'{root} {stamp}')}.json"


def read_record(file: str) -> Checkout | None:
    try:
        with open(file, "rb") as opened:
            return Checkout(**json.load(opened))
    except (OSError, ValueError, TypeError):
        return None


def _checkout_around(folder: str, paths: Paths | None) -> Checkout | None:
    if not (root := project_root(os.path.realpath(folder)) if folder else None):
        return None
    paths, stamp = paths or locate(), creation_stamp(root)
    if checkout := read_record(record_file(paths, root, stamp)):
        return checkout
    from repomaster.shared.project_registry import register

    return register(paths, root, stamp)
