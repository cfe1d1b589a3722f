"""The recent turns: where they begin, and how an overlong last exchange is shortened."""

from collections.abc import Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.index import settled
from repomaster.shared.recall.passages import GAP, Passage, clip, excerpt, excerpt_chars, split
from repomaster.shared.recall.skim import skim

_SEPARATOR = 2  # between messages of one role that are merged
_REPLAYED = 256


def size(messages: Sequence[Message]) -> int:
    return sum(len(message["content"]) + _SEPARATOR for message in messages)


def fits(messages: Sequence[Message], chars: int) -> bool:
    """Whether all the messages fit. It reads no more of them than could."""
    for message in reversed(messages):
        chars -= len(message["content"]) + _SEPARATOR
        if chars < 0:
            return False
    return True


def exchange_chars(budget: int) -> int:
    """The last exchange is whole while its text fits in half the budget."""
    return budget // 2 + 2 * _SEPARATOR


def window_chars(budget: int) -> int:
    """Recall needs a few thousand characters in any budget; half of the rest goes to recent turns."""
    return max(budget // 10, (budget - 6000) // 2)


def window_start(messages: Sequence[Message], most: int, after_step: int) -> int:
    """The window grows to `most` characters and then falls back to `after_step`, or to the last exchange.

    Its start therefore moves rarely, which keeps prompt caches valid. The steps are replayed from a round
    number, so the answer depends on the messages alone and is the same after a restart.
    """
    start = max(len(messages) // _REPLAYED - 1, 0) * _REPLAYED
    chars, asked = 0, start
    for number in range(start, len(messages)):
        chars += len(messages[number]["content"]) + _SEPARATOR
        if messages[number]["role"] == "user" or number - asked > 2:
            asked = number
        if chars > most:
            while start < asked and (chars > after_step or messages[start]["role"] != "user"):
                chars -= len(messages[start]["content"]) + _SEPARATOR
                start += 1
    return min(start, settled(messages))


def recent_turns(messages: Sequence[Message], start: int, terms: Sequence[str], chars: int) -> list[Message]:
    """The messages from `start`, within `chars`. Short ones stay whole and long ones share the rest."""
    if fits(messages[start:], chars):
        return list(messages[start:])
    kept: dict[int, Message] = {}
    numbers = sorted(range(start, len(messages)), key=lambda number: len(messages[number]["content"]))
    for done, number in enumerate(numbers):
        text = shorten(messages[number], terms, chars // (len(numbers) - done) - _SEPARATOR)
        if text:
            kept[number] = {**messages[number], "content": text}
            chars -= len(text) + _SEPARATOR
    return [kept[number] for number in sorted(kept)]


def shorten(message: Message, terms: Sequence[str], chars: int) -> str:
    """What a follow-up most likely needs: the best match for it, the opening, code, then other matches."""
    text = message["content"]
    if len(text) <= chars:
        return text
    matches = skim([message], range(1), terms)
    best = max(matches, key=matches.__getitem__, default=None)

    def order(passage: Passage) -> tuple[bool, bool, bool, bool, float]:
        is_code = bool(passage.opening) or any(
            text.find(fence, passage.start, passage.stop) >= 0 for fence in ("```", "~~~")
        )
        is_last = passage.stop == len(text)
        return passage != best, passage.start > 0, not is_code, not is_last, -matches.get(passage, 0.0)

    chosen = []
    room = chars - len(GAP)
    for passage in sorted(split(0, text), key=order):
        if excerpt_chars(passage) <= room:
            chosen.append(passage)
            room -= excerpt_chars(passage)
    return excerpt(text, chosen) if chosen else clip(text, chars)
