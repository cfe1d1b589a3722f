"""What a confined command may read and write of git's files."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.sandbox import git_layout, git_write
from repomaster.cmd.workspace.sandbox.mounts import GitPaths
from repomaster.shared.disk import locked
from repomaster.shared.report import Reporter

# Upkeep that git leaves running would be killed with the command, and a submodule's folder may be read-only.
_WRITE_SETTINGS = {"gc.auto": "0", "maintenance.auto": "false", "fetch.recurseSubmodules": "no"}


class WriteGrant(NamedTuple):
    paths: GitPaths
    settings: dict[str, str]
    cleanup_command: list[str]


class GitAccess:
    """`entries` are the `.git` entries and bare repositories that were found in the writable folders."""

    def __init__(self, boundary: Boundary, entries: Iterable[str]) -> None:
        entries = {*entries, *(f"{root}/.git" for root in boundary.writable_roots)}
        self._repositories = git_layout.repositories(boundary, entries)
        own = git_layout.enclosing(boundary.folder)
        self._configuration = git_layout.read_configuration(own if own in self._repositories else None)
        folders = [folder for each in self._repositories for folder in (each.common_dir, each.git_dir)]
        borrowed = [folder for each in self._repositories for folder in git_layout.borrowed_objects(each)]
        # Git runs what its folder tells it to (hooks, config, a rebase's list), outside any sandbox.
        self.read_only = GitPaths(
            needed=[*(each.top for each in self._repositories), *folders, *borrowed],
            protected=[*map(os.path.realpath, sorted(entries)), *folders, *self._configuration.programs],
        )

    @contextlib.contextmanager
    def writable(self, reporter: Reporter) -> Iterator[WriteGrant]:
        # The name and email may come from a file that the sandbox hides. Other repositories have their own.
        identity = self._configuration.identity if len(self._repositories) == 1 else {}
        with contextlib.ExitStack() as stack:
            # One at a time, or the first to end would take away the other's placeholders.
            for folder in sorted({each.common_dir for each in self._repositories}):
                stack.enter_context(locked(folder))
            access = git_write.begin(self._repositories)
            try:
                needed = [*self.read_only.needed, *self._configuration.local_remotes]
                paths = GitPaths(needed, [*access.read_only, *self.read_only.protected], access.writable)
                yield WriteGrant(paths, _WRITE_SETTINGS | identity, access.cleanup_command())
            finally:
                for path in access.finish():
                    reporter.notice(f"Took back a change to {path}: git would have run a program later.")
