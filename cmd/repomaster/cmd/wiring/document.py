"""A settings file's text, read and changed by key."""

import copy
from collections.abc import Iterable
from typing import Any

from repomaster.cmd.wiring import jsonc, toml
from repomaster.cmd.wiring.jsonc import Keys


class Document:
    """Every change is read back, and refused with ValueError if it did anything else to the settings.

    `created` holds the containers that exist only for our sake, which go again once they are empty.
    """

    def __init__(self, file: str, text: str, created: set[Keys]) -> None:
        self._syntax = toml if file.endswith(".toml") else jsonc
        self._parsed: tuple[str, Any] = "", {}
        self.text, self.created = text, created

    @property
    def value(self) -> Any:
        if self._parsed[0] != self.text:
            self._parsed = self.text, self._syntax.parse(self.text)
        return self._parsed[1]

    def allow_only(self, extensions: Iterable[str]) -> None:
        """An assistant ignores a file that it cannot parse, and so would ignore what we add."""
        if self._syntax is jsonc and (others := jsonc.extensions_in(self.text).difference(extensions)):
            raise ValueError(f"It has {' and '.join(sorted(others))}, which its assistant cannot read")

    def get(self, keys: Keys) -> Any:
        """None if nothing is there."""
        value = self.value
        for key in keys:
            value = value[key] if key in _keys_in(value) else None
        return value

    def children(self, keys: Keys) -> list[Keys]:
        return [(*keys, key) for key in _keys_in(self.get(keys))]

    def append(self, keys: Keys, value: Any) -> None:
        self.put((*keys, len(self.children(keys))), value)

    def put(self, keys: Keys, value: Any) -> None:
        """Containers on the way are created."""
        if self.get(keys) == value:
            return
        above, key = keys[:-1], keys[-1]
        kind = list if isinstance(key, int) else dict
        if above and self.get(above) is None:
            self.created.add(above)
            self.put(above, [value] if kind is list else {key: value})
            return
        if not isinstance(self.get(above), kind):
            where = ".".join(map(str, above)) or "Its top level"
            raise ValueError(f"{where} is not {'a list' if kind is list else 'an object'}")
        expected, container = self._copy_with(above)
        container[slice(key, key + 1) if isinstance(key, int) else key] = [value] if kind is list else value
        self._accept(self._syntax.put(self.text, keys, value), expected)

    def delete(self, keys: Keys) -> None:
        above = keys[:-1]
        expected, container = self._copy_with(above)
        del container[keys[-1]]
        text = self._syntax.delete(self.text, keys)
        if not container and len(above) == 1 and above[0] not in self._syntax.parse(text):
            del expected[above[0]]  # a table of TOML's that only its members' names implied
        self._accept(text, expected)
        if above and above in self.created and self.get(above) in ({}, []):
            self.delete(above)

    def _copy_with(self, keys: Keys) -> tuple[Any, Any]:
        """A copy of the settings, and the container at `keys` within it."""
        whole = container = copy.deepcopy(self.value)
        for key in keys:
            container = container[key]
        return whole, container

    def _accept(self, text: str, expected: Any) -> None:
        try:
            parsed = self._syntax.parse(text)
        except ValueError:
            parsed = None
        if parsed != expected:
            raise ValueError("Its layout cannot be edited safely")
        self.text, self._parsed = text, (text, parsed)


def _keys_in(value: Any) -> Any:
    return range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
