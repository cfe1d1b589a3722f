"""One turn's events, in memory and in its file."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from repomaster.daemon.journal.events import Event, from_record, to_record
from repomaster.daemon.journal.redaction import redacted, redacted_events
from repomaster.shared.messages import Message
from repomaster.shared.phrase import Phrase
from repomaster.shared.store import Store

E = TypeVar("E", bound=Event)

_log = logging.getLogger(__name__)


class Journal:
    """No file is made until `sync`, so a plain question costs no write. Without a path, none ever is."""

    def __init__(self, turn: str, path: Path | None = None) -> None:
        self.turn = turn
        self.events: list[Event] = []
        self.forgotten: list[Phrase] = []  # while the turn runs, these are kept out of what it adds
        self._store = Store(path, lambda text: _log.warning("A journal was damaged")) if path else None
        self._records: list[Message] = []
        self._encoded = 0  # how many events `_records` covers
        self._lock = threading.Lock()  # a cancelled caller's thread runs on

    @property
    def on_disk(self) -> bool:
        return self._store is not None and self._store.path.exists()

    @property
    def is_current(self) -> bool:
        """Whether no other process has written to the file since this one did."""
        return self._store is not None and self._store.is_current()

    @property
    def chars(self) -> int:
        return sum(len(record["content"]) for record in self._records)

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def record(self, *events: Event) -> None:
        for event in events:
            for phrase in self.forgotten:
                event = redacted(event, phrase)
            self.events.append(event)

    async def sync(self) -> None:
        """Return once every event is on disk. After an OSError, the next call catches up."""
        if self._store:
            await asyncio.to_thread(self._save, self._store)

    def load(self) -> None:
        """Blocks."""
        with self._lock:
            if self._store:
                self._store.refresh(self._records)
            self.events = [event for record in self._records if (event := from_record(record))]
            self._encoded = len(self.events)

    def replace(self, events: Iterable[Event]) -> None:
        """Blocks."""
        with self._lock:
            self.events = list(events)
            self._rewrite(self.events)

    def edit(self, change: Callable[[list[Event]], list[Event]], phrase: Phrase | None = None) -> None:
        """Change events one for one, and rid the file of the phrase. Blocks. The turn may go on meanwhile."""
        with self._lock:
            events = self.events[:]
            self.events[: len(events)] = clean = change(events)
            if not self._store or not self.on_disk:
                self._records, self._encoded = [], 0
            # An append that a crash tore is in the file, although in no event.
            elif clean != events or (
                phrase and phrase.found_in(self._store.path.read_bytes().decode(errors="replace"))
            ):
                self._rewrite(clean)

    def forget(self, phrase: Phrase) -> None:
        self.edit(lambda events: redacted_events(events, phrase), phrase)

    def _rewrite(self, events: list[Event]) -> None:
        if self._store:
            self._store.rewrite(self._records, lambda _: [to_record(event) for event in events])
            self._encoded = len(events)

    def _save(self, store: Store) -> None:
        with self._lock:
            new = self.events[self._encoded :]
            self._records += map(to_record, new)
            self._encoded += len(new)
            store.save(self._records)
