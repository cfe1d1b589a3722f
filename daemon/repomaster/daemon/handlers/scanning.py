"""Goes through the files of many conversations, without loading them into the daemon."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.memory.files import cannot_read, is_absent
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.naming import Address, file_name, stored_addresses
from repomaster.shared.store.reading import open_regular

T = TypeVar("T")

_BATCH = 250  # files for one trip to a thread
_MAX_NAMED = 5


class Scan:
    """What cannot be read is left out, and described in `problems`."""

    def __init__(self, services: Services, call: Call) -> None:
        self._folder, self._call = services.paths.conversations, call
        self.loaded = {each.address: each for each in services.conversations.loaded if each.size}
        self.problems: list[str] = []

    async def addresses(self) -> list[Address]:
        """Those on disk, and those that a full disk has kept in memory only."""
        stored = await asyncio.to_thread(stored_addresses, self._folder, self._note)
        return list(dict.fromkeys([*stored, *self.loaded]))

    def file(self, address: Address) -> str:
        return "/".join(filter(None, (self._folder, address.name, file_name(address.user_id, address.mode))))

    async def read(
        self, label: str, addresses: Sequence[Address], look: Callable[[Address, str], T | None]
    ) -> AsyncIterator[T]:
        """What `look` makes of each file, unless that is None. It runs in a thread."""
        for done in range(0, len(addresses), _BATCH):
            if done:
                self._call.progress(label, done, len(addresses))
            batch = functools.partial(self._read_batch, addresses[done : done + _BATCH], look)
            results: list[T] = await asyncio.to_thread(batch)
            for result in results:
                yield result

    def _read_batch(self, addresses: Sequence[Address], look: Callable[[Address, str], T | None]) -> list[T]:
        results = []
        for address in addresses:
            file = self.file(address)
            try:
                if (result := look(address, file)) is not None:
                    results.append(result)
            except OSError as error:
                if not is_absent(error, file):
                    self.problems.append(cannot_read(file, error))
        return results

    def _note(self, error: OSError) -> None:
        self.problems.append(cannot_read(error.filename, error))


def check_readable(conversation: Conversation) -> None:
    """A conversation that cannot be read must not pass for an empty one."""
    try:
        os.close(open_regular(conversation.file))
    except OSError as error:
        if not is_absent(error, os.fspath(conversation.file)):
            raise RepoMasterError(cannot_read(conversation.file, error)) from error


def abridged(lines: Sequence[str]) -> list[str]:
    unique = list(dict.fromkeys(lines))
    more = len(unique) - _MAX_NAMED
    return unique[:_MAX_NAMED] + ([f"The same goes for {more:,} more."] if more > 0 else [])
