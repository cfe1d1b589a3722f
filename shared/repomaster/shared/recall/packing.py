"""Filling a budget with the passages that are worth the most for their size."""

from collections.abc import Mapping, Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.index import Scores
from repomaster.shared.recall.passages import GAP, Passage, excerpt, excerpt_chars, split
from repomaster.shared.recall.transcript import date_line, label, transcript

# A score is divided by this power of its message's length, within these bounds. A long message matches
# by chance more often, and a passage of it says less than a short message that is complete.
_LENGTH_POWER = 0.4
_SHORT, _LONG = 200, 2000
_LEAST_LABEL = len("User: ")
_WHOLE = 0.5  # of the room: a message up to this size is not cut while it fits
_CUT_REPLY = 0.2  # of the room, for the best match's reply when it has to be cut


class _Selection:
    """Chosen passages, and the room that their transcript leaves."""

    def __init__(self, messages: Sequence[Message], chars: int) -> None:
        self.room = chars
        self._messages = messages
        self._passages: dict[int, list[Passage]] = {}
        self._costs: dict[int, int] = {}
        self._dates: set[str] = set()

    def add(self, passage: Passage) -> bool:
        """Take it if it fits. A whole message replaces its passages."""
        number = passage.message
        message, taken = self._messages[number], self._passages.get(number, [])
        if passage.stop - passage.start == len(message["content"]):
            taken, cost = [], passage.stop
        elif any(other.start <= passage.start < other.stop for other in taken):
            return True
        else:
            cost = self._costs.get(number, len(GAP)) + excerpt_chars(passage)
        extra = cost - self._costs.get(number, 0)
        if extra > self.room or not self.pay(extra, None if number in self._costs else message):
            return False
        self._passages[number], self._costs[number] = [*taken, passage], cost
        return True

    def add_whole(self, number: int, most: float) -> bool:
        chars = len(self._messages[number]["content"])
        return chars <= most and self.add(Passage(number, 0, chars))

    def pay(self, chars: int, newcomer: Message | None) -> bool:
        """Spend room if there is enough. A new message brings its label and its date or a blank line."""
        date = date_line(newcomer) if newcomer else ""
        if newcomer:
            chars += len(label(newcomer)) + 2 + (0 if date in self._dates else len(date))
        if chars > self.room:
            return False
        self.room -= chars
        self._dates.add(date)
        return True

    def excerpts(self) -> dict[int, Message]:
        return {
            number: {**self._messages[number], "content": excerpt(self._messages[number]["content"], chosen)}
            for number, chosen in self._passages.items()
        }


def pack(
    scores: Scores,
    messages: Sequence[Message],
    stop: int,
    chars: int,
    recent: Mapping[int, Message],
    *,
    fill: bool = True,
) -> dict[int, Message]:
    """`recent` and what else fits of the messages before `stop`, by number, for a transcript of `chars`.

    With `fill`, room that the scores leave goes to the messages just before `stop`.
    """
    selection = _Selection(messages, chars)
    chosen = {
        n: recent[n] for n in reversed(list(recent)) if selection.pay(len(recent[n]["content"]), recent[n])
    }
    if scores:
        _take_best_match(selection, scores, messages, stop)
    for passage in _by_worth(scores, messages):
        too_long = passage.stop - passage.start > selection.room - _LEAST_LABEL
        if not too_long and not selection.add_whole(passage.message, _WHOLE * chars):
            selection.add(passage)
    if fill:
        for number in reversed(range(stop)):
            if not selection.add_whole(number, chars):
                break
    chosen |= selection.excerpts()
    while chosen and len(transcript(chosen)) > chars:  # dates that are out of order are given more than once
        chosen.popitem()
    return chosen


def _take_best_match(selection: _Selection, scores: Scores, messages: Sequence[Message], stop: int) -> None:
    """It comes whatever its size, and with the reply that it asked for or is part of."""
    room = selection.room
    best = max(scores, key=lambda passage: (scores[passage], passage.message))
    selection.add(best)
    reply = best.message + (messages[best.message]["role"] == "user")
    if reply >= stop or messages[reply]["role"] == "user":
        return
    text = messages[reply]["content"]
    if selection.add_whole(reply, _WHOLE * room) or reply == best.message:
        return
    floor = selection.room - room * _CUT_REPLY
    for rank, passage in enumerate(sorted(split(reply, text), key=lambda p: -scores.get(p, 0.0))):
        if rank == 0 or selection.room - excerpt_chars(passage) >= floor:
            selection.add(passage)


def _by_worth(scores: Scores, messages: Sequence[Message]) -> list[Passage]:
    """Of two that are worth the same, the later comes first: it may be a correction."""
    weight = {
        number: min(max(len(messages[number]["content"]), _SHORT), _LONG) ** -_LENGTH_POWER
        for number in {passage.message for passage in scores}
    }
    ranked = sorted([(score * weight[p.message], p.message, -p.start, p) for p, score in scores.items()])
    return [entry[-1] for entry in reversed(ranked)]
