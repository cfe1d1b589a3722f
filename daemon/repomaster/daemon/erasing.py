"""What `forget`, `delete` and `clear` ask of every store that holds a user's words."""

from collections.abc import Sequence
from typing import Protocol

from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase


class Erasable(Protocol):
    """Each is called once the conversations' own files have changed, and may raise OSError."""

    async def forget(self, phrase: Phrase) -> None:
        """Remove the phrase, from memory and from disk."""

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        """Remove what came of these messages. `kept` is what the conversation still holds."""

    async def rename(self, old: Address, new: Address) -> None:
        """Follow a conversation to its new name, so that it can be erased there."""
