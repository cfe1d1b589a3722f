"""What the web layer returns and raises. The text in it is a stranger's, so it is cleaned on the way in."""

import re
from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.settings import Settings

MAX_CHARS = 500_000  # of a page's text
CUT_MARK = "[The rest of the document was not read.]"

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class WebError(RepoMasterError):
    def __init__(self, message: str) -> None:
        super().__init__(one_line(message, 600))


class Unreadable(Exception):
    """A parser's reason for refusing a document."""


class SearchResult(NamedTuple):
    title: str
    url: str
    snippet: str


class RepositoryResult(NamedTuple):
    name: str  # owner/name
    clone_url: str
    description: str
    stars: int
    language: str


class Link(NamedTuple):
    label: str
    url: str  # absolute, with no fragment


class Page(NamedTuple):
    url: str  # after redirects
    title: str
    text: str
    links: tuple[Link, ...] = ()  # in the page's order, navigation included
    published: str = ""  # as 2026-01-31, where the page says
    modified: str = ""
    unread: str = ""  # the part of a PDF that is scanned or damaged, as in "pages 2-4, 7"

    @property
    def gaps(self) -> str:
        """What both the user and the model must be told, or nothing."""
        return self.unread and f"{self.unread} could not be read (scanned, or damaged)"


def printable(text: str) -> str:
    return _CONTROLS.sub("", text)


def one_line(text: str, limit: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def require_web(settings: Settings) -> None:
    if not settings.web.enabled:
        raise WebError("The web is turned off in the settings.")


def checked_query(query: str, limit: int) -> str:
    if len(query) > limit:
        raise WebError(f"The query is over {limit} characters. Search for a few keywords.")
    if not (line := one_line(query, limit)):
        raise WebError("The query is empty. Search for a few keywords.")
    return line
