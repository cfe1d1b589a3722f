"""The tokens that a session has used, and how full the model's window is."""

from collections.abc import Mapping, Sequence

from repomaster.daemon.journal import Journal
from repomaster.daemon.journal.events import Ended
from repomaster.daemon.models.protocol import Model, Prompt, Usage
from repomaster.daemon.models.windows import CHARS_PER_TOKEN, UNLIMITED, prompt_size, window_of
from repomaster.shared.messages import Message

_SEARCHED_MESSAGES = 100
_TOLERATED_EXCESS = 1.05


class Meter:
    """Counts one attempt's calls, and learns from them how many characters really fit."""

    def __init__(self) -> None:
        self.usage = Usage()
        self.window = {"used": 0, "size": 0}
        self._most_chars = UNLIMITED

    def room(self, model: Model) -> int:
        return min(model.prompt_chars, self._most_chars)

    def count(self, model: Model, prompt: Prompt, usage: Usage) -> None:
        chars = prompt_size(prompt)
        self.usage += usage
        used = usage.input_tokens or int(chars / CHARS_PER_TOKEN)
        self.window = {"used": used + usage.output_tokens, "size": window_of(model.prompt_chars)}
        # Code with line numbers is denser than we assume, and would leave the reply too little of the window.
        allowed = model.prompt_chars / CHARS_PER_TOKEN
        if usage.input_tokens > allowed * _TOLERATED_EXCESS:
            fitting = int(chars * allowed / usage.input_tokens)
            self._most_chars = min(self._most_chars, max(fitting, model.prompt_chars // 2))

    def estimate(self, prompt: Prompt) -> None:
        """How full the window will be with a prompt that is not sent."""
        self.window["used"] = int(prompt_size(prompt) / CHARS_PER_TOKEN)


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
