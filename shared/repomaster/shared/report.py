"""How slow work tells the user what it is doing."""

from typing import Protocol


class Reporter(Protocol):
    """In the daemon, call it on the event loop only."""

    def notice(self, text: str) -> None:
        """A line that stays on stderr: a warning, a retry, a query going out."""

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        """What is being waited for; it replaces the previous one. A total of 0 is unknown."""


class Silent:
    """The reporter of work that nobody watches."""

    def notice(self, text: str) -> None:
        pass

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        pass
