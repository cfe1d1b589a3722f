"""What the model's memory tools may do."""

from typing import Protocol

from repomaster.shared.protocol.memory import Hit


class Lookup(Protocol):
    """It sees exactly what recall sees in this turn."""

    @property
    def enabled(self) -> bool:
        """False with --no-history."""

    async def search(self, query: str, chars: int) -> list[Hit]: ...

    async def read(self, name: str | None, mode: str | None, number: int, offset: int, chars: int) -> str: ...
