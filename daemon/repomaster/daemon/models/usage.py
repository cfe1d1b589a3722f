"""The ledger behind `repomaster usage`: a line of numbers for each call to a model, and nobody's words."""

import asyncio
import logging
import os
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from repomaster.daemon.models.protocol import Usage
from repomaster.shared.messages import well_formed
from repomaster.shared.paths import make_private, private_file

_DELAY_SECONDS = 0.1  # by then the client has its answer

log = logging.getLogger(__name__)


class _Entry(msgspec.Struct):
    day: str
    model: str
    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0


class UsageLedger:
    def __init__(self, path: str) -> None:
        self._path = path
        self._unwritten: list[_Entry] = []

    def add(self, model: str, usage: Usage) -> None:
        if not self._unwritten:
            asyncio.get_running_loop().call_later(_DELAY_SECONDS, self.flush)
        counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
        self._unwritten.append(_Entry(time.strftime("%Y-%m-%d"), well_formed(model), 1, *counts))

    def flush(self) -> None:
        entries, self._unwritten = _summed(self._unwritten), []
        if not entries:
            return
        try:
            make_private(os.path.dirname(self._path))
            with open(self._path, "ab", opener=private_file) as file:
                # The newline comes first, so that a line which a crash cut short spoils no other.
                file.write(b"".join(b"\n" + msgspec.json.encode(entry) for entry in entries))
        except OSError as error:
            log.warning("Cannot add to %s: %s", self._path, error)

    async def totals(self) -> list[dict[str, Any]]:
        """By day and model, oldest first."""
        self.flush()
        return [msgspec.structs.asdict(entry) for entry in await asyncio.to_thread(_summed, self._read())]

    def _read(self) -> Iterable[_Entry]:
        if not os.path.exists(self._path):
            return
        with open(self._path, "rb") as file:
            for line in file:
                try:
                    yield msgspec.json.decode(line, type=_Entry)
                except (msgspec.DecodeError, UnicodeError):
                    continue


def _summed(entries: Iterable[_Entry]) -> list[_Entry]:
    totals: dict[tuple[str, str], _Entry] = {}
    for entry in entries:
        total = totals.setdefault((entry.day, entry.model), _Entry(entry.day, entry.model))
        total.requests += entry.requests
        total.input_tokens += entry.input_tokens
        total.cached_tokens += entry.cached_tokens
        total.output_tokens += entry.output_tokens
    return [totals[key] for key in sorted(totals)]
