"""The passages that went with a task's question, so that a follow-up can begin as that request did."""

_KEPT_TURNS = 64


class RecalledPassages:
    """In memory alone: they are other conversations' words, and a prompt cache lasts only minutes.

    `reader` stands for who was allowed to see them, and they are given to no other.
    """

    def __init__(self) -> None:
        self._by_turn: dict[str, tuple[object, str]] = {}

    def keep(self, turn: str, reader: object, text: str) -> None:
        self._by_turn[turn] = reader, text
        if len(self._by_turn) > _KEPT_TURNS:
            del self._by_turn[next(iter(self._by_turn))]

    def sent_to(self, reader: object) -> dict[str, str]:
        """By turn id."""
        return {turn: text for turn, (allowed, text) in self._by_turn.items() if allowed == reader}

    def clear(self) -> None:
        self._by_turn.clear()
