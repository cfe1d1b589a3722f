"""What the user should know when a turn's work is over."""

import os
import shlex
from collections.abc import Sequence

from repomaster.cmd.workspace.boundary import Boundary
from repomaster.shared.hidden import within, working_copies
from repomaster.shared.paths import Paths

_MAX_NAMED = 8


def about_packages(packages: Sequence[str]) -> str:
    if not packages:
        return ""
    listed = ", ".join(packages)
    return f"Installed for this task only, so missing when you run its code or tests yourself: {listed}"


def about_results(boundary: Boundary, paths: Paths, changed: Sequence[str]) -> str:
    """How to bring results out of a working copy, which lies deep in the data folder."""
    results = [path for path in changed if within(path, boundary.folder)]
    if boundary.output or not results or not within(boundary.folder, os.path.realpath(working_copies(paths))):
        return ""
    names = {os.path.basename(path) for path in results}
    one_by_one = len(names) == len(results) <= _MAX_NAMED and all(map(str.isprintable, results))
    command = shlex.join(["cp", "-iR", *(results if one_by_one else [boundary.folder]), "."])
    return f"The results are in a working copy. Next time pass --output DIR, or copy them here now: {command}"
