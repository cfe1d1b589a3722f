"""A task's own temporary folder, cache and Python environments, kept from turn to turn."""

import contextlib
import glob
import os
import re
import shutil
import time
from typing import NamedTuple

from repomaster.shared.paths import Paths, make_private, short_hash

_KEEP_SECONDS = 30 * 24 * 3600


class Scratch(NamedTuple):
    """Commands write inside these folders, so outside the sandbox nothing in them is run or written."""

    temporary: str
    cache: str
    python: str

    @property
    def empty_file(self) -> str:
        """What shows in place of a hidden file. Some tools stop at settings that they cannot open."""
        return f"{os.path.dirname(self.cache)}/empty"

    def take_new_packages(self) -> set[str]:
        """Those that no earlier call gave. The list is on disk, since a turn can be killed before it asks."""
        installed = self._python_packages()
        path = f"{os.path.dirname(self.cache)}/reported-packages"
        with contextlib.suppress(OSError), open(path, "a+", encoding="ascii") as reported:
            reported.seek(0)
            installed.difference_update(reported.read().split())
            reported.writelines(f"{name}\n" for name in installed)
        return installed

    def _python_packages(self) -> set[str]:
        """What was asked of pip by name, as `name==version`. uv fills its environment again for the user."""
        found = glob.glob("*/lib/python*/site-packages/*.dist-info/REQUESTED", root_dir=self.python)
        names = [path.split("/")[-2] for path in found if not path.partition("/")[0].endswith("-uv")]
        # A command chose these names, and the user may paste them into a shell.
        matches = [re.fullmatch(r"(\w[\w.]*)-([\w.+]+)\.dist-info", name, re.ASCII) for name in names]
        return {f"{match[1]}=={match[2]}" for match in matches if match}


def prepare(paths: Paths, folder: str) -> Scratch:
    tasks = os.path.realpath(f"{paths.cache}/tasks")
    root = f"{tasks}/{short_hash(folder)}"
    scratch = Scratch(f"{root}/tmp", f"{root}/cache", f"{root}/python")
    for path in scratch:
        make_private(path)
    os.close(os.open(scratch.empty_file, os.O_CREAT | os.O_RDONLY, 0o400))
    os.utime(root)
    for name in os.listdir(tasks):
        with contextlib.suppress(FileNotFoundError):  # another client is clearing up too
            if os.stat(f"{tasks}/{name}").st_mtime < time.time() - _KEEP_SECONDS:
                shutil.rmtree(f"{tasks}/{name}", ignore_errors=True)
    return scratch
