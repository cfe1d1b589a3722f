"""What the user's repository says about its files. Its index and HEAD are read, and nothing is written."""

import contextlib
import os
import subprocess

from repomaster.shared.checkpoints import git
from repomaster.shared.checkpoints.scan import CACHES, PACKAGE_FOLDERS
from repomaster.shared.hidden import within
from repomaster.shared.naming import project_root
from repomaster.shared.projects import git_folder

_SECONDS = 10


class Unignored:
    """The files in a folder that git tracks or would offer to add, and the folders above them."""

    def __init__(self, git_dir: str, folder: str, home: str) -> None:
        self._git_dir = git_dir
        self._folder = folder
        self._home = home
        self.paths: set[str] = set()
        self.tracked: set[str] = set()  # those of them that git tracks, and the folders above these

    def add(self, target: str) -> None:
        """List one file, the folder, or a repository within it. May raise TimeoutExpired."""
        root = project_root(target) or self._folder
        # A work folder that is itself ignored, as `build/` may be, was still chosen by the user.
        if not within(root, self._folder) and self._is_ignored(root, self._folder):
            root = self._folder
        try:
            listing = self._list(root, target, _git_dir_of(root))
        except git.GitFailed:  # a split, sparse or damaged index cannot be read from outside its repository
            listing = self._list(root, target, "")
        prefix = f"{root.rstrip('/')}/"
        entries = os.fsdecode(listing).split("\0")[:-1]  # each is a tag, a space and a path
        _add_with_parents(self.paths, {prefix + entry[2:].rstrip("/") for entry in entries})
        _add_with_parents(self.tracked, {prefix + entry[2:] for entry in entries if entry[0] != "?"})

    def _list(self, root: str, target: str, their_git_dir: str) -> bytes:
        env = {"GIT_WORK_TREE": root, "GIT_LITERAL_PATHSPECS": "1"}
        options = [f"--exclude={name}/" for name in (*CACHES, *PACKAGE_FOLDERS)]
        if root == self._home == self._folder:
            options.append("--exclude=/.*")
        if their_git_dir:
            env["GIT_INDEX_FILE"] = f"{their_git_dir}/index"
            if os.path.isfile(excludes := f"{their_git_dir}/info/exclude"):
                options.append(f"--exclude-from={excludes}")
        arguments = ["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", *options]
        pathspec = os.path.relpath(target, root)
        return git.run(self._git_dir, *arguments, "--", pathspec, env=env, cwd=root, seconds=_SECONDS)

    def _is_ignored(self, root: str, folder: str) -> bool:
        try:
            env = {"GIT_WORK_TREE": root}
            git.run(self._git_dir, "check-ignore", "--quiet", folder, env=env, cwd=root, seconds=_SECONDS)
        except git.GitFailed:
            return False
        return True


def read_head(folder: str) -> str:
    """As `main@0123456789`, or `HEAD@...` when it is detached. Empty before a repository's first commit."""
    if (root := project_root(folder)) and (git_dir := _git_dir_of(root)):
        with contextlib.suppress(git.GitFailed, subprocess.TimeoutExpired):
            said = git.run(git_dir, "rev-parse", "HEAD", "--abbrev-ref", "HEAD", seconds=_SECONDS)
            commit, branch = os.fsdecode(said).split("\n")[:2]
            return f"{branch}@{commit[:10]}"
    return ""


def _add_with_parents(paths: set[str], level: set[str]) -> None:
    while level := level - paths:
        paths |= level
        level = {path.rpartition("/")[0] for path in level}


def _git_dir_of(root: str) -> str:
    path = git_folder(root)
    return path if os.path.isfile(f"{path}/HEAD") else ""
