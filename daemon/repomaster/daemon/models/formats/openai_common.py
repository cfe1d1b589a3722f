"""What OpenAI's two APIs share."""

from typing import Any
from urllib.parse import quote

from repomaster.daemon.models.formats.wire_format import Request
from repomaster.daemon.models.protocol import Image, ToolCall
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
