"""One conversation's summary: which version a prompt gets, and when the next is written."""

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from repomaster.daemon.memory.context import Layout, topic_start
from repomaster.daemon.memory.files import Snapshot
from repomaster.daemon.memory.indexer import Indexer
from repomaster.daemon.memory.summary import Summary, labelled, next_step, summarize
from repomaster.daemon.models.protocol import Model
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address

if TYPE_CHECKING:
    from repomaster.daemon.memory.archive import Archive

_RETRY_SECONDS = 300.0
_TOPIC_SEARCH = 2000  # messages; more than one step's backlog can hold

log = logging.getLogger(__name__)


class Summarizer:
    def __init__(self, address: Address, indexer: Indexer) -> None:
        self._address, self._indexer = address, indexer
        self._shown: tuple[int, str] | None = None  # the window's start and the summary, in the latest prompt
        self._retry_at = 0.0

    def stored(self, archive: "Archive", messages: Sequence[Message]) -> Summary:
        """In the archive's thread. A new topic starts with none."""
        summary = archive.summary(self._address)
        topic = topic_start(messages, max(summary.stop, len(messages) - _TOPIC_SEARCH))
        return Summary(topic) if topic else summary

    def for_prompt(self, summary: Summary, layout: Layout, start: int) -> str:
        """For a slow model a new one waits for the window's step, which voids the prefix too."""
        if not (layout.keep_prefix and summary.text and self._shown and self._shown[0] == start):
            self._shown = start, summary.text
        return labelled(self._shown[1], layout.budget)

    async def advance(self, messages: Snapshot, layout: Layout, model: Model) -> None:
        """One call a turn at the most, so a long history cannot run up a bill."""
        indexer = self._indexer
        start, whole = layout.start(messages)
        if whole or time.monotonic() < self._retry_at:
            return
        if layout.keep_prefix and (not self._shown or start != self._shown[0]):
            return  # the window is about to step, and llama.cpp can reuse only the prompt that it holds now

        async def work(archive: "Archive") -> None:
            await indexer.follow(archive, self._address, yielding=True)
            previous = await indexer.cache.run(archive, lambda: self.stored(archive, messages))
            if not (step := next_step(messages, previous.stop, start, layout.budget, model.prompt_chars)):
                return
            summary = await summarize(previous, step, layout.budget, model)
            if indexer.has_only_grown(self._address, messages.stamp):
                await indexer.cache.run(archive, lambda: archive.set_summary(self._address, summary))

        try:
            await indexer.attempt(work)
        except RepoMasterError as error:
            # Only its kind, as a server may quote the prompt.
            log.warning("The summary was not updated: %s", type(error).__name__)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
