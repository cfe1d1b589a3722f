"""The request for one turn, and what the client may send while it runs."""

from typing import Any, NamedTuple, TypedDict

from repomaster.shared.naming import Address
from repomaster.shared.settings import Settings


class Place(NamedTuple):
    """Where the user is and what they pointed at."""

    folder: str  # the work folder
    cwd: str
    repository: str = ""  # as it is stored with the question; empty when none was named or implied
    inputs: tuple[str, ...] = ()
    attached: bool = False  # the question holds the text of a file or of stdin


class Ask(NamedTuple):
    address: Address
    question: str
    settings: Settings
    place: Place
    history: bool = True
    dry_run: bool = False
    retry: bool = False  # the question is the conversation's last one, so it is not stored again


class Answer(TypedDict):
    """The result of an Ask, and the output of `ask --json`."""

    answer: str
    status: str  # complete, incomplete, interrupted or failed
    error: str | None
    mode: str
    conversation: str | None
    model: str
    sources: list[dict[str, Any]]
    usage: dict[str, int]
    files: list[str]


class ToolResult(NamedTuple):
    text: str
    ok: bool
    record: str = ""
    folder: str = ""  # the work folder from now on
    files: tuple[str, ...] = ()  # made or changed so far in this turn


class Cancel(NamedTuple):
    """Stops any request."""
