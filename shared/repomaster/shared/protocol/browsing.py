"""Listing sessions, and reading one a page at a time."""

from typing import NamedTuple, TypedDict

from repomaster.shared.naming import Address


class ListSessions(NamedTuple):
    """Its result is a list of ListedSession, latest first."""

    user_id: str
    folder: str = ""  # only those of its project; outside a repository, those of no project
    shareable_only: bool = False  # leaves out the private ones, and the local-only ones unless `share_local`
    share_local: bool = False


class ListedSession(TypedDict):
    session: str
    title: str
    source: str | None  # None for our own
    conversation: str
    project: str | None
    branch: str | None
    time: str  # of its last message, or else of its file
    messages: int
    mode: str
    first: str  # the time of its first message, if that has one
    cwd: str
    private: bool
    prefix: str  # a short start of its id that no other session's has


class ReadSession(NamedTuple):
    """Its result is a few messages in order, each after its number. It is empty where the session ends."""

    address: Address
    session: str
    number: int = 1  # the first to read, from 1, as `history show` counts
    backwards: bool = False  # those just before that number
