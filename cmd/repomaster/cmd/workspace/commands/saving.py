"""Adds a rule to `[permissions] allow` in the user's config.toml, and leaves the rest of the file as it is."""

import os
import stat
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from repomaster.shared.disk import locked, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, make_private

_BOM = "\ufeff"


def save_rule(paths: Paths, rule: str) -> None:
    path = os.path.realpath(paths.config_file)  # people link it into a folder of dotfiles
    try:
        make_private(os.path.dirname(path))
        with locked(os.path.dirname(path)):
            text, mode = "", 0o600
            if os.path.exists(path):
                mode = stat.S_IMODE(os.stat(path).st_mode)
                with open(path, "r+", encoding="utf-8", newline="") as old:  # fails if it is read-only
                    text = old.read()
            with replacing(path) as new:
                os.fchmod(new.fileno(), mode)
                new.write(_with_rule(text, rule).encode())
    except (OSError, UnicodeError, TOMLKitError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RepoMasterError(f"Cannot save the rule in {paths.config_file}: {cause}.") from error


def _with_rule(text: str, rule: str) -> str:
    crlf = "\r\n" in text
    document = tomlkit.parse(text.removeprefix(_BOM).replace("\r\n", "\n"))
    table = _entry(document, "permissions", tomlkit.table())
    allowed = _entry(table, "allow", tomlkit.array()) if isinstance(table, dict) else None
    if not isinstance(allowed, list):
        raise TOMLKitError("`[permissions] allow` is not a list")
    if rule not in allowed:
        allowed.append(rule)
    edited = tomlkit.dumps(document)
    return _BOM * text.startswith(_BOM) + (edited.replace("\n", "\r\n") if crlf else edited)


def _entry(table: dict[str, Any], name: str, empty: object) -> Any:
    """The names of settings are read without regard to case."""
    key = next((key for key in table if key.lower() == name), name)
    if key not in table:
        table[key] = empty
    return table[key]
