"""What tells one wire format from another."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from repomaster.daemon.models.draft import Draft
from repomaster.daemon.models.protocol import Prompt, ToolCall
from repomaster.daemon.models.sdk import Sdk
from repomaster.shared.report import Reporter
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from repomaster.daemon.models.endpoint import Endpoint


@dataclass(frozen=True)
class Request:
    path: str
    body: dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    sdk: Sdk
    # The set holds the parameters that this model has refused. `prompt.max_tokens` is the final cap.
    request: Callable[[ModelChoice, Prompt, frozenset[str]], Request]
    draft: Callable[[Callable[[str], None], Reporter], Draft]
    models_path: Callable[[ModelChoice], str]
    default_max_tokens: int = 0  # for a format that demands a cap
    # For a server that can be asked: whether a model takes tools, and the window it was loaded with.
    takes_tools: Callable[["Endpoint", str], Awaitable[bool]] | None = None
    window: Callable[["Endpoint", str], Awaitable[int]] | None = None


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """A call's arguments as an object. Servers refuse a history that repeats the model's broken JSON."""
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}
