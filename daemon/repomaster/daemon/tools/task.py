"""What a tool gets to work with: the turn's question, place and journal, and the client."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from repomaster.daemon.call import Call
from repomaster.daemon.journal import Journal, Journals, progress, quotes
from repomaster.daemon.journal.events import Event, Noted, Offered, PageRead, Read, SawFile
from repomaster.daemon.journal.freshness import fingerprint, small_text
from repomaster.daemon.models.protocol import Image
from repomaster.daemon.recollection import Recollection
from repomaster.daemon.repository import Repositories, Repository
from repomaster.shared.exchange import typed_text
from repomaster.shared.messages import Message, current_question
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.turn import ClientState, Place
from repomaster.shared.settings import Settings
from repomaster.shared.work import added_lines

_URL = re.compile(r"https?://(?:[^\s<>\"'`()\[\]]|\([^\s()]*\))+")
_LISTED_SOURCE = re.compile(r"^- \[(\d{1,3})\] ", re.MULTILINE)
_LOCAL_KEYS = frozenset({"attached", "images", "local", "actions"})


@dataclass
class Task:
    address: Address
    question: Message  # as it is stored
    place: Place
    settings: Settings
    keeps_history: bool
    journal: Journal
    session_journal: Journal  # what outlasts a turn: the plan, `/compact`'s summary, and refusals
    client: Call
    client_state: ClientState
    paths: Paths
    memory: Recollection
    journals: Journals
    repositories: Repositories

    # What the prompt holds beside this turn. The agent fills these in.
    earlier: list[Message] = field(default_factory=list)
    earlier_journals: dict[str, Journal] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)  # ids of quoted messages that the model may not see
    has_notes: bool = False  # or the user's own rules
    has_outside_context: bool = False  # a project's rules, or a summary

    call: int = 0  # the number of the call that is running
    images: dict[str, Image] = field(default_factory=dict)  # those last read, by their calls' references
    _warned: bool = False

    @property
    def request(self) -> str:
        """The question as typed, without the history that a caller of the Python API may have put first."""
        return current_question(typed_text(self.question))

    @property
    def folder(self) -> str:
        """The work folder, which `use_repository` moves."""
        return progress.changes(self.journal).folder or self.place.folder

    @property
    def all_journals(self) -> list[Journal]:
        return [*self.earlier_journals.values(), self.journal]

    def readable(self, journal: Journal) -> Journal:
        """As much of it as the model may be shown."""
        return quotes.readable(journal, self.hidden)

    @property
    def holds_local_text(self) -> bool:
        """Whether the prompt holds, or an answer in it may quote, anything of the user's files or history."""
        return self.has_notes or self._has_read(Read("local"))

    @property
    def holds_outside_text(self) -> bool:
        """Whether the prompt holds anything that the user did not type."""
        return self._has_read(Read("local"), Read("remote"))

    @property
    def pages(self) -> dict[int, PageRead]:
        """By citation number, those of earlier turns included."""
        return {page.number: page for journal in self.all_journals for page in journal.of(PageRead)}

    @property
    def may_have_jobs(self) -> bool:
        """Whether a background command may be running."""
        calls = progress.calls(self.journal)
        return bool(self.client_state.jobs) or any(progress.arguments_of(c).get("background") for c in calls)

    def was_given(self, url: str) -> bool:
        """Whether a URL came from the user, a search or a page, rather than from the model."""
        typed = [self.request, *(message["content"] for message in self.earlier if message["role"] == "user")]
        known = [url for page in self.pages.values() for url in (page.url, page.requested)]
        for journal in self.all_journals:
            typed += (note.text for note in journal.of(Noted) if note.kind == "typed")
            known += (url for offered in journal.of(Offered) for url in offered.urls)
        known += (url for text in typed for url in urls_in(text))
        return without_fragment(url) in map(without_fragment, known)

    def offer(self, urls: Iterable[str]) -> None:
        self.journal.record(Offered(tuple(urls)))

    def cite(self, url: str, title: str, requested: str = "") -> int:
        """The number of a page that was read. No number in the prompt is given to another page."""
        pages = self.pages
        number = next((number for number, page in pages.items() if page.url == url), 0)
        if not number:
            # Answers that came without their steps still show their numbers.
            listed = (int(n) for message in self.earlier for n in _LISTED_SOURCE.findall(message["content"]))
            number = max([0, *pages, *listed]) + 1
        self.record_once(PageRead(number, url, title, "" if requested == url else requested))
        return number

    def record_once(self, event: Event) -> None:
        if event not in self.journal.events:
            self.journal.record(event)

    async def repository(self) -> Repository:
        self.record_once(Read("local"))
        return await self.repositories.open(Path(self.folder), self.client)

    async def saw(self, paths: Iterable[str]) -> None:
        """Note the files that the running call shows, so that a later turn can tell when they have changed."""
        absolute = list(dict.fromkeys(map(self._absolute, paths)))
        found = await asyncio.to_thread(lambda: [fingerprint(path) for path in absolute])
        self.journal.record(
            *(SawFile(self.call, path, now, now) for path, now in zip(absolute, found, strict=True))
        )

    @asynccontextmanager
    async def changing(self, path: str) -> AsyncIterator[None]:
        """As `saw`, around a call that writes the file."""
        path = self._absolute(path)
        before, old = await asyncio.to_thread(lambda: (fingerprint(path), small_text(path)))
        yield
        after, added = await asyncio.to_thread(
            lambda: (fingerprint(path), added_lines(small_text(path), old))
        )
        self.journal.record(SawFile(self.call, path, before, after, tuple(added)))

    async def save(self) -> bool:
        """Bring the journal to disk. A failure is a warning, given once."""
        try:
            await self.journal.sync()
        except OSError as error:
            if not self._warned:
                self.client.notice(
                    f"Warning: this task's steps cannot be saved, so no command or edit starts: {error}"
                )
            self._warned = True
            return False
        return True

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))

    def _has_read(self, *origins: Read) -> bool:
        return (
            self.has_outside_context
            or any(not _LOCAL_KEYS.isdisjoint(message) for message in (*self.earlier, self.question))
            or any(read in origins for journal in self.all_journals for read in journal.of(Read))
        )


def urls_in(text: str) -> list[str]:
    return list(dict.fromkeys(url.rstrip(".,;:!?*_") for url in _URL.findall(text)))


def without_fragment(url: str) -> str:
    return url.strip().partition("#")[0]
