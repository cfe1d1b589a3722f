"""Reads a conversation's file without a lock, and without ever changing it."""

import errno
import os
import pickle
import stat

from repomaster.shared.disk import StrPath
from repomaster.shared.messages import Message
from repomaster.shared.store.opcodes import Damaged, Parsed, parse
from repomaster.shared.store.salvage import salvage

_CHUNK_BYTES = 2**16


def read_messages(path: StrPath) -> list[Message]:
    """Of a damaged file, those that can still be read. Raises OSError."""
    data = read_bytes(path)
    try:
        return parse_file(data).messages if data else []
    except Damaged as fault:
        return salvage(data, fault)


def read_bytes(path: StrPath) -> bytes:
    return stat_and_read(path)[1]


def stat_and_read(path: StrPath) -> tuple[os.stat_result, bytes]:
    """Without a file object, which would double the time that a small file takes."""
    descriptor, info = _open_regular(path)
    try:
        data = os.read(descriptor, info.st_size)
        while more := os.read(descriptor, _CHUNK_BYTES):
            data += more
    finally:
        os.close(descriptor)
    return info, data


def open_regular(path: StrPath) -> int:
    return _open_regular(path)[0]


def _open_regular(path: StrPath) -> tuple[int, os.stat_result]:
    """A pipe or a device under a conversation's name would keep its reader waiting."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG((info := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    return descriptor, info


def parse_file(data: bytes) -> Parsed:
    parsed = parse(data)
    tail = data[parsed.stop + 1 :]
    # A crash leaves part of one append, or zeros. Anything else may be history behind a stray STOP.
    next_append = pickle.SETITEMS + pickle.APPENDS + pickle.MARK + pickle.EMPTY_DICT
    if tail[:1] not in (b"", b"\0", pickle.EMPTY_DICT) or next_append in tail or b"}\x94(" in tail:
        raise Damaged(parsed.stop, parsed.messages, [])
    return parsed
