"""Opens paths that the boundary has approved, without following links.

An approved path holds no link. If one is there now, a background command has put it there since.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO

# O_PATH, where there is one, passes through a folder that may be entered but not listed.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def open_folder(path: str, *, create: bool = False) -> Iterator[int]:
    folder = os.open("/", _FOLDER)
    try:
        for name in filter(None, path.split("/")):
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def open_file(path: str) -> BinaryIO:
    with open_folder(os.path.dirname(path)) as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        return open(os.open(os.path.basename(path), flags, dir_fd=folder), "rb")
