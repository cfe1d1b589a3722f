"""The tokens that a session has used, and how full the model's window is."""

from collections.abc import Sequence

from repomaster.daemon.journal import Journal
from repomaster.daemon.journal.events import Ended
from repomaster.daemon.models.protocol import Usage
from repomaster.shared.messages import Message

_SEARCHED_MESSAGES = 100


def running_total(messages: Sequence[Message]) -> Usage:
    """Each answer carries its session's total so far, so a long session need not be added up."""
    for message in reversed(messages[-_SEARCHED_MESSAGES:]):
        numbers = message.get("tokens", "").split()
        if len(numbers) == 3 and all(number.isdecimal() and len(number) < 20 for number in numbers):
            return Usage(*map(int, numbers))
    return Usage()


def as_field(total: Usage) -> str:
    return f"{total.input_tokens} {total.output_tokens} {total.cached_tokens}"


def of_compactions(session_journal: Journal) -> Usage:
    """They leave no answer to carry their tokens."""
    return sum((Usage(**ending.usage) for ending in session_journal.of(Ended)), Usage())
