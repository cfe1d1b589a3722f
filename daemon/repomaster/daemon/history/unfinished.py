"""A record of each erasure while it is under way, so that one that a kill or Ctrl-C stops can be finished.

Unlike a mark it holds the words, as clipped copies and typed lines are found by nothing else.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

from repomaster.shared.disk import remove, replacing
from repomaster.shared.ids import new_id
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private


class Removal(NamedTuple):
    address: Address
    messages: list[Message]


Erasure = str | Removal  # the first is a text to forget


class Unfinished:
    def __init__(self, paths: Paths) -> None:
        self._folder = Path(paths.data, "erasing")
        self._running: dict[Path, Erasure] = {}

    @property
    def texts(self) -> list[str]:
        """Those that are being forgotten now."""
        return [each for each in self._running.values() if isinstance(each, str)]

    @contextlib.asynccontextmanager
    async def recording(self, erasure: Erasure, file: Path | None = None) -> AsyncIterator[None]:
        """Until it has run to its end. That includes a failure, which is reported and not tried again."""
        file, is_recorded = file or self._folder / f"{new_id()}.json", bool(file)
        self._running[file], is_over = erasure, True
        try:
            if not is_recorded:
                await asyncio.to_thread(self._write, file, erasure)
            yield
        except asyncio.CancelledError:
            is_over = False
            raise
        finally:
            del self._running[file]
            with contextlib.suppress(OSError):
                if is_over:
                    remove(file)

    def stopped(self) -> Iterator[tuple[Erasure, Path]]:
        for file in sorted(self._folder.glob("*")):
            if any(each.name in file.name for each in self._running):  # or its draft
                continue
            with contextlib.suppress(OSError):
                if erasure := _read(file):
                    yield erasure, file
                else:  # cut short, so nothing had begun
                    remove(file)

    def _write(self, file: Path, erasure: Erasure) -> None:
        with contextlib.suppress(OSError):  # erasing is how a full disk gets room
            make_private(self._folder)
            with replacing(file) as opened:
                opened.write(json.dumps(erasure).encode())


def _read(file: Path) -> Erasure | None:
    try:
        found = json.loads(file.read_bytes())
        return found if isinstance(found, str) else Removal(Address(*found[0]), found[1])
    except (ValueError, TypeError, LookupError):
        return None
