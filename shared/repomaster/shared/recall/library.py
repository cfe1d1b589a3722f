"""Recall for library users: keywords only, with no daemon, model or file."""

import json
from collections.abc import Sequence

from repomaster.shared.messages import Message


class Recall:
    def history(self, messages: Sequence[Message], question: str, history_chars: int) -> str:
        """The latest messages that fit."""
        lines: list[str] = []
        room = history_chars
        for message in reversed(messages):
            line = f"{message['role'].capitalize()}: {message['content']}"
            if len(line) > room:
                return "\n".join(reversed(lines)) if lines else line[: max(room, 0)]
            lines.append(line)
            room -= len(line) + 1
        return "\n".join(reversed(lines))


def optimize_execution(
    history: Sequence[Message] | str, question: str = "", history_chars: int = 8000
) -> str:
    messages = json.loads(history) if isinstance(history, str) else history
    return Recall().history(messages, question, history_chars)
