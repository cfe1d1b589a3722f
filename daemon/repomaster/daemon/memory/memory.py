"""The context of a question: for now, the latest messages that fit."""

from dataclasses import dataclass
from pathlib import Path

from repomaster.daemon.models.protocol import Model
from repomaster.shared.messages import Message
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings


@dataclass(frozen=True)
class Context:
    summary: str
    recent: list[Message]
    recalled: str


class Memory:
    @property
    def busy(self) -> bool:
        return False

    async def context(
        self,
        messages: list[Message],
        question: str,
        budget: int,
        settings: Settings,
        reporter: Reporter,
        *,
        steady: bool = False,
    ) -> Context:
        start, room = len(messages), budget - 22
        while start and (room := room - len(messages[start - 1]["content"]) - 2) >= 0:
            start -= 1
        return Context("", messages[start:], "")

    def after_turn(
        self, messages: list[Message], settings: Settings, model: Model, reporter: Reporter
    ) -> None:
        pass

    async def reindex(self, messages: list[Message], settings: Settings, reporter: Reporter) -> None:
        pass

    async def close(self) -> None:
        pass


class Memories:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def open(self, file: Path) -> Memory:
        return Memory()

    async def erase(self, file: Path) -> None:
        pass

    async def erase_all(self) -> None:
        pass

    async def close(self) -> None:
        pass
