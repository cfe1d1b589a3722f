"""What every model offers, whoever serves it, and the order of messages that the strictest accepts."""

import base64
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Reporter

LEAD_IN = "(earlier conversation)"  # goes before turns that begin with the assistant


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema
    optional: bool = field(default=False, repr=False)  # not ours, so it is left out if a provider refuses it


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, so perhaps not JSON
    echo: dict[str, Any] = field(default_factory=dict)  # what the provider wants back with the call

    @property
    def parsed(self) -> dict[str, Any]:
        """The arguments as an object, which is empty where they are no JSON object."""
        try:
            arguments = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()


@dataclass(frozen=True)
class ChatMessage:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    echo: dict[str, Any] = field(default_factory=dict)  # the provider's opaque blocks, as plain JSON values
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # the part of the input that a prompt cache served

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True)
class Reply:
    """A whole answer: it has text, tool calls, or both.

    Its text is shorter than what was streamed where that turned out to hold reasoning or a tool call.
    """

    message: ChatMessage
    usage: Usage = Usage()


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[ChatMessage]  # as `alternate` leaves them
    tools: Sequence[ToolSpec] = ()
    max_tokens: int = 0  # a cap for this call, where it is below the user's own
    background: bool = False  # nobody waits for it, so the embedded model drops it for a question
    must_answer: bool = False  # the tools are listed, but may not be called
    schema: dict[str, Any] | None = None  # a JSON Schema for the answer
    effort: str = ""  # one of settings.EFFORTS; the model fills it in from the user's setting


@dataclass(frozen=True)
class Policy:
    """What a model needs of the agent and of recall."""

    keep_prompt_prefix: bool = False  # it reads slowly, so a prompt should begin as the one before did
    timed: bool = True  # limits.seconds bounds one call; not so where a download may come first
    unreliable: bool = False  # a destructive command in its answer gets a warning


class ModelError(RepoMasterError):
    """The call failed, or its answer is cut, filtered, length-limited, empty or stalled."""


class ContextOverflow(ModelError):
    """The prompt is too long. No text was shown, and `prompt_chars` is now smaller than that prompt."""


class PromptRefused(ModelError):
    """The provider will not take what the prompt holds, so the same prompt would be refused again."""

    def __init__(self, message: str, about: Literal["image", "text", "unknown"]) -> None:
        super().__init__(message)
        self.about = about


class ToolsRefused(ModelError):
    """The model takes no tools. No text was shown; ask in a way that needs none."""


class Model(Protocol):
    @property
    def label(self) -> str:
        """`provider:model`."""

    @property
    def policy(self) -> Policy: ...

    @property
    def uses_tools(self) -> bool:
        """False sends the agent down the grounded path."""

    @property
    def prompt_chars(self) -> int:
        """How many characters a prompt may have, as far as is known. Makes no request."""

    @property
    def history_chars(self) -> int:
        """The default budget for history: 24,000, or less where the window or the speed needs it."""

    async def complete(self, prompt: Prompt, on_text: Callable[[str], None], reporter: Reporter) -> Reply:
        """Stream one answer through `on_text`, without its reasoning. Cancelling ends the call."""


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
