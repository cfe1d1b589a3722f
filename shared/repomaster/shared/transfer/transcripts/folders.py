"""Finding transcripts on disk."""

import os
from collections.abc import Iterator, Mapping


def home(env: Mapping[str, str]) -> str:
    return env.get("HOME") or os.path.expanduser("~")


def innermost(folder: str, *names: str) -> str:
    """Goes down through those of the names that are there, since users also name an assistant's top folder."""
    for name in names:
        if os.path.isdir(inside := os.path.join(folder, name)):
            folder = inside
    return folder


def files_under(folder: str, suffixes: tuple[str, ...], depth: int) -> Iterator[str]:
    """Goes so many folders down. Raises OSError for `folder` itself, and passes over those inside it."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        try:
            if entry.name.endswith(suffixes) and entry.is_file():
                yield entry.path
            elif depth and not entry.name.startswith(".") and entry.is_dir():
                yield from files_under(entry.path, suffixes, depth - 1)
        except OSError:
            continue
