"""The recent turns: where they begin, and how an overlong last exchange is shortened."""

from collections.abc import Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.passages import GAP, Passage, beginning, excerpt, excerpt_chars, split
from repomaster.shared.recall.skim import skim_passages

_SEPARATOR = 2  # between messages of one role that are merged
_REPLAYED = 256
_EXTRA_ANSWERS = 6
_SKIMMED_CHARS = 200_000  # at each end of a huge message; the index serves its middle


def size(messages: Sequence[Message]) -> int:
    return sum(len(message["content"]) + _SEPARATOR for message in messages)


def fits(messages: Sequence[Message], chars: int) -> bool:
    """Whether all the messages fit. It reads no more of them than could."""
    for message in reversed(messages):
        chars -= len(message["content"]) + _SEPARATOR
        if chars < 0:
            return False
    return True


def last_exchange_start(messages: Sequence[Message]) -> int:
    """It has two messages or more, so that an unanswered question does not push out the answer before it."""
    latest = max(len(messages) - 2, 0)
    candidates = range(latest, max(latest - _EXTRA_ANSWERS, 0) - 1, -1) if messages else ()
    return next((number for number in candidates if messages[number]["role"] == "user"), latest)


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
    first = max(len(messages) // _REPLAYED - 1, 0) * _REPLAYED
    replayed = messages[first:]
    chars = start = asked = 0
    for number, message in enumerate(replayed):
        chars += len(message["content"]) + _SEPARATOR
        if message["role"] == "user" or number - asked > 2:
            asked = number
        if chars > most:
            while start < asked and (chars > after_step or replayed[start]["role"] != "user"):
                chars -= len(replayed[start]["content"]) + _SEPARATOR
                start += 1
    return min(first + start, last_exchange_start(messages))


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
    passages = _passages_of_ends(text)
    matches = skim_passages(text, passages, terms)
    best = max(matches, key=matches.__getitem__, default=None)

    def order(passage: Passage) -> tuple[bool, bool, bool, bool, float]:
        is_code = bool(passage.opening) or any(
            text.find(fence, passage.start, passage.stop) >= 0 for fence in ("```", "~~~")
        )
        is_last = passage.stop == len(text)
        return passage != best, passage.start > 0, not is_code, not is_last, -matches.get(passage, 0.0)

    chosen = []
    room = chars - len(GAP)
    for passage in sorted(passages, key=order):
        if excerpt_chars(passage) <= room:
            chosen.append(passage)
            room -= excerpt_chars(passage)
    return excerpt(text, chosen) if chosen else beginning(text, chars)


def _passages_of_ends(text: str) -> list[Passage]:
    if len(text) <= 2 * _SKIMMED_CHARS:
        return list(split(0, text))
    skipped = len(text) - _SKIMMED_CHARS
    tail = (p._replace(start=p.start + skipped, stop=p.stop + skipped) for p in split(0, text[skipped:]))
    return [*split(0, text[:_SKIMMED_CHARS]), *tail]
