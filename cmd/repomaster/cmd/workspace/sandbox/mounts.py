"""What a confined command sees of the file system, whichever program confines it."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.sandbox.scratch import Scratch
from repomaster.shared.hidden import within

Access = Literal["read", "write", "empty", "temporary"]  # what is temporary ends with the command


class Mount(NamedTuple):
    target: str
    access: Access
    source: str = ""


class GitPaths(NamedTuple):
    needed: Sequence[str] = ()  # git has to read these, wherever they lie
    protected: Sequence[str] = ()  # read-only, even inside a writable folder
    writable: Sequence[str] = ()


def plan(boundary: Boundary, scratch: Scratch, git: GitPaths, base: Iterable[Mount] = ()) -> list[Mount]:
    """The mounts to make over `base`, parents first. For one path, a later rule beats an earlier one."""
    mounts = {mount.target: mount for mount in base}
    is_hidden, home = boundary.hidden.is_hidden, boundary.hidden.home

    def expose(path: str, access: Access) -> None:
        if os.path.exists(path):
            mounts[path] = Mount(path, access, path)

    def access_to(path: str) -> Access | None:
        """None if the machine's own file does not show at that path."""
        cover = _innermost_mount(path, mounts)
        return cover.access if cover and cover.source == cover.target else None

    mounts["/tmp"] = Mount("/tmp", "write", scratch.temporary)
    for path in boundary.inputs:
        if not is_hidden(path):
            expose(path, "read")
    for path in (*boundary.writable_roots, scratch.cache, scratch.python):
        expose(path, "write")
    for path in git.needed:
        if not access_to(path) and path not in mounts and not is_hidden(path):
            expose(path, "read")
    for path in git.writable:
        expose(path, "write")

    protected = list(git.protected)
    if boundary.writable_root(home) and os.path.isdir(home):
        protected += [os.path.realpath(entry) for entry in os.scandir(home) if entry.name.startswith(".")]
    for path in protected:
        granted = path in git.writable or path in boundary.writable_roots
        if not granted and access_to(path) == "write" and not is_hidden(path):
            expose(path, "read")

    for path in boundary.hidden.places():
        if access_to(path) and os.path.exists(path):
            mounts[path] = (
                Mount(path, "empty") if os.path.isdir(path) else Mount(path, "read", scratch.empty_file)
            )

    # A mount point cannot be renamed but its parent can, which would leave it bare for the next command.
    for target in sorted(mounts):
        for parent in boundary.parents(target):
            if access_to(parent) == "write":
                expose(parent, "write")
    return sorted(mounts.values())


def read_only(mounts: Iterable[Mount], but: str = "") -> list[Mount]:
    """The same view, in which nothing that lasts can be written."""
    kept = {
        mount.target: mount._replace(access="read")
        if mount.access == "write" and mount.target != but
        else mount
        for mount in mounts
    }
    if kept["/tmp"].source != "/tmp":  # or else it is the work folder
        kept["/tmp"] = Mount("/tmp", "temporary")
    return sorted(kept.values())


def shows(mounts: Iterable[Mount], path: str) -> bool:
    """Whether the machine's own file is seen at that path, or a folder on the way to one."""
    by_target = {mount.target: mount for mount in mounts}
    cover = _innermost_mount(path, by_target)
    if cover and cover.source == cover.target:
        return True
    return path == "/tmp" or any(m.source == m.target and within(m.target, path) for m in by_target.values())


def _innermost_mount(path: str, mounts: dict[str, Mount]) -> Mount | None:
    while path not in mounts and path != "/":
        path = os.path.dirname(path)
    return mounts.get(path)
