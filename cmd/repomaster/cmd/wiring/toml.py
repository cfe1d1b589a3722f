"""Edits TOML in place, with the functions of `jsonc`.

To tomlkit, the comment above a table is the end of the table before it. So a new table goes at the end of
the file, where it parts no comment from its subject, and an old one is removed line by line.
"""

import contextlib
import functools
import operator
import re
import tomllib
from typing import Any

import tomlkit
from tomlkit.items import Table

from repomaster.cmd.wiring.jsonc import Keys


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, keys: Keys, value: Any) -> str:
    """Tables on the way are created."""
    if text and not text.endswith("\n"):
        return put(f"{text}\n", keys, value).removesuffix("\n")
    if isinstance(value, dict):
        nested = functools.reduce(lambda inner, key: {key: inner}, reversed(keys), value)
        with contextlib.suppress(ValueError):  # an inline table cannot be added to from outside
            parse(appended := "\n".join(filter(None, [text, tomlkit.dumps(nested)])))
            return appended
    document = tomlkit.parse(text)
    _at(document, keys[:-1])[keys[-1]] = value
    return tomlkit.dumps(document)


def delete(text: str, keys: Keys) -> str:
    if not text.endswith("\n"):
        return delete(f"{text}\n", keys).removesuffix("\n")
    document = tomlkit.parse(text)
    item = _at(document, keys)
    if isinstance(item, dict):
        name = r"\s*\.\s*".join(f"""["']?{re.escape(str(key))}["']?""" for key in keys)
        header = re.compile(rf"(?m)(?:^\n)?^[ \t]*\[\s*{name}\s*(?:\.[^\]\n]*)?\][^\n]*\n?")
        if header.search(text):
            _empty(item)
            return header.sub("", tomlkit.dumps(document))
    del _at(document, keys[:-1])[keys[-1]]
    return tomlkit.dumps(document)


def _empty(table: Any) -> None:
    for key in list(table):
        if isinstance(table[key], Table):
            _empty(table[key])
        else:
            del table[key]


def _at(document: Any, keys: Keys) -> Any:
    return functools.reduce(operator.getitem, keys, document)
