"""Reads config.toml and refuses what it does not understand."""

import tomllib
from typing import Any

from repomaster.shared.config.providers import PROVIDERS
from repomaster.shared.errors import UsageError, did_you_mean

_SCHEMA: dict[str, Any] = {
    "model": str,
    "system": str,
    "history_chars": int,
    "embeddings": bool,
    "summaries": bool,
    "tools": bool,
    "context_window": int,
    "max_tokens": int,
    "temperature": float,
    "timeout": float,
    "providers": {name: {"model": str, "base_url": str, "api_version": str} for name in PROVIDERS},
    "web": {"enabled": bool, "searxng_url": str, "serper_url": str, "github_url": str, "allow": list},
    "limits": {"steps": int, "seconds": float, "command_seconds": float},
}
_EXPECTED = {
    str: "text in quotes",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    bool: "true or false",
    list: 'a list such as ["host:8080"]',
}


def read_config(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return _checked(tomllib.loads(file.read()), _SCHEMA, "")
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None


def _checked(table: dict[str, Any], schema: dict[str, Any], prefix: str) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for typed, value in table.items():
        key = typed.lower().replace("-", "_")
        if key in ("api_key", "key"):
            raise UsageError("keys do not belong in this file; use `repomaster keys set PROVIDER`.")
        if key not in schema:
            raise UsageError(f"unknown setting {prefix + typed!r}. {did_you_mean(key, schema)}")
        kind = schema[key]
        if isinstance(kind, dict):
            if not isinstance(value, dict):
                raise UsageError(f"{prefix + key} must be a table: [{prefix + key}]")
            value = _checked(value, kind, f"{prefix}{key}.")
        elif kind is bool and value in ("on", "off"):  # as the environment variables spell it
            value = value == "on"
        elif not _fits(value, kind):
            raise UsageError(f"{prefix + key} must be {_EXPECTED[kind]}.")
        checked[key] = value
    return checked


def _fits(value: Any, kind: type) -> bool:
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value < float("inf")
    if kind is list:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    return isinstance(value, kind)
