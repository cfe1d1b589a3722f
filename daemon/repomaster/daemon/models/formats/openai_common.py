"""What OpenAI's two APIs share."""

import re
from typing import Any
from urllib.parse import quote

from repomaster.daemon.models.formats.wire_format import Request
from repomaster.daemon.models.protocol import Image, Prompt, ToolCall
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.settings import ModelChoice

_FIRST_AZURE_VERSION_WITH_RESPONSES = "2025-03"


def path_of(choice: ModelChoice, resource: str) -> str:
    if choice.provider != "azure":
        return resource
    # Azure's portal shows the resource's root, and its guides the /openai/v1 under it.
    root = choice.base_url.partition("?")[0].rstrip("/").removesuffix("/v1").removesuffix("/openai")
    version = choice.api_version
    if not version or (resource == "responses" and version < _FIRST_AZURE_VERSION_WITH_RESPONSES):
        return f"{root}/openai/v1/{resource}"
    deployment = f"deployments/{quote(choice.name, safe='')}/" if resource == "chat/completions" else ""
    return f"{root}/openai/{deployment}{resource}?api-version={quote(version)}"


def list_models(choice: ModelChoice) -> Request:
    return Request(path_of(choice, "models"))


def gpt_version(choice: ModelChoice) -> tuple[int, int]:
    """As its name tells, or (0, 0)."""
    found = re.search(r"\bgpt-(\d)(?!\d)(?:\.(\d+))?", choice.name.lower())
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def cache_breakpoints(choice: ModelChoice, prompt: Prompt, quirks: Quirks) -> set[int]:
    """The messages after which GPT-5.6 and later should cache. They match a prefix only at a breakpoint.

    The server's own is at the very end, behind recalled passages that are sent only once. It takes three more,
    and none on a reply: the system prompt, the previous question, and the one that the last request marked.
    """
    if gpt_version(choice) < (5, 6) or prompt.background or "prompt_cache_breakpoint" in quirks.refused:
        return set()
    system, questions = (
        [at for at, message in enumerate(prompt.messages) if message.role == role and message.content.strip()]
        for role in ("system", "user")
    )
    return {*system[-1:], *questions[-3:-1]}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def arguments_text(call: ToolCall) -> str:
    """Servers refuse a history that repeats the model's broken JSON."""
    return call.arguments if call.parsed else "{}"


def is_strict(schema: Any) -> bool:
    """Whether strict mode takes the schema: each object is closed and requires all of its properties."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        names, required = schema.get("properties", {}), schema.get("required", [])
        if schema.get("additionalProperties") is not False or any(name not in required for name in names):
            return False
    return all(map(is_strict, schema.values()))
