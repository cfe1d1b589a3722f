"""Requests for what other assistants are told. Private and local-only sessions are in none of the results."""

from typing import Literal, NamedTuple

from repomaster.shared.settings import Settings

Occasion = Literal["first prompt", "later prompt", "compaction"]


class Brief(NamedTuple):
    """Its result is {"text", "sessions"}. With no question, or with a session, the text is a handover."""

    user_id: str
    folder: str
    settings: Settings
    question: str = ""
    session: str = ""  # an id, or the start of one
    chars: int = 0  # the most that the text may have; 0 leaves room for all the notes


class HookBrief(NamedTuple):
    """Its result is {"text", "sessions", "notes", "told"}; the last is the ids to add to `told`."""

    user_id: str
    folder: str
    settings: Settings
    session: str  # the one that asks
    occasion: Occasion
    prompt: str = ""
    told: tuple[str, ...] = ()  # the sessions and messages that it has been quoted


class WarmUp(NamedTuple):
    """Returns at once, while the index and the embedding model are loaded."""

    settings: Settings


class ShowNotes(NamedTuple):
    """Its result is the text of each note that applies in the folder."""

    folder: str
