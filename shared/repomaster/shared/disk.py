"""Locks, and writes that survive a crash."""

import contextlib
import fcntl
import os
import sys
import time
from _thread import RLock  # `threading` takes a millisecond to import
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import BinaryIO

StrPath = str | os.PathLike[str]

# Told what a slow wait is for, and "" when it is over. It is called in the thread that waits.
wait_listener: ContextVar[Callable[[str], None] | None] = ContextVar("wait_listener", default=None)

_UNREPORTED_SECONDS = 0.3
_lock_descriptors: set[int] = set()
_fork_guard = RLock()


@contextlib.contextmanager
def locked(folder: StrPath) -> Iterator[None]:
    """Lock the folder itself: unlike a lock file, that cannot be stale, deleted or renamed over."""
    with _fork_guard:
        descriptor, owner = os.open(folder, os.O_RDONLY), os.getpid()
        _lock_descriptors.add(descriptor)
    try:
        _acquire(descriptor, folder)
        yield
    finally:
        if os.getpid() == owner:
            with _fork_guard:
                _lock_descriptors.remove(descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # also for a child that was forked outside Python
                os.close(descriptor)


def _acquire(descriptor: int, folder: StrPath) -> None:
    deadline = time.monotonic() + _UNREPORTED_SECONDS
    while wait_listener.get() and time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.002)
    with reported_wait(f"Waiting for another program to unlock {folder}"):
        return fcntl.flock(descriptor, fcntl.LOCK_EX)


@contextlib.contextmanager
def reported_wait(label: str) -> Iterator[None]:
    report = wait_listener.get() or (lambda _: None)
    report(label)
    try:
        yield
    finally:
        report("")


def _drop_inherited_locks() -> None:
    """A lock belongs to the open file, which a forked child shares for as long as it lives."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())
    _fork_guard.release()


os.register_at_fork(
    before=_fork_guard.acquire, after_in_parent=_fork_guard.release, after_in_child=_drop_inherited_locks
)


def sync(descriptor: int) -> None:
    """Return once the file's content is on the disk."""
    if sys.platform == "darwin":
        try:  # there, fsync only reaches the drive's cache
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError:  # which is all that some file systems offer
            os.fsync(descriptor)
    else:
        os.fdatasync(descriptor)


def sync_folder(folder: StrPath) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def link_target(path: StrPath) -> str:
    """The file that a write to the path must change."""
    return os.path.realpath(path) if os.path.islink(path) else os.fspath(path)


def draft_of(path: StrPath) -> str:
    folder, name = os.path.split(link_target(path))
    return os.path.join(folder, f".{name}.tmp")


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Write a private file that takes the place of `path` only once it is whole and on disk.

    A symbolic link stays, and its target is replaced. The draft has a fixed name, so that crashes leave
    at most one. Hold the folder's lock.
    """
    path, draft = link_target(path), draft_of(path)
    try:
        remove(draft)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            sync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
    sync_folder(os.path.dirname(path))


def remove(path: StrPath) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
