"""What a conversation is made of."""

from collections.abc import Mapping
from typing import Required, TypedDict, cast

from repomaster.shared.errors import RepoMasterError, UsageError


class Message(TypedDict, total=False):
    """A field that does not apply is absent, and a flag is "yes". The library writes only the first two."""

    role: Required[str]
    content: Required[str]
    id: str  # see `ids`
    time: str  # ISO 8601
    model: str  # provider:name
    hosted: str  # "no" if the words stayed on this machine, "yes" if they left it
    order: str  # our turns' sequence number in their session, by which two machines' turns merge
    turn: str  # ties a question to its answers, journal and checkpoint
    # Of its session. The last message that has one decides.
    session: str
    title: str
    project: str
    branch: str
    machine: str
    parent: str  # the session that it forked from
    cwd: str
    # On a question.
    folder: str  # the work folder
    repository: str
    named: str  # a flag: the user named the repository
    inputs: str  # one path a line
    output: str
    attached: str  # a flag: it holds text from stdin, a file or a command
    images: str  # a hash and a media type on each line
    topic: str  # "new" after --new
    recall: str  # a scope narrower than all
    terminal: str  # in which it was asked
    command: str  # a flag: the user's own !command, with its output
    during: str  # a flag: said while a turn ran, as an aside, an answer or the reason for a refusal
    # On an answer. See `work` for the first three.
    actions: str
    edits: str
    asides: str
    undone: str  # the files whose changes `undo` took back, one a line
    status: str  # incomplete, interrupted or failed
    local: str  # a flag: the turn read local files
    wordless: str  # a flag: the task stopped before it had an answer
    tokens: str  # in, out and cached, over its session so far
    # On a copy of another assistant's message.
    source: str
    revision: str  # a number that grows as the transcript gains records for it
    entry: str  # format 2's place in the transcript


# What a file holds: a message, with whatever other keys an import gave it, or an event.
Fields = dict[str, str]

MODES = ("unified", "general_assistant", "repository_agent", "deepsearch")
ROLES = ("user", "assistant")
MAX_MESSAGE_BYTES = 16 * 2**20
OVERVIEW_MESSAGES = 6
CLEARED = "✅ Conversation history cleared"


def fields_of(message: Message) -> Fields:
    return cast(Fields, message)


def as_message(fields: Mapping[str, str]) -> Message:
    """`role` and `content` must be among the fields."""
    return cast(Message, fields)


def given(fields: Mapping[str, str]) -> Fields:
    """Those that apply."""
    return {key: value for key, value in fields.items() if value}


def starts_turn(message: Message) -> bool:
    """Whether it is a request, and not something that the user said while a turn ran."""
    return message["role"] == "user" and "during" not in message


def stayed_local(message: Message) -> bool | None:
    """Whether it was said to a model on this machine. None when it names no model of ours."""
    if "hosted" in message:
        return message["hosted"] == "no"
    return runs_locally(message["model"]) if "model" in message else None  # all that formats 1 and 2 say


def runs_locally(model: str) -> bool:
    """As far as `provider:name` tells. Ollama passes its cloud models on."""
    provider, _, name = model.lower().partition(":")
    return provider == "local" or (provider == "ollama" and not name.endswith((":cloud", "-cloud")))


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


def to_the_minute(time: str) -> str:
    """An ISO 8601 time as it is shown, such as 2026-03-01 14:05."""
    return time[:16].replace("T", " ")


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
