"""Reading and listing files."""

import codecs
import os
import stat
from collections import deque

from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.files import line_ends
from repomaster.cmd.workspace.files.encoding import STRAY_BYTE
from repomaster.cmd.workspace.files.opening import open_file
from repomaster.cmd.workspace.outcome import Outcome, Refusal
from repomaster.shared.checkpoints.scan import is_generated
from repomaster.shared.images import image_type

MAX_FILE_BYTES = 20_000_000
_MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64; a provider that refuses an image fails the whole turn
_MAX_LINES = 400
_MAX_LINE_CHARS = 2_000
_MAX_CHARS = 16_000
_MAX_ENTRIES = 300


def load(path: str, label: str) -> bytes:
    """The bytes of a text file."""
    return _checked_text(_load_bytes(path, label), label)


def _load_bytes(path: str, label: str) -> bytes:
    """A pipe or a device would block, so it is never opened."""
    info = os.stat(path)
    if stat.S_ISDIR(info.st_mode):
        raise Refusal(f"{label} is a folder. Use list_files.")
    if not stat.S_ISREG(info.st_mode):
        raise Refusal(f"{label} is not a regular file.")
    if info.st_size > MAX_FILE_BYTES:
        raise Refusal(f"{label} is over {MAX_FILE_BYTES // 10**6} MB. Use a command such as head or grep.")
    with open_file(path) as file:
        return file.read(MAX_FILE_BYTES)


def _checked_text(data: bytes, label: str) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Refusal(f"{label} is UTF-16, which file tools do not read. Use a command such as iconv.")
    if b"\0" in data:
        raise Refusal(f"{label} is binary ({len(data):,} bytes). Use a command that understands it.")
    return data


def load_text(path: str, label: str) -> str:
    return _as_text(_load_bytes(path, label), label)


def _as_text(data: bytes, label: str) -> str:
    return line_ends.to_lf(_checked_text(data, label).decode("utf-8-sig", "surrogateescape"))


def read_file(boundary: Boundary, name: str, start: int | None, end: int | None) -> Outcome:
    data = _load_bytes(boundary.readable(name), name)
    if media_type := image_type(data):
        if len(data) > _MAX_IMAGE_BYTES:
            raise Refusal(f"{name} is over {_MAX_IMAGE_BYTES / 10**6:g} MB. Scale a copy of it down.")
        return Outcome(f"{name} is an image ({media_type}, {len(data):,} bytes).", image=data)
    text = _as_text(data, name)
    if not text:
        return Outcome(f"{name} is empty.")
    # Only \n ends a line, so that the numbers agree with those of editors and tracebacks.
    lines = text.removesuffix("\n").split("\n")
    first = max(start or 1, 1)
    last = min(end, len(lines)) if end and end > 0 else len(lines)
    if first > last:
        raise Refusal(f"That range is empty: {name} has lines 1 to {len(lines)}.")

    shown: list[str] = []
    room = _MAX_CHARS
    for number in range(first, min(last, first + _MAX_LINES - 1) + 1):
        line = lines[number - 1]
        if len(line) > _MAX_LINE_CHARS:
            line = f"{line[:_MAX_LINE_CHARS]} [{len(line) - _MAX_LINE_CHARS:,} more characters]"
        row = f"{number}\t{line}"
        room -= len(row) + 1
        if room < 0:
            break
        shown.append(row)
    following = first + len(shown)
    if any(STRAY_BYTE.search(row) for row in shown):
        shown.append(f"[{name} is not UTF-8. Each \ufffd stands for a byte; copy it as it is in an edit.]")
    if following <= last:
        shown.append(f"[{name} has {len(lines)} lines. Continue with start={following}.]")
    return Outcome("\n".join(shown))


def list_files(boundary: Boundary, name: str) -> Outcome:
    """List level by level, so that a large tree shows its top and not one deep corner."""
    root = boundary.readable(name)
    if os.path.isfile(root):
        return Outcome(f"{boundary.label(root)} ({os.path.getsize(root):,} bytes)")

    found: list[str] = []
    waiting = deque([root])
    while waiting and len(found) <= _MAX_ENTRIES:
        folder = waiting.popleft()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            if folder == root:
                raise
            continue
        for entry in entries[: _MAX_ENTRIES + 1]:
            if entry.name == ".git" or boundary.hidden.is_hidden(entry.path):
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            found.append(boundary.label(entry.path) + ("/" if is_folder else ""))
            if is_folder and not entry.name.startswith(".") and not is_generated(entry.path):
                waiting.append(entry.path)
    lines = sorted(found[:_MAX_ENTRIES])
    if len(found) > _MAX_ENTRIES:
        lines.append(f"[Only the {_MAX_ENTRIES} entries nearest the top. List a subfolder for more.]")
    return Outcome("\n".join(lines) or "The folder is empty.")
