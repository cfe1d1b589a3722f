"""The questions that a repository answers, each kept off the event loop."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from repomaster.daemon.repository.results import Hit, Outline, Passage
from repomaster.shared.errors import RepoMasterError

if TYPE_CHECKING:
    from repomaster.daemon.repository.snapshot import Snapshot


class Repository:
    """A tree as it was when it was opened. Paths are relative to its root."""

    def __init__(self, snapshot: "Snapshot") -> None:
        self._snapshot = snapshot

    @property
    def root(self) -> Path:
        return Path(self._snapshot.root)

    async def search(self, query: str, limit: int) -> list[Hit]:
        """The files that best answer a question or a bug report, best first."""
        _require(query.strip(), "The query is empty; say what to search for.")
        _require(limit > 0, "The number of results must be at least 1.")
        return await asyncio.to_thread(self._snapshot.search, query, limit)

    async def map(self, budget_chars: int, focus: str = "", limit: int = 0) -> list[Outline]:
        """The important files and definitions, or those around `focus`. A limit of 0 is no limit."""
        _require(budget_chars > 0, "The map's budget must be at least 1 character.")
        _require(limit >= 0, "The number of files cannot be negative.")
        return await asyncio.to_thread(self._snapshot.map, budget_chars, focus, limit)

    async def outline(self, path: str) -> Outline:
        return await asyncio.to_thread(self._snapshot.outline, path)

    async def symbol(self, name: str, path: str = "") -> list[tuple[str, Passage]]:
        """The whole definitions of `name`, `Class.method` or `module.function`, the likeliest first."""
        _require(name.strip(), "The name is empty; give a name such as `parse` or `Parser.parse`.")
        return await asyncio.to_thread(self._snapshot.symbol, name, path)

    async def references(self, name: str, limit: int) -> list[tuple[str, int, str]]:
        """The path, number and text of lines that name `name`: source first, then tests and documents."""
        _require(name.strip(), "The name is empty; give a name such as `parse`.")
        _require(limit > 0, "The number of results must be at least 1.")
        return await asyncio.to_thread(self._snapshot.references, name, limit)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise RepoMasterError(message)
