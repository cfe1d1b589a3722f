"""Whole messages of a conversation, a page at a time."""

from collections.abc import Sequence

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import Message, well_formed
from repomaster.shared.recall.entries import recallable_text
from repomaster.shared.recall.transcript import label

_FOOTER_CHARS = 80


def page(messages: Sequence[Message], visible: Sequence[int], number: int, offset: int, chars: int) -> str:
    """From `offset` characters into the message with that `number`, which counts from 1."""
    if not 1 <= number <= len(messages) or offset < 0:
        raise UsageError(f"Give a number from 1 to {len(messages)}, and an offset of 0 or more.")
    parts: list[str] = []
    room = chars - _FOOTER_CHARS
    for at in (at for at in visible if number - 1 <= at < len(messages)):
        message, skipped = messages[at], offset if at == number - 1 else 0
        when = message.get("time", "undated")[:16].replace("T", " ")
        heading, text = f"[message {at + 1}, {when}]\n{label(message)}", recallable_text(message)[skipped:]
        room -= len(heading) + 2
        if len(text) > room:
            # A message that would fit a page of its own is not cut.
            shown = 0 if parts and len(text) < chars // 2 else max(room, 0 if parts else 1)
            parts += [heading + text[:shown]] if shown else []
            parts.append(f"[More follows: go on with number={at + 1}, offset={skipped + shown}.]")
            break
        parts.append(heading + text)
        room -= len(text)
    else:
        parts.append("[End of the conversation.]")
    return well_formed("\n\n".join(parts))
