"""What a conversation is made of."""

from repomaster.shared.errors import UsageError

# `role` and `content`; the daemon and importers may add `time` (ISO 8601), `status` and `model`.
Message = dict[str, str]

MODES = ("unified", "general_assistant", "repository_agent", "deepsearch")
ROLES = ("user", "assistant")
MAX_MESSAGE_BYTES = 16 * 2**20


def check_mode(mode: object) -> None:
    if mode not in MODES:
        raise UsageError(f"Unknown mode {mode!r}; the modes are {', '.join(MODES)}.")


def with_history(history: str, question: str) -> str:
    """A question that carries earlier conversation, in the form that the original RepoMaster used."""
    return f"[History Message]:\n{history}\n[Current User Question]:\n{question}\n"


def well_formed(text: str) -> str:
    """The text without lone surrogates, which we store faithfully but UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
