"""What one path held at one moment."""

import errno
import os
import stat
from typing import NamedTuple

MAX_FILE_BYTES = 20_000_000

# What `State.content` holds when it is not a blob's id. Users read the others as the reason why.
FOLDER = "a folder"
GIT = "git's own data"
PACKAGES = "installed packages"
IGNORED = "ignored by git"
SECRET = "may hold secrets"
HUGE = f"over {MAX_FILE_BYTES // 10**6} MB"
SPECIAL = "not an ordinary file"
UNREADABLE = "unreadable"
UNCOPIED = "no copy was made"

LATER = "changed after the task was killed"


class State(NamedTuple):
    mode: int
    content: str
    size: int
    mtime: int
    ctime: int
    inode: int

    @property
    def is_copied(self) -> bool:
        return len(self.content) == 40 and self.content.isalnum()

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def state_of(info: os.stat_result, content: str = UNCOPIED) -> State:
    return State(info.st_mode, content, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)


def look_at(path: str) -> State | None:
    """None where there is nothing, also when a link has taken the place of a folder above."""
    if os.path.realpath(parent := os.path.dirname(path)) != parent:
        return None
    try:
        info = os.lstat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return None
    return state_of(info, FOLDER if stat.S_ISDIR(info.st_mode) else UNCOPIED)


def same(one: State | None, other: State | None) -> bool:
    """By content where both were copied, and otherwise by size and time."""
    if one is None or other is None:
        return one is other
    if one.mode != other.mode:
        return False
    if one.is_copied and other.is_copied:
        return one.content == other.content
    if one.is_folder and PACKAGES not in (one.content, other.content):
        return True
    return (one.size, one.mtime, one.inode) == (other.size, other.mtime, other.inode)


def identity(state: State) -> tuple[int, ...]:
    """What stays the same when it is moved."""
    return (state.inode,) if state.is_folder else (state.inode, state.size, state.mtime)


def obstacle(state: State) -> str:
    """Why a file's bytes cannot be copied; empty when they can."""
    if not (stat.S_ISREG(state.mode) or stat.S_ISLNK(state.mode)):
        return SPECIAL
    return HUGE if state.size > MAX_FILE_BYTES else ""


def read_content(path: str, state: State) -> bytes:
    """A file's bytes or a link's target. The flags hold when the path was replaced after it was looked at."""
    if stat.S_ISLNK(state.mode):
        return os.fsencode(os.readlink(path))
    with open(
        path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    ) as file:
        # A file that grew since then has a new ctime, so the next snapshot reads it again.
        return file.read(state.size) or b""
