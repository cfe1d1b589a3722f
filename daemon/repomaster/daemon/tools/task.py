"""What one turn knows and has done so far."""

import re
from pathlib import Path
from typing import Any, Protocol

from repomaster.daemon.models.protocol import Usage
from repomaster.daemon.repository import Repositories, Repository
from repomaster.shared.messages import current_question
from repomaster.shared.protocol.turn import Place, ToolResult
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings

_ASIDE_CHARS = 300
_URL = re.compile(r"https?://(?:[^\s<>\"'`()\[\]]|\([^\s()]*\))+")


class Client(Reporter, Protocol):
    def text(self, chunk: str) -> None: ...

    async def run_tool(self, tool: str, arguments: dict[str, Any]) -> ToolResult: ...


class Task:
    def __init__(
        self, question: str, place: Place, settings: Settings, client: Client, repositories: Repositories
    ) -> None:
        self.question, self.place, self.settings, self.client = question, place, settings, client
        self.previous_question = ""
        self.folder = place.folder
        self.usage = Usage()
        self.records: list[str] = []  # what was done, for the history
        self.files: tuple[str, ...] = ()  # made or changed
        self.sources: list[dict[str, Any]] = []

        self.pages: list[tuple[str, str]] = []  # the URL and title of each page read; [1] cites the first
        self.offered_urls: set[str] = set()  # by a search service
        self.read_urls: set[str] = set()  # both before and after a redirect
        self.used_web = False
        self.web_failure = ""
        self.read_local = place.attached

        self._repositories = repositories
        self._said: list[str] = []
        self._paragraph_due = False

    @property
    def request(self) -> str:
        """The question without the history that a caller of the Python API may have put before it."""
        return current_question(self.question)

    @property
    def answer(self) -> str:
        return "".join(self._said).strip()

    def say(self, chunk: str) -> None:
        if self._paragraph_due and chunk.strip():
            self.client.text("\n\n")
            earlier = self.answer
            self._said = [earlier, "\n\n"] if len(earlier) > _ASIDE_CHARS else []
            self._paragraph_due = False
        if not self._paragraph_due:
            self._said.append(chunk)
            self.client.text(chunk)

    def next_step(self) -> None:
        """A few words before a tool call are not part of the answer, unless the model says nothing more."""
        self._paragraph_due = bool(self._said)

    def append(self, paragraph: str) -> None:
        """Add our own words to the answer."""
        self._paragraph_due = False
        ending = "".join(self._said[-2:])
        self.say(
            "\n" * (2 - min(2, len(ending) - len(ending.rstrip("\n")))) + paragraph
            if self._said
            else paragraph
        )

    async def repository(self) -> Repository:
        self.read_local = True
        return await self._repositories.open(Path(self.folder), self.client)

    def cite(self, url: str, title: str) -> int:
        """The number of a page that was read."""
        if url not in dict(self.pages):
            self.pages.append((url, title))
        return list(dict(self.pages)).index(url) + 1


def urls_in(text: str) -> list[str]:
    return list(dict.fromkeys(url.rstrip(".,;:!?*_") for url in _URL.findall(text)))
