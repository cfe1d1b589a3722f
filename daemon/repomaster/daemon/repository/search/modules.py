"""Finding the files that an import, a dotted name or a path from another machine stands for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from repomaster.daemon.repository.parsing.languages import language_of

_PACKAGE_FILES = ("__init__", "index", "mod", "lib")
_SEPARATOR = re.compile(r"::|[./]")

Key = tuple[str, ...]


def module_key(path: str) -> Key:
    """`a/b/c.py` and `a/b/c/__init__.py` are both ("a", "b", "c"). In Go, the folder is the module."""
    parts = tuple(posixpath.splitext(path)[0].split("/"))
    return parts[:-1] if parts[-1] in _PACKAGE_FILES or path.endswith(".go") else parts


class Modules:
    def __init__(self, paths: Sequence[str]) -> None:
        self._exact: dict[tuple[str, Key], list[int]] = defaultdict(list)
        self._by_tail: dict[tuple[str, Key], list[int]] = defaultdict(list)
        for number, path in enumerate(paths):
            if language := language_of(path):
                key = module_key(path)
                self._exact[language.family, key].append(number)
                for first in range(len(key)):
                    self._by_tail[language.family, key[first:]].append(number)

    def resolve(self, family: str, importer: str, module: str) -> Sequence[int]:
        """The numbers of the files that `importer` may mean; none for a module from elsewhere."""
        folder = posixpath.dirname(importer)
        match family:
            case "python" if module.startswith("."):
                name = module.lstrip(".")
                steps = "../" * (len(module) - len(name) - 1)
                return self._at(family, folder, steps + name.replace(".", "/"))
            case "python":
                # A lone `json` or `typing` is the standard library's, not some `utils/json.py`.
                if "." not in module:
                    return self._first(family, [(folder, module), ("", module), ("src", module)])
                return self._by_tail.get((family, tuple(module.split("."))), ())
            case "javascript" if module.startswith("."):
                return self._first(family, [(folder, module), (folder, "/".join(module_key(module)))])
            case "javascript":  # `@/lib/thing` is the usual alias of the source folder
                return self._by_tail.get((family, tuple(module.split("/")[1:])), ())
            case "c":
                stem = posixpath.splitext(module)[0]
                return self._at(family, folder, stem) or self._by_tail.get(
                    (family, tuple(stem.split("/"))), ()
                )
            case "go":  # the path starts with the module's name, which is not a folder
                parts = tuple(module.split("/"))
                tails = (self._exact.get((family, parts[first:])) for first in range(len(parts)))
                return next(filter(None, tails), ())
        # Rust and Java name an item within the module.
        parts = tuple(part for part in _SEPARATOR.split(module) if part not in ("crate", "self", "super"))
        heads = (self._by_tail.get((family, parts[:last])) for last in range(len(parts), 0, -1))
        return next(filter(None, heads), ())

    def _at(self, family: str, folder: str, relative: str) -> Sequence[int]:
        path = posixpath.normpath(posixpath.join(folder, relative))
        return self._exact.get((family, () if path == "." else tuple(path.split("/"))), ())

    def _first(self, family: str, places: Sequence[tuple[str, str]]) -> Sequence[int]:
        return next(filter(None, (self._at(family, *place) for place in places)), ())
