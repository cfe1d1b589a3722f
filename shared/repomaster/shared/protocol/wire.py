"""One message as the bytes of one frame."""

import json
from typing import Any

from repomaster.shared.version import VERSION

MAX_REQUEST_BYTES = 64 * 2**20

AnyMessage = tuple[Any, ...]


def encode(request_id: str, message: AnyMessage, version: str = VERSION) -> bytes:
    envelope = {
        "version": version,
        "id": request_id,
        "type": type(message).__name__,
        "body": _as_object(message),
    }
    return json.dumps(envelope, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "surrogatepass")


def _as_object(value: Any) -> Any:
    if hasattr(value, "_fields"):
        return {name: _as_object(item) for name, item in zip(value._fields, value, strict=True)}
    return [_as_object(item) for item in value] if isinstance(value, tuple) else value
