"""The tokens that a session has used, and how full the model's window is."""

from collections.abc import Mapping, Sequence

from repomaster.daemon.journal import Journal
from repomaster.daemon.journal.events import Ended
from repomaster.daemon.models.protocol import Usage
from repomaster.shared.messages import Message

_SEARCHED_MESSAGES = 100


def so_far(messages: Sequence[Message]) -> tuple[Usage, dict[str, int]]:
    """Each answer carries its session's total and the window, so a long session need not be added up."""
    for message in reversed(messages[-_SEARCHED_MESSAGES:]):
        numbers = message.get("tokens", "").split()
        if len(numbers) == 5 and all(number.isdecimal() and len(number) < 20 for number in numbers):
            *total, used, size = map(int, numbers)
            return Usage(*total), {"used": used, "size": size}
    return Usage(), {"used": 0, "size": 0}


def as_field(total: Usage, window: Mapping[str, int]) -> str:
    numbers = total.input_tokens, total.output_tokens, total.cached_tokens, window["used"], window["size"]
    return " ".join(map(str, numbers))


def of_compactions(session_journal: Journal) -> Usage:
    """They leave no answer to carry their tokens."""
    return sum((Usage(**ending.usage) for ending in session_journal.of(Ended)), Usage())
