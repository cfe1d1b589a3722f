"""Whether the files that earlier steps saw are still as they saw them."""

import os
import stat
import zlib
from collections.abc import Sequence

from repomaster.daemon.journal.events import SawFile
from repomaster.daemon.journal.journal import Journal

_MAX_HASHED_BYTES = 2**20

# By turn and call, the files that have changed since, relative to the work folder.
Stale = dict[tuple[str, int], list[str]]


def fingerprint(path: str) -> str:
    """By content where that is cheap, so that a checkout or an undo that restores a file leaves it fresh."""
    try:
        info = os.stat(path)
        if not stat.S_ISREG(info.st_mode) or info.st_size > _MAX_HASHED_BYTES:
            return f"{info.st_size}@{info.st_mtime_ns}"
        with open(path, "rb") as file:
            return f"{info.st_size}:{zlib.crc32(file.read(_MAX_HASHED_BYTES)):08x}"
    except (OSError, ValueError):
        return ""


def small_text(path: str) -> str:
    """Empty for anything but a small file."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MAX_HASHED_BYTES:
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_HASHED_BYTES)
    except (OSError, ValueError):
        return ""


def stale_calls(journals: Sequence[Journal], folder: str) -> Stale:
    """The model knows its own edits, so a read is fresh while those alone lead from it to today's file."""
    expected: dict[str, str] = {}
    stale: Stale = {}
    for journal in reversed(journals):
        for seen in reversed(journal.of(SawFile)):
            if seen.path not in expected:
                expected[seen.path] = fingerprint(seen.path)
            if seen.after == expected[seen.path]:
                expected[seen.path] = seen.before
            else:
                stale.setdefault((journal.turn, seen.call), []).append(seen.path.removeprefix(f"{folder}/"))
    return stale
