"""The bytes of a file, of standard input, or of the histories inside a zip."""

import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from repomaster.shared.transfer.faults import Fault

MAX_IMPORT_BYTES = 512 * 2**20
_TOO_LARGE = f"it is larger than {MAX_IMPORT_BYTES >> 20} MiB; split it and import the parts"
_HISTORY = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json", re.IGNORECASE)
_INNER_ZIP = re.compile(r"(?:.*/)?[^./][^/]*\.zip", re.IGNORECASE)
_MAX_NESTING = 2
_MAX_RATIO = 2  # a zip hardly shrinks when it is packed again; one that does is not worth unpacking


def documents(path: str) -> Iterator[tuple[str, bytes]]:
    """Each document, with its name inside the archive if it came from one."""
    try:
        if path != "-":
            with open(path, "rb") as file:
                yield from _contents(file)
        elif sys.stdin is None:
            raise Fault("it is closed")
        else:
            yield from _contents(sys.stdin.buffer)
    except IsADirectoryError:
        raise Fault("it is a folder; name a file in it") from None
    except OSError as error:
        raise Fault(error.strerror or str(error)) from None


def _contents(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    start = file.read(4)
    if start == b"SQLi" and file.seekable():
        yield "", start + file.read(100)  # a database is read in place, whatever its size
    elif start != b"PK\x03\x04":
        yield "", _rest(file, start)
    else:
        # An export is mostly pictures, which stay on disk and do not count towards the limit.
        yield from _members(file if file.seekable() else io.BytesIO(_rest(file, start)))


def _rest(file: IO[bytes], start: bytes) -> bytes:
    chunks, size = [start], len(start)
    while chunk := file.read(2**20):
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_IMPORT_BYTES:
            raise Fault(_TOO_LARGE)
    return b"".join(chunks)


def _members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    unpacked = 0
    try:
        for name, archive, member in _histories(file, _MAX_NESTING):
            if (unpacked := unpacked + member.file_size) > MAX_IMPORT_BYTES:
                raise Fault(_TOO_LARGE)
            with archive.open(member) as content:
                yield name, _rest(content, b"")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Fault(f"the zip cannot be unpacked ({error}); download it again") from None
    if not unpacked:
        raise Fault("the zip holds no conversations.json; unpack it and name the file to import")


def _histories(file: IO[bytes], nesting: int) -> Iterator[tuple[str, zipfile.ZipFile, zipfile.ZipInfo]]:
    """A zip beside a history is an attachment. One in its place holds the export itself."""
    with zipfile.ZipFile(file) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        histories = [member for member in members if _HISTORY.fullmatch(member.filename)]
        yield from ((member.filename, archive, member) for member in histories)
        for member in members if nesting and not histories else []:
            if _INNER_ZIP.fullmatch(member.filename):
                if member.file_size > max(MAX_IMPORT_BYTES, _MAX_RATIO * member.compress_size):
                    raise Fault(_TOO_LARGE)
                with archive.open(member) as inner:
                    for name, holder, history in _histories(inner, nesting - 1):
                        yield f"{member.filename}, {name}", holder, history
