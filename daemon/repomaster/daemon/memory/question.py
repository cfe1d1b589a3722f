"""What `recall` is asked, and what it answers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from repomaster.shared.messages import Message
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.shared.recall.relevance import Verdict


class Question(NamedTuple):
    text: str
    settings: Settings
    since: float | None = None  # seconds since the epoch
    until: float | None = None
    left_out: Sequence[str] = ()  # the ids of messages that are no answer to it
    notes: Sequence[tuple[int, str]] = ()  # that a search may find too, with their numbers
    # Of one of our own turns.
    earlier: Sequence[Message] = ()  # the messages before it
    numbers: Sequence[int] = ()  # theirs in the conversation
    recent_start: int = 0  # from this one of them on, they are in the prompt already


class Budget(NamedTuple):
    """With `hits` it is a search, which always looks. Otherwise only what the question needs is recalled."""

    chars: int = 0  # 0 is no limit to a search
    hits: int = 0
    cautious: bool = False  # only a few clear matches, for a slow or small model
    judges: bool = False  # nothing is quoted, and only the verdict is wanted


class Recalled(NamedTuple):
    text: str = ""  # for a model, within the budget
    hits: Sequence[Hit] = ()  # in the order of the text; those of a search best first
    quotes: tuple[str, ...] = ()  # the ids of all the messages that the text has words of
    verdict: "Verdict | None" = None  # None for a plainly general question, and when nothing is stored
