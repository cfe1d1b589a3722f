"""Locks and writes that survive a crash."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import BinaryIO

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def locked(folder: StrPath) -> Iterator[None]:
    """Lock the folder itself: unlike a lock file, that cannot be stale, deleted or renamed over."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def draft_of(path: StrPath) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.tmp")


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Write a private file that takes the place of `path` only once it is whole and on disk.

    The draft has a fixed name, so that crashes leave at most one. Hold the folder's lock.
    """
    draft = draft_of(path)
    try:
        remove(draft)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove(path: StrPath) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
