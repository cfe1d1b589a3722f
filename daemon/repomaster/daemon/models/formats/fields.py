"""Fields of a server's JSON. One of an unexpected type counts as absent, so that it costs no answer."""

import json
from typing import Any


def text_at(value: dict[str, Any], key: str) -> str:
    found = value.get(key)
    return found if isinstance(found, str) else ""


def object_at(value: dict[str, Any], key: str) -> dict[str, Any]:
    found = value.get(key)
    return found if isinstance(found, dict) else {}


def objects_at(value: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """A lone object stands for a list of one."""
    found = value.get(key)
    return [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, dict)]


def count_at(value: dict[str, Any], key: str) -> int:
    try:
        return min(max(int(value.get(key) or 0), 0), 2**53)
    except (TypeError, ValueError, OverflowError):
        return 0


def json_at(value: dict[str, Any], key: str) -> str:
    """JSON that should come as text, and from some servers comes parsed."""
    found = value.get(key)
    return json.dumps(found) if isinstance(found, dict | list) else text_at(value, key)


def content_text(content: object) -> str:
    """The answer's text, whether it comes plain, in parts, or as the number that a token spells."""
    match content:
        case str():
            return content
        case int() | float():
            return json.dumps(content)
        case list():
            return "".join(map(content_text, content))
        case dict() if content.get("type", "text") in ("text", "output_text"):
            return content_text(content.get("text"))
    return ""
