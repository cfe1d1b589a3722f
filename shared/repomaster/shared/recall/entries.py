"""Messages as the index takes them. An entry is a whole message, or one part of a very long one."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from repomaster.shared.messages import Message
from repomaster.shared.recall.passages import Passage, spans, split
from repomaster.shared.timeline import parse_time
from repomaster.shared.work import PARAGRAPH_BREAK, aside_spans

ENTRY_CHARS = 48_000  # indexing one takes about 15 ms, which is how long a question may have to wait

# The bits of an entry's traits.
USER, UNFINISHED, CUT_BEFORE, CUT_AFTER, DURING, UNDONE, ASKS, CHANGES = (1 << n for n in range(8))
# What a passage is. An agent's reply has all four, and a failure is a command with its error lines.
SAID, ASIDE, ACTION, FAILURE = range(4)

_ACTIONS = "\nActions:\n"
_FAILED = re.compile(r"^\S.*(?:\n[ \t].*)+", re.MULTILINE)  # a line with error lines under it

_ENDING_CHARS, _CHANGE_CHARS = 600, 2000
_CHANGES = """
    instead, no longer, no more, anymore, any more, from now, from here, henceforth, going forward, switched,
    switching, swapped, replaced, replaces, superseded, migrated, moved, renamed, changed, dropped, ditched, abandoned,
    removed, ripped, scrapped, retired, deprecated, reverted, rolled back, cancelled, canceled, postponed,
    rescheduled, gave up, given up, got rid, took over, taken over, takes over, stopped, quit, left, sold, gone,
    correction, actually, scratch that, never mind, turns out, wrong, mistake, outdated, obsolete, after all
"""
_CHANGE_PHRASES = [words.split() for words in _CHANGES.split(",")]
_CHANGE = re.compile(rf"\b(?:{'|'.join(map(' '.join, _CHANGE_PHRASES))})\b")
_CHANGE_HINTS = frozenset(max(phrase, key=len).encode() for phrase in _CHANGE_PHRASES)
_LETTERS = bytes(
    ord(char.lower() if char.isalpha() and char.isascii() else " ") for char in map(chr, range(256))
)


class Entry(NamedTuple):
    number: int  # of its message, from 0
    text: str
    time: str
    project: str
    traits: int
    parts: Sequence[tuple[int, int]] = ()  # where in the text each kind of passage begins, and that kind

    @property
    def digest(self) -> int:
        """Of all but its number, which changes when an earlier message is deleted."""
        return text_hash(f"{self.traits} {self.time} {self.project} {self.parts} {self.text}")

    def passages(self) -> Iterator[tuple[Passage, int]]:
        """Each with its kind."""
        for (start, kind), (stop, _) in itertools.pairwise([(0, SAID), *self.parts, (len(self.text), SAID)]):
            if start < stop or not self.text:
                for each in split(0, self.text[start:stop]):
                    yield each._replace(start=start + each.start, stop=start + each.stop), kind


def text_hash(text: str) -> int:
    digest = hashlib.blake2b(to_bytes(text), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def to_bytes(text: str) -> bytes:
    """SQLite's text can hold no lone surrogate, and messages can."""
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def recallable_text(message: Message) -> str:
    """What was said, and the record of what was done."""
    actions = message.get("actions")
    return message["content"] + _ACTIONS + actions if actions else message["content"]


def entries_of(messages: Sequence[Message], numbers: Iterable[int]) -> Iterator[Entry]:
    for number in numbers:
        message = messages[number]
        text, time = recallable_text(message), message.get("time", "")
        traits = (USER if message["role"] == "user" else 0) | (DURING if "during" in message else 0)
        traits |= UNFINISHED if message.get("status", "complete") != "complete" else 0
        traits |= UNDONE if "undone" in message else 0
        # An answer belongs to the project that its question was asked in.
        asked = messages[number - 1] if number and not traits & USER else message
        project = message.get("project") or asked.get("project", "")
        parts = _parts(message)
        if len(text) <= ENTRY_CHARS:
            yield Entry(number, text, time, project, traits, parts)
            continue
        for start, stop in spans(text, 0, len(text), ENTRY_CHARS):
            cuts = (CUT_BEFORE if start else 0) | (CUT_AFTER if stop < len(text) else 0)
            inside = {max(at - start, 0): kind for at, kind in parts if at < stop}
            yield Entry(number, text[start:stop], time, project, traits | cuts, list(inside.items()))


def _parts(message: Message) -> list[tuple[int, int]]:
    content = message["content"]
    kinds: dict[int, int] = {}
    for start, stop in aside_spans(message):
        kinds |= {start: ASIDE, stop + len(PARAGRAPH_BREAK): SAID}
    starts = [(at, kind) for at, kind in kinds.items() if at < len(content)]
    parts = [next(run) for _, run in itertools.groupby(starts, key=lambda part: part[1])]
    if actions := message.get("actions"):
        offset, kinds = len(content) + len(_ACTIONS), {len(content): ACTION}
        for failed in _FAILED.finditer(actions):
            kinds |= {
                offset + failed.start() if failed.start() else len(content): FAILURE,
                offset + failed.end() + 1: ACTION,
            }
        parts += [(at, kind) for at, kind in kinds.items() if at < offset + len(actions)]
    return parts


def wording_traits(text: str) -> int:
    asks = ASKS if "?" in text[-_ENDING_CHARS:] else 0
    return asks | (CHANGES if speaks_of_change(text[:_CHANGE_CHARS]) else 0)


def speaks_of_change(text: str) -> bool:
    # Most texts have none of the words, which a set shows ten times sooner than the pattern.
    words = to_bytes(text).translate(_LETTERS).split()
    return not _CHANGE_HINTS.isdisjoint(words) and bool(_CHANGE.search(text.lower()))


def moment_and_day(time: str) -> tuple[int, int]:
    """Seconds since the epoch, and the ordinal of the date as it was written. Both are 0 when unknown."""
    parsed = parse_time(time)
    return (int(parsed.timestamp()), parsed.toordinal()) if parsed else (0, 0)
