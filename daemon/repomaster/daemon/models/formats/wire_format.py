"""What tells one wire format from another."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from repomaster.daemon.models.formats.draft import Draft
from repomaster.daemon.models.protocol import Prompt
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from repomaster.daemon.models.transport.endpoint import Endpoint


@dataclass(frozen=True)
class Request:
    path: str  # under the base URL, or a whole URL
    body: Mapping[str, Any] | None = None  # None makes it a GET
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class WireFormat:
    request: Callable[[ModelChoice, Prompt, Quirks], Request]  # `prompt.max_tokens` is the final cap
    draft: type[Draft]
    list_models: Callable[[ModelChoice], Request]
    default_max_tokens: int = 0  # for a format that demands a cap
    # For a server that can be asked: which of "tools" and "images" a model lacks, and its window.
    lacks: Callable[["Endpoint", str], Awaitable[set[str]]] | None = None
    window: Callable[["Endpoint", str], Awaitable[int]] | None = None
