"""What a conversation is made of."""

from repomaster.shared.errors import RepoMasterError, UsageError

# `role` and `content`; the daemon and importers may add `time` (ISO 8601), `status` and `model`.
Message = dict[str, str]

MODES = ("unified", "general_assistant", "repository_agent", "deepsearch")
ROLES = ("user", "assistant")
MAX_MESSAGE_BYTES = 16 * 2**20
OVERVIEW_MESSAGES = 6
CLEARED = "✅ Conversation history cleared"


def check_mode(mode: object) -> None:
    if mode not in MODES:
        raise UsageError(f"Unknown mode {mode!r}; the modes are {', '.join(MODES)}.")


def with_history(history: str, question: str) -> str:
    """A question that carries earlier conversation, in the form that the original RepoMaster used."""
    return f"[History Message]:\n{history}\n[Current User Question]:\n{question}\n"


def well_formed(text: str) -> str:
    """The text without lone surrogates, which we store faithfully but UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def speaker(message: Message) -> str:
    return "User" if message["role"] == "user" else "Assistant"


def overview(last: list[Message], total: int) -> str:
    """The summary that `show_history` prints, given the last messages and how many there are in all."""
    if not total:
        return "📝 No conversation history"
    rule = "-" * 50
    lines = [f"\n📚 Conversation History ({total} messages):", rule]
    lines += (
        f"{n}. {speaker(message)}: {clip(message['content'], 100)}" for n, message in enumerate(last, 1)
    )
    if total > len(last):
        lines.append(f"... and {total - len(last)} earlier messages")
    return "\n".join([*lines, rule])


def current_question(prompt: str) -> str:
    """The question alone, from a prompt that `with_history` may have made."""
    return prompt.rpartition("\n[Current User Question]:\n")[2].strip()


def check_size(content: str) -> None:
    if len(content) > MAX_MESSAGE_BYTES // 4 and len(content.encode("utf-8", "replace")) > MAX_MESSAGE_BYTES:
        raise RepoMasterError(f"A message can have at most {MAX_MESSAGE_BYTES >> 20} MiB; send less of it.")
