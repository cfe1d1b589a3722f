"""A cache of what `list` and `search` would otherwise work out from each file. It holds no words or names."""

import contextlib
import io
import os
import pickle
import zlib
from typing import Any, NoReturn

import msgspec

from repomaster.shared.disk import locked, replacing
from repomaster.shared.messages import Message
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.sieve import folded_letters
from repomaster.shared.store.opcodes import Damaged
from repomaster.shared.store.reading import parse_file, read_bytes
from repomaster.shared.store.salvage import salvage
from repomaster.shared.timeline import latest_time


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    letters: str  # the file's `folded_letters`
    messages: int | None = None  # None until the file has been parsed
    latest: float | None = None
    checksum: int | None = None  # of bytes that our reader accepted, and that `pickle` reads alike


class Catalog:
    """Lives for one request. Every method blocks. A file's `info` must be from before its data was read."""

    def __init__(self, paths: Paths) -> None:
        self._file = f"{paths.cache}/conversations.json"
        try:
            self._stored = msgspec.json.decode(read_bytes(self._file), type=dict[str, Entry])
        except (OSError, msgspec.DecodeError):
            self._stored = {}
        self._current: dict[str, Entry] = {}
        self.damaged: list[str] = []

    def known(self, info: os.stat_result) -> Entry | None:
        key = _key(info)
        if entry := self._current.get(key) or self._stored.get(key):
            self._current[key] = entry
        return entry

    def counted(self, file: str, info: os.stat_result) -> Entry:
        if (entry := self.known(info)) and entry.messages is not None:
            return entry
        return self._parse(file, info, read_bytes(file))[1]

    def letters(self, info: os.stat_result, data: bytes) -> str:
        entry = self.known(info) or self._current.setdefault(_key(info), Entry(folded_letters(data)))
        return entry.letters

    def messages(self, file: str, info: os.stat_result, data: bytes) -> list[Message]:
        if (entry := self.known(info)) and entry.checksum == zlib.crc32(data):
            return list(_Unpickler(io.BytesIO(data)).load())  # over ten times as fast as our reader
        return self._parse(file, info, data)[0]

    def save(self, *, prune: bool) -> None:
        """With `prune`, files that were not looked at are taken to be gone."""
        entries = self._current if prune else self._stored | self._current
        if entries != self._stored:
            with contextlib.suppress(OSError):
                make_private(folder := os.path.dirname(self._file))
                with locked(folder), replacing(self._file) as file:
                    file.write(msgspec.json.encode(entries))

    def _parse(self, file: str, info: os.stat_result, data: bytes) -> tuple[list[Message], Entry]:
        try:
            messages = parse_file(data).messages if data else []
        except Damaged as fault:  # its count is not kept, so that each command warns
            self.damaged.append(file)
            messages = salvage(data, fault)
            return messages, Entry("", len(messages), latest_time(messages))
        checksum = None
        with contextlib.suppress(pickle.UnpicklingError, EOFError):
            if _Unpickler(io.BytesIO(data)).load() == messages:
                checksum = zlib.crc32(data)
        entry = Entry(self.letters(info, data), len(messages), latest_time(messages), checksum)
        self._current[_key(info)] = entry
        return messages, entry


class _Unpickler(pickle.Unpickler):
    def find_class(self, *name: Any) -> NoReturn:
        raise pickle.UnpicklingError("a conversation names no class")


def _key(info: os.stat_result) -> str:
    return f"{info.st_ino}-{info.st_ctime_ns}-{info.st_size}"
