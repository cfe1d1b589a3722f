"""A cache of how many messages each conversation's file has, and of when. It holds no text and no names."""

import contextlib
import io
import os
import pickle
import zlib
from typing import Any, NamedTuple, NoReturn

import msgspec

from repomaster.shared.disk import locked, replacing
from repomaster.shared.messages import Message
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.store.opcodes import Damaged
from repomaster.shared.store.reading import parse_file, read_bytes
from repomaster.shared.store.salvage import salvage
from repomaster.shared.timeline import latest_time


class Entry(NamedTuple):
    messages: int
    latest: float | None
    checksum: int | None = None  # of bytes that our reader accepted, and that `pickle` reads alike


class Catalog:
    """Lives for one request. Every method blocks."""

    def __init__(self, paths: Paths) -> None:
        self._file = f"{paths.cache}/conversations.json"
        try:
            self._stored = msgspec.json.decode(read_bytes(self._file), type=dict[str, Entry])
        except (OSError, msgspec.DecodeError):
            self._stored = {}
        self._current: dict[str, Entry] = {}
        self.damaged: list[str] = []

    def entry(self, file: str, info: os.stat_result) -> Entry:
        if entry := self._stored.get(_key(info)):
            self._current[_key(info)] = entry
            return entry
        messages = self.parse(file, info, read_bytes(file))
        return self._current.get(_key(info)) or Entry(len(messages), latest_time(messages))

    def parse(self, file: str, info: os.stat_result, data: bytes) -> list[Message]:
        """The messages in a file's data. `info` must be from before the data was read."""
        checksum, known = zlib.crc32(data), self._stored.get(_key(info))
        if known and known.checksum == checksum:
            return list(_Unpickler(io.BytesIO(data)).load())  # fifteen times as fast as our reader
        try:
            messages = parse_file(data).messages if data else []
        except Damaged as fault:
            self.damaged.append(file)
            return salvage(data, fault)
        entry = Entry(len(messages), latest_time(messages))
        with contextlib.suppress(pickle.UnpicklingError, EOFError):
            if _Unpickler(io.BytesIO(data)).load() == messages:
                entry = entry._replace(checksum=checksum)
        self._current[_key(info)] = entry
        return messages

    def save(self, *, prune: bool) -> None:
        """With `prune`, files that were not looked at are taken to be gone."""
        entries = self._current if prune else self._stored | self._current
        if entries != self._stored:
            with contextlib.suppress(OSError):
                make_private(folder := os.path.dirname(self._file))
                with locked(folder), replacing(self._file) as file:
                    file.write(msgspec.json.encode(entries))


class _Unpickler(pickle.Unpickler):
    def find_class(self, *name: Any) -> NoReturn:
        raise pickle.UnpicklingError("a conversation names no class")


def _key(info: os.stat_result) -> str:
    return f"{info.st_ino}-{info.st_ctime_ns}-{info.st_size}"
