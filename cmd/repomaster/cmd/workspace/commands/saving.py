"""Adds a rule to `[permissions] allow` in the user's config.toml."""

from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from repomaster.shared.config.editing import editing_config
from repomaster.shared.paths import Paths


def save_rule(paths: Paths, rule: str) -> None:
    with editing_config(paths) as document:
        table = _entry(document, "permissions", tomlkit.table())
        allowed = _entry(table, "allow", tomlkit.array()) if isinstance(table, dict) else None
        if not isinstance(allowed, list):
            raise TOMLKitError("`[permissions] allow` is not a list")
        if rule not in allowed:
            allowed.append(rule)


def _entry(table: dict[str, Any], name: str, empty: object) -> Any:
    """The names of settings are read without regard to case."""
    key = next((key for key in table if key.lower() == name), name)
    if key not in table:
        table[key] = empty
    return table[key]
