"""The turns that are under way, as a store that `forget` reaches."""

import asyncio
import weakref
from collections.abc import Sequence

from repomaster.daemon.journal.journal import Journal
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase


class RunningTurns:
    """From a `forget` on, a turn keeps the phrase out of its requests, its journal and its answer."""

    def __init__(self) -> None:
        self._journals: weakref.WeakKeyDictionary[asyncio.Task[object], Journal] = weakref.WeakKeyDictionary()

    def add(self, journal: Journal) -> None:
        """Until the calling request ends."""
        if (task := asyncio.current_task()) and task not in self._journals:
            self._journals[task] = journal
            task.add_done_callback(lambda done: self._journals.pop(done).forgotten.clear())

    def keep_out(self, phrase: Phrase) -> None:
        for journal in self._journals.values():
            if phrase not in journal.forgotten:
                journal.forgotten.append(phrase)

    async def forget(self, phrase: Phrase) -> None:
        self.keep_out(phrase)
        for journal in list(self._journals.values()):
            await asyncio.to_thread(journal.forget, phrase)

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        """`delete` and `clear` wait for the conversation's turn to end."""

    async def rename(self, old: Address, new: Address) -> None:
        """It waits as well."""
