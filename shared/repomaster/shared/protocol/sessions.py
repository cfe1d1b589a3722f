"""Finding the session that a command means."""

from typing import NamedTuple, TypedDict

from repomaster.shared.naming import Address


class FindSession(NamedTuple):
    """The result is a Recap. Without a `prefix`, it is None when there is no such session."""

    address: Address
    prefix: str = ""  # of an id, in any conversation
    session: str = ""  # else a whole id in this one
    terminal: str = ""  # else the session that a question from there would join


class Recap(TypedDict):
    session: str
    conversation: str
    mode: str
    messages: int
    time: str  # of the last message, if it has one
    request: str  # the start of the last question
    answer: str  # and of its answer
    state: str  # of that turn: finished, unfinished or running
    plan: str  # unless all of it is done
    began_as_new: bool  # with --new
    usage: dict[str, int]  # as an Answer's `session_usage`
    window: dict[str, int]
