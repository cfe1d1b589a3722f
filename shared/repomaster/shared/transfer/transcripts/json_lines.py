"""The records of a JSON Lines file that another program is appending to."""

import codecs
import io
import itertools
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from repomaster.shared.transfer.collector import DAMAGED, TOO_LONG, UNUSABLE
from repomaster.shared.transfer.faults import Fault, Record

Cursor = dict[str, Any]  # a reader's own notes on how far it came: JSON, with none of the user's words

MAX_RECORD_BYTES = 64 * 2**20
_ZSTD = b"\x28\xb5\x2f\xfd"
_CHECKED_BYTES = 4096
_SAMPLED_RECORDS = 50


class JsonLines:
    """Iterating takes the records from the last turn's start, or all if the file was replaced or cut.

    `state` is the reader's, for what later records depend on. It holds offsets of records in place of words.
    """

    def __init__(self, file: BinaryIO, cursor: Cursor | None) -> None:
        self._file, self._last_reading = file, cursor is None
        self._compressed = file.read(len(_ZSTD)) == _ZSTD
        cursor = cursor or {}
        self.session: str = cursor.get("session", "")  # for a file whose records do not say
        is_valid = (
            "end" in cursor and not self._compressed and self._checksum(cursor["end"]) == cursor["checksum"]
        )
        self._turn: Cursor = cursor["turn"] if is_valid else {"offset": 0, "state": {}, "skipped": {}}
        self._offset: int = self._turn["offset"]
        self.from_start = self._offset == 0
        self.start = 0  # of the record that was taken last
        self.state: Cursor = dict(self._turn["state"])
        self.skipped: Counter[str] = Counter(self._turn["skipped"])  # in the whole file

    def __iter__(self) -> Iterator[Record]:
        self._file.seek(self._offset)
        if not self._compressed:
            yield from self._records(self._file)
            return
        import zstandard

        stream = zstandard.ZstdDecompressor().stream_reader(
            self._file, read_across_frames=True, closefd=False
        )
        try:
            yield from self._records(io.BufferedReader(stream))
        except zstandard.ZstdError as error:
            raise Fault(f"it cannot be unpacked ({error})") from None

    def record_at(self, start: int) -> Record:
        self._file.seek(start)
        return _parse(self._file.readline(MAX_RECORD_BYTES)) or {}

    def mark_turn(self) -> None:
        """The next reading will start with the record that was taken last, and with `state` as it is now."""
        skipped = {reason: self.skipped[reason] for reason in UNUSABLE}
        self._turn = {"offset": self.start, "state": dict(self.state), "skipped": skipped}

    def cursor(self) -> Cursor:
        if self._compressed:
            return {"session": self.session}
        end = self._offset
        return {"session": self.session, "turn": self._turn, "end": end, "checksum": self._checksum(end)}

    def _records(self, stream: BinaryIO) -> Iterator[Record]:
        while line := stream.readline(MAX_RECORD_BYTES):
            size = len(line)
            too_long = size == MAX_RECORD_BYTES and not line.endswith(b"\n")
            while too_long and not line.endswith(b"\n") and (line := stream.readline(2**20)):
                size += len(line)
            record = None if too_long else _parse(line)
            if record is None and not line.endswith(b"\n") and not self._last_reading:
                return  # torn: the rest of it is still to be written
            self.start, self._offset = self._offset, self._offset + size
            if record:
                yield record
            elif too_long:
                self.skipped[TOO_LONG] += 1
            elif record is None and line.removeprefix(codecs.BOM_UTF8).strip():
                self.skipped[DAMAGED] += 1

    def _checksum(self, end: int) -> int:
        """Of the two ends of what has been read. An inode would not show a file that was written over."""
        length, checksum = min(end, _CHECKED_BYTES), 0
        for start in (0, end - length):
            self._file.seek(start)
            checksum = zlib.crc32(self._file.read(length), checksum)
        return checksum


def first_records(data: bytes) -> list[Record]:
    """Enough of a file to tell its format."""
    head = data if data.startswith(_ZSTD) else b"".join(itertools.islice(io.BytesIO(data), _SAMPLED_RECORDS))
    if not head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
        return list(itertools.islice(JsonLines(io.BytesIO(head), None), _SAMPLED_RECORDS))
    return []


def _parse(line: bytes) -> Record | None:
    try:
        try:
            value = msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeError):  # it is faster, but refuses a BOM and broken Unicode
            value = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
