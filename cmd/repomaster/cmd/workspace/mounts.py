"""What a confined command sees of the file system, whichever program confines it."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

from repomaster.cmd.workspace.boundary import Boundary, within
from repomaster.cmd.workspace.scratch import Scratch

Access = Literal["read", "write", "hide folder", "hide file"]


class Mount(NamedTuple):
    target: str
    access: Access
    source: str = ""


def hidden(path: str) -> Mount:
    return Mount(path, "hide folder" if os.path.isdir(path) else "hide file")


def plan(
    boundary: Boundary, scratch: Scratch, repositories: Iterable[str], base: Iterable[Mount] = ()
) -> list[Mount]:
    """The mounts to make over `base`, parents first. For one path, a later rule beats an earlier one."""
    mounts = {mount.target: mount for mount in base}

    def expose(path: str, access: Access) -> None:
        if os.path.exists(path):
            mounts[path] = Mount(path, access, path)

    mounts["/tmp"] = Mount("/tmp", "write", scratch.temporary)
    for path in boundary.inputs:
        if not boundary.is_private(path):
            expose(path, "read")
    for path in (boundary.folder, scratch.cache, scratch.python):
        expose(path, "write")

    # Git runs what its folder tells it to (hooks, config, commondir, a rebase's list), outside any sandbox.
    guarded = [os.path.realpath(path) for path in (f"{boundary.folder}/.git", *repositories)]
    if within(boundary.home, boundary.folder) and os.path.isdir(boundary.home):
        guarded += [
            os.path.realpath(entry) for entry in os.scandir(boundary.home) if entry.name.startswith(".")
        ]
    for path in guarded:
        if within(path, boundary.folder) and not boundary.is_private(path):
            expose(path, "read")

    for path in sorted({*boundary.private, boundary.config}):
        cover = _cover(path, mounts)
        visible = cover is not None and cover.source == cover.target
        if visible and os.path.exists(path) and boundary.is_private(path):
            mounts[path] = hidden(path)

    # A mount point cannot be renamed but its parent can, which would leave it bare for the next command.
    for target in sorted(mounts):
        for parent in boundary.parents(target):
            cover = _cover(parent, mounts)
            if cover and cover.access == "write" and cover.source == cover.target:
                expose(parent, "write")
    return sorted(mounts.values())


def _cover(path: str, mounts: dict[str, Mount]) -> Mount | None:
    """The innermost mount that holds a path."""
    while path not in mounts and path != "/":
        path = os.path.dirname(path)
    return mounts.get(path)
