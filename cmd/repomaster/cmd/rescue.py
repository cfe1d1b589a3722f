"""Ends a turn whose daemon has died, from what the client received."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from repomaster.shared.exchange import is_question_of, stored_reply
from repomaster.shared.messages import Message
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.turn import Answer, Ask, ToolResult
from repomaster.shared.report import Reporter
from repomaster.shared.store import Store


def rescue(
    paths: Paths, ask: Ask, cause: str, text: str, results: Sequence[ToolResult], reporter: Reporter
) -> Answer:
    """Stores the answer as a library user would: a new daemon might die of the same cause."""
    answer = Answer(
        answer=text.strip(),
        status="incomplete" if text.strip() else "failed",
        error=cause,
        mode=ask.address.mode,
        conversation=ask.address.name if ask.history else None,
        model=ask.settings.model.label,
        sources=[],
        usage={"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0},
        files=next((list(result.files) for result in reversed(results) if result.folder), []),
    )
    file = Path(paths.conversations, ask.address.relative_path)
    reply = stored_reply(answer, [result.record for result in results if result.record])
    if reply and ask.history and file.exists():
        reporter.progress("Storing the unfinished answer")
        try:
            Store(file, reporter.notice).rewrite([], lambda messages: _with_reply(messages, ask, reply))
        except OSError as error:
            reporter.notice(f"Warning: Failed to save conversation history: {error}")
    return answer


def _with_reply(messages: list[Message], ask: Ask, reply: Message) -> list[Message]:
    """While the client ran a command, a new daemon may have added turns or erased the question."""
    at = next((n + 1 for n in reversed(range(len(messages))) if is_question_of(messages[n], ask)), None)
    if at is None:
        return messages
    answers = list(itertools.takewhile(lambda message: message["role"] == "assistant", messages[at:]))
    # The daemon may have died just after it stored the answer. Only a retry has answers from before.
    if answers and (not ask.retry or answers[-1]["content"].startswith(reply["content"])):
        return messages
    at += len(answers)
    return [*messages[:at], reply, *messages[at:]]
