"""Which paths a task may read and write. File tools ask it, and sandboxes are built from it."""

import os
from collections.abc import Sequence

from repomaster.cmd.workspace.outcome import Refusal
from repomaster.shared.hidden import HiddenPaths, within
from repomaster.shared.paths import Paths
from repomaster.shared.secrets import is_secret


def is_git_folder(path: str) -> bool:
    return os.path.isfile(f"{path}/HEAD") and os.path.isdir(f"{path}/objects")


class Boundary:
    """Every path in here is absolute and free of links."""

    def __init__(self, folder: str, inputs: Sequence[str], paths: Paths, output: str = "") -> None:
        self.folder = os.path.realpath(folder)
        self.output = output and os.path.realpath(output)
        self.inputs = tuple(os.path.realpath(path) for path in inputs)
        self.writable_roots = tuple(dict.fromkeys(filter(None, (self.folder, self.output))))
        self.hidden = HiddenPaths(paths, (*self.writable_roots, *self.inputs))

    def writable_root(self, path: str) -> str | None:
        """The work folder or output folder that holds a path; the inner one, if both do."""
        return max((root for root in self.writable_roots if within(path, root)), key=len, default=None)

    def is_home_setting(self, path: str) -> bool:
        """Whether a path is in a dotfile of the home folder that the user did not choose to write in."""
        root, home = self.writable_root(path), self.hidden.home
        return root is not None and within(home, root) and path.startswith(f"{home.rstrip('/')}/.")

    def label(self, path: str) -> str:
        return os.path.relpath(path, self.folder) if within(path, self.folder) else path

    def readable(self, name: str) -> str:
        """The real path of what the model named, or a refusal."""
        if name == "~" or name.startswith("~/"):
            name = self.hidden.home + name[1:]
        path = os.path.realpath(os.path.join(self.folder, name))
        if os.path.lexists(path):
            # A loop of links makes realpath give up half way, and what it returns can still hold a link.
            path = os.path.realpath(path, strict=True)
        elif os.path.realpath(path) != path:
            raise Refusal(f"{name} passes through a loop of links.")
        root = next((root for root in (*self.writable_roots, *self.inputs) if within(path, root)), None)
        if root is None:
            raise Refusal(f"{name} is outside {self.describe_writable()} and the named inputs.")
        relative = os.path.basename(path) if path == root else os.path.relpath(path, root)
        if self.hidden.is_hidden(path) or (not os.path.isdir(path) and is_secret(relative)):
            raise Refusal(f"{name} may hold keys or private data, so tools do not touch it.")
        if self.hidden.is_home_setting(path):
            raise Refusal(f"{name} is one of the home folder's settings, which may hold keys. Ask the user.")
        if ".git" in relative.lower().split("/"):
            raise Refusal(f"{name} belongs to git, so file tools do not touch it. Use a git command to read.")
        return path

    def writable(self, name: str) -> str:
        path = self.readable(name)
        root = self.writable_root(path)
        # An input that contains the work folder does not take the work folder away.
        if root is None or any(within(path, given) and not within(root, given) for given in self.inputs):
            raise Refusal(f"{name} is an input, which is read-only. Write in {self.describe_writable()}.")
        if any(is_git_folder(parent) for parent in self.parents(path)):
            raise Refusal(f"{name} belongs to git, so file tools do not change it.")
        return path

    def describe_writable(self) -> str:
        output = f", the output folder ({self.output})" if self.output else ""
        return f"the work folder ({self.folder}){output}"

    def parents(self, path: str) -> list[str]:
        """The folders that hold a path, from the outermost one that the task may write in."""
        found: list[str] = []
        while path != "/" and self.writable_root(path := os.path.dirname(path)):
            found.insert(0, path)
        return found
