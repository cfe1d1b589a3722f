"""The questions that a repository answers."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec import convert

from repomaster.daemon.repository.results import CodeExcerpt, CodeHit, Outline
from repomaster.shared.errors import RepoMasterError

_MAX_NUMBER = 2**31  # a larger limit means the same, and may not fit a message


class Repository:
    """`ask` calls a method of the index's `Snapshot` by name. Paths are relative to the root."""

    def __init__(self, root: Path, ask: Callable[..., Awaitable[Any]]) -> None:
        self.root = root
        self._ask = ask

    async def search(self, query: str, limit: int) -> list[CodeHit]:
        """The files that best answer a question or a bug report, best first."""
        _require(query.strip(), "The query is empty; say what to search for.")
        _require(limit > 0, "The number of results must be at least 1.")
        return convert(await self._ask("search", query, min(limit, _MAX_NUMBER)), list[CodeHit])

    async def match_strength(self, query: str) -> float:
        """From 0 to 1: how much of the query the best piece of code accounts for."""
        return float(await self._ask("match_strength", query))

    async def map(self, budget_chars: int, focus: str = "", limit: int = 0) -> list[Outline]:
        """The important files and definitions, or those around `focus`. A limit of 0 is no limit."""
        _require(budget_chars > 0, "The map's budget must be at least 1 character.")
        _require(limit >= 0, "The number of files cannot be negative.")
        outlines = await self._ask("map", min(budget_chars, _MAX_NUMBER), focus, min(limit, _MAX_NUMBER))
        return convert(outlines, list[Outline])

    async def outline(self, path: str) -> Outline:
        return convert(await self._ask("outline", path), Outline)

    async def symbol(self, name: str, path: str = "") -> list[tuple[str, CodeExcerpt]]:
        """The whole definitions of `name`, `Class.method` or `module.function`, the likeliest first."""
        _require(name.strip(), "The name is empty; give a name such as `parse` or `Parser.parse`.")
        return convert(await self._ask("symbol", name, path), list[tuple[str, CodeExcerpt]])

    async def references(self, name: str, limit: int) -> list[tuple[str, int, str]]:
        """The path, number and text of lines that name `name`: source first, then tests and documents."""
        _require(name.strip(), "The name is empty; give a name such as `parse`.")
        _require(limit > 0, "The number of results must be at least 1.")
        return convert(
            await self._ask("references", name, min(limit, _MAX_NUMBER)), list[tuple[str, int, str]]
        )


def _require(condition: object, message: str) -> None:
    if not condition:
        raise RepoMasterError(message)
