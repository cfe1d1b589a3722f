"""Fits a request into the model's window: history first gives way, then old tool output."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from repomaster.daemon.memory import Context
from repomaster.daemon.models.protocol import ChatMessage
from repomaster.shared.messages import with_history

# The history for this question, within a number of characters.
Recollect = Callable[[int], Awaitable[Context]]

_TRIMMED_CHARS = 300


def assemble(system: str, context: Context, question: str) -> list[ChatMessage]:
    """A prefix that stays the same from turn to turn, then the question with what was recalled for it."""
    messages = [ChatMessage("system", f"{system}\n\n{context.summary}" if context.summary else system)]
    messages += (
        ChatMessage("user" if message["role"] == "user" else "assistant", message["content"])
        for message in context.recent
    )
    return [
        *messages,
        ChatMessage("user", with_history(context.recalled, question) if context.recalled else question),
    ]


def size(messages: Iterable[ChatMessage]) -> int:
    return sum(len(m.content) + sum(len(call.arguments) for call in m.tool_calls) for m in messages)


def shorten(text: str, length: int) -> str:
    """The head and the tail, which is where a command says what went wrong."""
    if len(text) <= length:
        return text
    mark = "\n[... trimmed; ask again for what you need ...]\n"
    half = max(length - len(mark), 2) // 2
    return f"{text[:half]}{mark}{text[-half:]}"


def trim(steps: Sequence[ChatMessage], room: int) -> list[ChatMessage]:
    """The steps within `room`, as far as that can be done. The oldest lose their output first.

    The latest step's output, which the model has yet to see, may keep three quarters of the room.
    """
    trimmed = list(steps)
    # Further than needed, so that the next steps leave the cached prefix alone.
    excess = size(trimmed) - room * 3 // 4
    latest = max((at for at, message in enumerate(trimmed) if message.tool_calls), default=0)
    for at, message in enumerate(trimmed):
        if excess > 0 and message.role == "tool":
            least = room * 3 // 4 // (len(trimmed) - latest - 1) if at > latest else 0
            content = shorten(message.content, max(_TRIMMED_CHARS, least, len(message.content) - excess))
            excess -= len(message.content) - len(content)
            trimmed[at] = replace(message, content=content)
    # What is left are the calls themselves, such as whole files that were written.
    while size(trimmed) > room and len(starts := [n for n, m in enumerate(trimmed) if m.tool_calls]) > 1:
        del trimmed[: starts[1]]
    return trimmed
