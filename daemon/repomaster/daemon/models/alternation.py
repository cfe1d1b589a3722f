"""Messages in the order that the strictest provider accepts."""

from collections.abc import Iterable
from dataclasses import replace

from repomaster.daemon.models.protocol import ChatMessage

LEAD_IN = "(earlier conversation)"  # goes before turns that begin with the assistant


def alternate(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """One system message, then turns that start with the user, alternate, and are never empty."""
    system: list[str] = []
    turns: list[ChatMessage] = []
    for message in messages:
        blank = not message.content.strip()
        if message.role == "tool":
            turns.append(replace(message, content="(no output)") if blank else message)
        elif blank and not (message.tool_calls or message.images):
            continue
        elif message.role == "system":
            system.append(message.content)
        elif turns and turns[-1].role == message.role and not turns[-1].tool_calls:
            content, images = f"{turns[-1].content}\n\n{message.content}", turns[-1].images + message.images
            turns[-1] = replace(message, content=content, images=images)
        else:
            turns.append(message)
    if turns and turns[0].role == "assistant":
        turns.insert(0, ChatMessage("user", LEAD_IN))
    return [ChatMessage("system", "\n\n".join(system)), *turns] if system else turns
