"""Where the repositories of a task keep their data, and which of their files name programs to run."""

import os
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from repomaster.cmd import process
from repomaster.cmd.workspace.boundary import Boundary, is_git_folder
from repomaster.cmd.workspace.sandbox import environment
from repomaster.shared.hidden import within

_MAX_POINTER_BYTES = 8192


class GitLayout(NamedTuple):
    top: str  # of its work tree
    git_dir: str
    common_dir: str  # differs from git_dir in a linked worktree


class Configuration(NamedTuple):
    """What git's settings say about one repository."""

    identity: dict[str, str]  # user.name and the like
    programs: list[str]  # the files of the settings, the hooks' folder, and what hooks link to
    local_remotes: list[str]  # their git folders


def enclosing(folder: str) -> GitLayout | None:
    """The repository that git would find from a folder."""
    while folder != "/":
        if os.path.lexists(f"{folder}/.git"):
            return _repository_at(folder)
        folder = os.path.dirname(folder)
    return None


def repositories(boundary: Boundary, found: Iterable[str]) -> list[GitLayout]:
    """The work folder's own repository, and those of the `.git` entries that were found in it."""
    nested = [os.path.dirname(path) for path in sorted(found) if os.path.basename(path) == ".git"]
    candidates = [enclosing(boundary.folder), *(_repository_at(top) for top in nested)]
    return [
        repository
        for repository in dict.fromkeys(filter(None, candidates))
        if not any(boundary.hidden.is_hidden(path) for path in repository)
    ]


def borrowed_objects(repository: GitLayout) -> list[str]:
    """The object folders of other repositories that a `clone --shared` or `--reference` relies on."""
    objects = f"{repository.common_dir}/objects"
    lines = _read_pointer(f"{objects}/info/alternates").splitlines()
    folders = [os.path.realpath(os.path.join(objects, line)) for line in lines if line]
    return [folder for folder in folders if is_git_folder(os.path.dirname(folder))]


def read_configuration(repository: GitLayout | None) -> Configuration:
    """`git config` runs no program that the settings name, so it is safe outside the sandbox."""
    found = Configuration({}, [], [])
    if not repository or not shutil.which("git"):
        return found
    found.programs.extend(_linked_hooks(f"{repository.common_dir}/hooks"))
    env = environment.inherited(os.environ) | environment.git_settings_locations(os.environ)
    line = ["git", "config", "--list", "--show-origin", "--null"]
    status, data = process.run(process.Program(line, env, repository.top, contained=True), 10)
    fields = os.fsdecode(data).split("\0") if status == 0 else []

    def resolve(path: str, base: str = repository.top) -> str:
        return os.path.realpath(os.path.join(base, os.path.expanduser(path)))

    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        file = resolve(origin.removeprefix("file:"))
        if key in ("user.name", "user.email"):
            found.identity[key] = value
        elif key == "core.hookspath":
            found.programs.extend([resolve(value), *_linked_hooks(resolve(value))])
        elif key.startswith(("include.", "includeif.")):
            found.programs.append(resolve(value, os.path.dirname(file)))
        elif key.startswith("remote.") and key.endswith(".url"):
            remote = resolve(value.removeprefix("file://"))
            found.local_remotes.extend(filter(is_git_folder, (remote, f"{remote}.git", f"{remote}/.git")))
        if file not in found.programs:
            found.programs.append(file)
    return found


def _repository_at(top: str) -> GitLayout | None:
    """A command can write a `.git` file that names any folder, so that folder has to agree."""
    entry = f"{top}/.git"
    pointer = _read_pointer(entry).removeprefix("gitdir: ")
    git_dir = os.path.realpath(os.path.join(top, pointer or ".git"))
    if is_git_folder(git_dir):
        if within(git_dir, top):
            return GitLayout(top, git_dir, git_dir)
        parent = enclosing(os.path.dirname(top))
        is_submodule = parent is not None and within(git_dir, f"{parent.git_dir}/modules")
        return GitLayout(top, git_dir, git_dir) if is_submodule else None
    worktrees = os.path.dirname(git_dir)
    back = os.path.realpath(os.path.join(git_dir, _read_pointer(f"{git_dir}/gitdir")))
    if back == entry and os.path.basename(worktrees) == "worktrees":
        common_dir = os.path.dirname(worktrees)
        return GitLayout(top, git_dir, common_dir) if is_git_folder(common_dir) else None
    return None


def _read_pointer(path: str) -> str:
    """The text of one of git's small files that hold a path, or nothing."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(_MAX_POINTER_BYTES)).rstrip("\r\n")


def _linked_hooks(folder: str) -> list[str]:
    try:
        return [os.path.realpath(entry) for entry in os.scandir(folder) if entry.is_symlink()]
    except OSError:
        return []
