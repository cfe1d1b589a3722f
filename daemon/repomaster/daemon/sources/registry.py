"""Which places are followed, and which transcripts are there now."""

import contextlib
import json
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from repomaster.shared.disk import locked, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, make_private

_FIRST_TIME = re.compile(rb'"timestamp": ?"([^"]+)"')
_OPENING_BYTES = 2**16


class Source(NamedTuple):
    kind: str
    path: str
    user_id: str


class Transcript(NamedTuple):
    source: Source
    path: str
    size: int
    stamp: str  # changes whenever the file does


def state_folder(paths: Paths) -> str:
    return f"{paths.data}/sources"


def load(paths: Paths) -> list[Source]:
    try:
        with open(_file(paths), "rb") as file:
            return [Source(**source) for source in json.load(file)]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise RepoMasterError(f"{_file(paths)} is damaged; delete it and add the sources again.") from None


def update(paths: Paths, edit: Callable[[list[Source]], list[Source]]) -> None:
    make_private(state_folder(paths))
    with locked(state_folder(paths)):
        sources = edit(load(paths))
        with replacing(_file(paths)) as file:
            file.write(json.dumps([source._asdict() for source in sources], indent=2).encode())


def transcripts(source: Source) -> list[Transcript]:
    """Looks at names and sizes only. Raises OSError when the source itself cannot be listed."""
    from repomaster.shared.transfer.transcripts import READERS

    found = []
    for path in [source.path] if os.path.isfile(source.path) else READERS[source.kind].find(source.path):
        with contextlib.suppress(FileNotFoundError):
            info = os.stat(path)
            stamp = f"{info.st_ino} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"
            if path.endswith("db"):
                stamp += _log_stamp(path)
            found.append(Transcript(source, path, info.st_size, stamp))
    return found


def age(transcript: Transcript) -> tuple[bytes, float]:
    """Sorts a session before its forks, so that what they repeat is stored where it was said."""
    try:
        with open(transcript.path, "rb") as file:
            found = _FIRST_TIME.search(file.read(_OPENING_BYTES))
            return found[1] if found else b"", os.fstat(file.fileno()).st_mtime
    except OSError:
        return b"", 0


def _log_stamp(database: str) -> str:
    """SQLite's commits go to its write-ahead log, and leave the database's own file as it is."""
    try:
        info = os.stat(f"{os.path.realpath(database)}-wal")
    except FileNotFoundError:
        return ""
    return f" {info.st_size} {info.st_mtime_ns}"


def _file(paths: Paths) -> str:
    return f"{state_folder(paths)}/sources.json"
