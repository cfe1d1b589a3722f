"""A work folder with checkpoints, driven without a daemon or a model."""

import contextlib
import errno
import itertools
import os
import resource
import signal
import stat
import subprocess
import sys
import traceback
from pathlib import Path

from repomaster.shared.checkpoints import restore, review
from repomaster.shared.checkpoints.recorder import Recorder
from repomaster.shared.checkpoints.records import Store
from repomaster.shared.naming import Address
from repomaster.shared.paths import locate
from support.scripted import call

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


def sh(app, command):
    command = command.replace("git ", f"{GIT} ")
    done = subprocess.run(
        ["bash", "-ec", command], cwd=app.work, env=app.env, check=True, capture_output=True
    )
    return done.stdout.decode()


def act(app, model, command, *options):
    model.script(call("run_command", command=command), "Done.")
    app.run("ask", "--yes", *options, "Do it")


def forked(function):
    """Run it in a child process. Returns whether that was killed."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    try:
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def no_room():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def limit_files(size):
    """For the rest of this process, the kernel refuses to write a file past this size."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def from_write_number(number, fault):
    """For the rest of this process, call `fault` before that change to the disk and each later one."""
    counter = itertools.count()
    writes = {"os.mkdir", "os.link", "os.symlink"}
    if fault is die:
        writes |= {"os.rename", "os.remove", "os.rmdir", "os.chmod"}

    def hook(event, arguments):
        if (event in writes or (event == "open" and arguments[2] & os.O_CREAT)) and next(counter) >= number:
            fault()

    sys.addaudithook(hook)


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
                recorder.before_command([str(folder) for folder in folders or [self.work]], command)
                self.sh(command)
                recorder.after()
            return tuple(self.relative(paths) for paths in recorder.changed())

    def turns(self, address=ADDRESS):
        with self.store.in_use():
            return review.turns_of(self.store, address, str(self.work))

    def last(self, address=ADDRESS):
        return review.to_undo(self.turns(address))

    def diff(self):
        return b"".join(patch.text for patch in review.review(self.store.objects, self.last().record).patches)

    def undo(self, address=ADDRESS, force=False):
        return restore.restore(self.store, restore.Restoring(self.last(address), force=force))

    def redo(self):
        return restore.restore(self.store, restore.Restoring(review.to_redo(self.turns()), redo=True))

    def relative(self, paths):
        if isinstance(paths, dict):
            return dict(zip(self.relative(list(paths)), paths.values(), strict=True))
        return [os.path.relpath(path, self.work) for path in paths]
