"""A work folder with checkpoints, driven without a daemon or a model."""

import contextlib
import itertools
import os
import stat
import subprocess
from pathlib import Path

from repomaster.shared.checkpoints import restore, review
from repomaster.shared.checkpoints.recorder import Recorder
from repomaster.shared.checkpoints.records import Store
from repomaster.shared.naming import Address
from repomaster.shared.paths import locate

ADDRESS = Address("a1b2c3d4", "unified")
GIT = "git -c user.name=Test -c user.email=test@example.org -c init.defaultBranch=main"


def listing(folder):
    """Each path under a folder, with its mode and its bytes or target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            content = Path(path).read_bytes() if stat.S_ISREG(mode) else content
            found[os.path.relpath(path, folder)] = (mode, content)
    return found


def stored_bytes(paths):
    """All that the checkpoints hold, with git's objects unpacked."""
    store = Store(paths)
    files = [path for path in Path(store.root).rglob("*") if path.is_file()]
    dump = ["git", f"--git-dir={store.objects.git_dir}", "cat-file", "--batch-all-objects", "--batch"]
    objects = subprocess.run(dump, capture_output=True).stdout
    return b"\n".join([objects, *map(os.fsencode, files), *(path.read_bytes() for path in files)])


class Project:
    def __init__(self, root):
        self.paths = locate({"REPOMASTER_HOME": f"{root}/repomaster"})
        self.store = Store(self.paths)
        self.work = Path(root, "work")
        self.work.mkdir()
        self.notices = []
        self._numbers = itertools.count(1)

    def sh(self, command):
        command = command.replace("git ", f"{GIT} ")
        return subprocess.run(["bash", "-ec", command], cwd=self.work, check=True, capture_output=True).stdout

    def recorder(self, turn=None, address=ADDRESS):
        return Recorder(self.paths, address, turn or f"turn-{next(self._numbers)}", self.notices.append)

    def turn(self, *commands, folders=None, **which):
        """Returns the files that it changed and those that it deleted."""
        with contextlib.closing(self.recorder(**which)) as recorder:
            for command in commands:
                recorder.before_command([str(folder) for folder in folders or [self.work]])
                self.sh(command)
                recorder.after()
            return tuple(self.relative(paths) for paths in recorder.changed())

    def last(self, address=ADDRESS):
        with self.store.in_use():
            return review.last_turn(self.store, address, str(self.work))

    def diff(self):
        return b"".join(patch.text for patch in review.review(self.store, self.last().record).patches)

    def undo(self):
        return restore.undo(self.store, self.last())

    def relative(self, paths):
        if isinstance(paths, dict):
            return dict(zip(self.relative(list(paths)), paths.values(), strict=True))
        return [os.path.relpath(path, self.work) for path in paths]
