"""Requests to the index of every conversation."""

from typing import NamedTuple, TypedDict

from repomaster.shared.settings import Settings


class MemorySearch(NamedTuple):
    """Its result is a list of Hit, best first."""

    user_id: str
    query: str
    settings: Settings
    limit: int = 10
    since: float | None = None  # seconds since the epoch
    until: float | None = None
    shareable_only: bool = False  # leaves out private conversations, and those held only with local models
    chars: int = 0  # the most that `format_hits` may make of the result; 0 is no limit
    folder: str = ""  # in which it is asked
    only_project: bool = False  # that folder's
    source: str = ""  # one of naming.SOURCE_KINDS, or "repomaster" for our own sessions


class Hit(TypedDict):
    """A note has only a text, a number and a score, under the title "Note"."""

    text: str
    conversation: str
    mode: str
    number: int  # of the message, from 1, as `history show` counts
    time: str | None
    score: float
    id: str
    session: str
    title: str  # the session's


class ReadConversation(NamedTuple):
    """Its result is text: whole messages with their numbers and times, and where to go on reading."""

    user_id: str
    conversation: str
    settings: Settings
    mode: str = "unified"
    number: int = 1  # the first message to read
    offset: int = 0  # characters of that message to skip
    shareable_only: bool = False
    chars: int = 12_000
    id: str = ""  # of a session or a message, in place of the conversation


class Blame(NamedTuple):
    """Its result is a list of Author, the likeliest first. It is empty when no session is known to be one."""

    user_id: str
    file: str  # absolute
    line: int  # from 1; 0 is the whole file
    settings: Settings
    shareable_only: bool = False
    within: str = ""  # for a model: the work folder, outside which nothing is read, nor any hidden file in it


class Author(TypedDict):
    session: str
    title: str
    time: str | None  # of the turn that made the edit
    request: str  # which began that turn
    text: str  # what it concluded
    id: str  # of the message that has the edit


class ReindexAll(NamedTuple):
    """Returns the number of messages, once every conversation is indexed and embedded."""

    settings: Settings
