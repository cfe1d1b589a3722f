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
    results = [boundary.label(path) for path in changed if within(path, boundary.folder)]
    results = [path for path in results if ".egg-info/" not in path]  # pip's, from installing the project
    if boundary.output or not results or not within(boundary.folder, os.path.realpath(working_copies(paths))):
        return ""
    tops = sorted({path.partition("/")[0] for path in results})
    chosen = next(filter(_can_be_named, (results, tops)), None)
    sources = [f"{boundary.folder}/{path}" for path in chosen] if chosen else [boundary.folder]
    command = shlex.join(["cp", "-iR", *sources, "."])
    return f"The results are in a working copy. Next time pass --output DIR, or copy them here now: {command}"


def _can_be_named(paths: Sequence[str]) -> bool:
    names = {os.path.basename(path) for path in paths}
    return len(names) == len(paths) <= _MAX_NAMED and all(map(str.isprintable, paths))
