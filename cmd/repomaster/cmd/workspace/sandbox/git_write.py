"""Lets one command write to git's folders, apart from what would make git run a program later.

Git makes its lock files beside `config`, so the folder itself has to be writable. What must stay as it is
gets a read-only mount. A mount needs something to cover, so what is missing gets a harmless placeholder.
"""

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from typing import NamedTuple

from repomaster.cmd.workspace.sandbox.git_layout import GitLayout

_FOLDERS = ("hooks", "info", "modules", "worktrees", "remotes", "branches")
# `commondir` says where the configuration and hooks are; "." is where they would be without it.
_FILES = {"config": "", "config.worktree": "", "commondir": ".\n", "gitdir": ""}
# An unfinished rebase or cherry-pick keeps its plan in these, and `--continue` carries it out.
_PLANS = {
    "rebase-merge/git-rebase-todo": rb"\s*(exec|x)\s",
    "rebase-merge/strategy": rb"(?!(ort|recursive|resolve|octopus|ours|subtree)\s*$)",
    "sequencer/todo": rb"\s*(exec|x)\s",
    "sequencer/opts": rb"(?i).*strategy(?!-option|\s*=\s*(ort|recursive|resolve|octopus|ours|subtree)\s*$)",
}


class GitWrite(NamedTuple):
    writable: list[str]
    read_only: list[str]
    placeholders: list[str]
    links: dict[str, str]  # a link cannot be covered by a mount, so it is put back afterwards
    planned: list[str]  # the programs that the user's own unfinished rebase already names

    def cleanup_command(self) -> list[str]:
        """Calls `finish` for a client that was killed."""
        state = json.dumps(self._replace(read_only=[]))
        return [sys.executable, "-P", "-c", f"from {__name__} import main; main()", state]

    def finish(self) -> list[str]:
        """Remove the placeholders. The result names what the command changed and was taken back."""
        for path in self.placeholders:
            with contextlib.suppress(OSError):
                (os.rmdir if os.path.isdir(path) else os.unlink)(path)
        taken_back = []
        for path, target in self.links.items():
            if not os.path.islink(path) or os.readlink(path) != target:
                _remove(path)
                os.symlink(target, path)
                taken_back.append(path)
        for folder in self.writable:
            taken_back += [f"{folder}/{name}" for name in _PLANS if self._drop_programs(folder, name)]
        return taken_back

    def _drop_programs(self, folder: str, name: str) -> bool:
        path = f"{folder}/{name}"
        for link in filter(os.path.islink, (os.path.dirname(path), path)):
            os.unlink(link)  # it could lead to a file that any later command may write
            return True
        lines = _lines(path)
        kept = [x for x in lines if not re.match(_PLANS[name], x) or os.fsdecode(x) in self.planned]
        if kept != lines:
            os.unlink(path)
            if kept or name.endswith("todo"):  # git cannot go on without its list
                with open(path, "xb") as file:
                    file.writelines(kept)
        return kept != lines


def begin(repositories: Iterable[GitLayout]) -> GitWrite:
    folders = sorted({folder for each in repositories for folder in (each.git_dir, each.common_dir)})
    access = GitWrite([folder for folder in folders if os.access(folder, os.W_OK)], [], [], {}, [])
    try:
        for folder in access.writable:
            _protect(folder, access)
    except OSError:
        access.finish()
        raise
    return access


def _protect(folder: str, access: GitWrite) -> None:
    for name, pattern in _PLANS.items():
        lines = _lines(f"{folder}/{name}")
        access.planned.extend(os.fsdecode(line) for line in lines if re.match(pattern, line))
    for name in (*_FOLDERS, *_FILES):
        path = f"{folder}/{name}"
        if os.path.islink(path):
            access.links[path] = os.readlink(path)
        elif not os.path.exists(path):
            access.placeholders.append(path)
            if name in _FOLDERS:
                os.mkdir(path)
            else:
                with open(path, "x", encoding="utf-8") as file:
                    file.write(_FILES[name])
        access.read_only.append(os.path.realpath(path))


def _lines(path: str) -> list[bytes]:
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        return file.readlines()


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def main() -> None:
    GitWrite(*json.loads(sys.argv[1])).finish()
