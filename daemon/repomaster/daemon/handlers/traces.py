"""Erases text from the files that are no conversation: those set aside, drafts, and earlier input."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from repomaster.shared.disk import locked, replacing
from repomaster.shared.paths import Paths
from repomaster.shared.store import set_aside_files

_MARK = "[…]"


def redact(pattern: re.Pattern[str], text: str) -> str:
    text = pattern.sub(_MARK, text)
    while pattern.search(text):  # the text to forget can overlap the mark
        text = pattern.sub("", text)
    return text or "?"


def holds(file: Path, pattern: re.Pattern[str]) -> bool:
    return file.exists() and pattern.search(_read(file)) is not None


def remove_set_aside(file: Path) -> None:
    for path in set_aside_files(file):
        path.unlink()


def blank_set_aside(file: Path, texts: Sequence[str]) -> None:
    """Only whole messages, known by the length before them: "e" must not take every e with it."""
    for path in set_aside_files(file):
        with locked(path.parent):
            data = path.read_bytes()
            for raw in (text.encode("utf-8", "surrogatepass") for text in texts):
                length = b"\x8c%c" % len(raw) if len(raw) < 256 else len(raw).to_bytes(4, "little")
                data = data.replace(length + raw, length + bytes(len(raw)))
            with replacing(path) as blanked:
                blanked.write(data)


def blank_leftovers(folder: Path, pattern: re.Pattern[str]) -> None:
    for path in folder.rglob("*.pkl.damaged-*"):
        _blank(path, pattern)
    for path in folder.rglob(".*.tmp"):
        with locked(path.parent):  # whoever is writing a draft holds the lock, so this one is a crash's
            path.unlink(missing_ok=True)


def drop_inputs(paths: Paths, unwanted: Callable[[str], bool]) -> None:
    """Remove entries from what `chat` recalls with the up arrow."""
    if not os.path.exists(paths.input_history):
        return

    def keep(line: bytes) -> bool:
        try:
            return not unwanted(str(json.loads(line)))
        except ValueError:
            return False

    with locked(paths.data):
        lines = Path(paths.input_history).read_bytes().splitlines(keepends=True)
        with replacing(paths.input_history) as file:
            file.writelines(filter(keep, lines))


def _blank(path: Path, pattern: re.Pattern[str]) -> None:
    """Overwrite each match with as many bytes, so that the rest of the pickle can still be salvaged."""
    with locked(path.parent):
        if holds(path, pattern):
            blanked = pattern.sub(lambda match: "\0" * len(_as_bytes(match[0])), _read(path))
            with replacing(path) as file:
                file.write(_as_bytes(blanked))


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "surrogateescape")


def _as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
