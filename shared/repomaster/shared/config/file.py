"""Reads config.toml and refuses what it does not understand."""

import re
import tomllib
from typing import Any, NamedTuple

from repomaster.shared.config.providers import PROVIDERS, canonical_name
from repomaster.shared.errors import UsageError, did_you_mean
from repomaster.shared.settings import APIS, EFFORTS, RECALL_SCOPES


class _Named(NamedTuple):
    """Tables that the user names, as in [roles.NAME]."""

    fields: dict[str, Any]


# A dict is a table, and a frozenset holds the words that are allowed.
_SCHEMA: dict[str, Any] = {
    "model": str,
    "system": str,
    "history_chars": int,
    "embeddings": bool,
    "summaries": bool,
    "recall": frozenset(RECALL_SCOPES),
    "share_local": bool,
    "tools": bool,
    "context_window": int,
    "max_tokens": int,
    "temperature": float,
    "reasoning_effort": frozenset(EFFORTS),
    "timeout": float,
    "providers": _Named(
        {"model": str, "base_url": str, "api": frozenset(APIS), "api_version": str, "api_key_env": str}
    ),
    "roles": _Named({"system": str, "model": str}),
    "mcp": _Named(
        {
            "command": str,
            "args": list,
            "env": dict,
            "url": str,
            "headers": dict,
            "allow": list,
            "timeout": float,
        }
    ),
    "permissions": {"allow": list, "network": bool},
    "web": {"enabled": bool, "searxng_url": str, "serper_url": str, "github_url": str, "allow": list},
    "limits": {"steps": int, "seconds": float, "command_seconds": float},
}
_EXPECTED = {
    str: "text in quotes",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    bool: "true or false",
    list: 'a list of texts, such as ["one", "two"]',
    dict: 'a table of texts, such as { NAME = "value" }',
}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")


def read_config(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = _checked_table(tomllib.loads(file.read()), _SCHEMA, "")
        config["providers"] = _checked_providers(config.get("providers", {}))
        for name, server in config.get("mcp", {}).items():
            _check_mcp_server(name, server)
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None
    return config


def _checked_table(table: dict[str, Any], schema: dict[str, Any], prefix: str) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for typed, value in table.items():
        key = typed.lower().replace("-", "_")
        if key in ("api_key", "key"):
            raise UsageError("keys do not belong in this file; use `repomaster keys set PROVIDER`.")
        if key not in schema:
            raise UsageError(f"unknown setting {prefix + typed!r}. {did_you_mean(key, schema)}")
        if key in checked:
            raise UsageError(f"{prefix + key} is set twice.")
        checked[key] = _checked_value(value, schema[key], prefix + key)
    return checked


def _checked_value(value: Any, kind: Any, name: str) -> Any:
    if isinstance(kind, _Named):
        if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
            raise UsageError(f"each entry of {name} needs a table with a name: [{name}.NAME]")
        return {own: _checked_table(table, kind.fields, f"{name}.{own}.") for own, table in value.items()}
    if isinstance(kind, dict):
        if not isinstance(value, dict):
            raise UsageError(f"{name} must be a table: [{name}]")
        return _checked_table(value, kind, f"{name}.")
    word = value.strip().lower() if isinstance(value, str) else None
    if isinstance(kind, frozenset):
        if word not in kind:
            raise UsageError(f"{name} cannot be {value!r}. {did_you_mean(word or '', kind)}")
        return word
    if kind is bool and word in ("on", "off"):  # as the environment variables spell it
        return word == "on"
    if not _fits(value, kind):
        quoted = ", without quotes" if isinstance(value, str) and kind in (int, float, bool) else ""
        raise UsageError(f"{name} must be {_EXPECTED[kind]}{quoted}.")
    return value


def _fits(value: Any, kind: type) -> bool:
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value < float("inf")
    if kind is list:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    if kind is dict:
        return isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
    return isinstance(value, kind)


def _checked_providers(sections: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    checked = {}
    for typed, section in sections.items():
        name = canonical_name(typed)
        if name in checked:
            raise UsageError(f"providers.{name} is set twice.")
        if name not in PROVIDERS:
            _check_name(typed, "providers")
            if name == "serper":
                raise UsageError("serper is the search service; give your provider another name.")
            if not section.get("base_url"):
                raise UsageError(
                    f"[providers.{typed}] needs a base_url, as it is not a known provider. "
                    + did_you_mean(name, PROVIDERS)
                )
        checked[name] = section
    return checked


def _check_mcp_server(name: str, server: dict[str, Any]) -> None:
    _check_name(name, "mcp")
    if bool(server.get("command")) == bool(server.get("url")):
        raise UsageError(f"[mcp.{name}] needs either a command or a url.")
    if server.get("url") and not server["url"].lower().startswith(("http://", "https://")):
        raise UsageError(f"mcp.{name}.url must begin with http:// or https://.")


def _check_name(name: str, table: str) -> None:
    if not _PLAIN_NAME.fullmatch(name):
        raise UsageError(f"the name {name!r} in [{table}] may have up to 40 letters, digits, - and _.")
