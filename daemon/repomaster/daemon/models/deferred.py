"""Packages whose `__init__` runs only when someone needs a name that it alone can give.

Most of an SDK's import time and memory goes to thousands of generated types, which its packages re-export
and we never touch. Nothing is lost by deferring them: any name that is asked for still appears.
"""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from types import ModuleType


def defer(name: str, homes: Mapping[str, str] | None = None) -> None:
    """Defer a package that is not imported yet. `homes` says which of its modules defines a name."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None:
        return
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    _resolve_on_demand(package, homes or {})
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)


def defer_tree(name: str) -> None:
    """Defer a package and all the packages under it."""
    defer(name)
    for entry in list(os.scandir(importlib.import_module(name).__path__[0])):
        if entry.is_dir() and os.path.isfile(f"{entry.path}/__init__.py"):
            defer_tree(f"{name}.{entry.name}")


def _resolve_on_demand(package: ModuleType, homes: Mapping[str, str]) -> None:
    def has_module(name: str) -> bool:
        path = f"{package.__path__[0]}/{name}"
        return name.islower() and (os.path.isfile(f"{path}.py") or os.path.isdir(path))

    def resolve(name: str) -> object:
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        if has_module(name):
            return importlib.import_module(f"{package.__name__}.{name}")
        # The SDKs' generator puts the type FooBar in the module foo_bar.
        module = homes.get(name) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
        if has_module(module) and hasattr(home := resolve(module), name):
            return getattr(home, name)
        del vars(package)["__getattr__"]
        assert package.__spec__ and package.__spec__.loader
        package.__spec__.loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = resolve
