"""A model's arguments, checked."""

import math
from collections.abc import Mapping

from repomaster.cmd.workspace.outcome import Refusal

MAX_PATH = 4_096

Arguments = Mapping[str, object]


def text(arguments: Arguments, name: str, limit: int, default: str | None = None) -> str:
    value = arguments.get(name)
    if value is None and default is not None:
        return default
    if not isinstance(value, str):
        raise Refusal(f"`{name}` is missing." if value is None else f"`{name}` must be a string.")
    if len(value) > limit:
        raise Refusal(f"`{name}` is over the limit of {limit:,} characters.")
    if "\0" in value:
        raise Refusal(f"`{name}` holds a NUL character.")
    value.encode()  # a lone surrogate would reach a file or a command as a stray byte
    return value


def flag(arguments: Arguments, name: str) -> bool:
    """An optional truth value. Models often quote theirs."""
    value = str(arguments.get(name) or False).lower()
    if value not in ("true", "false", "1", "0"):
        raise Refusal(f"`{name}` must be true or false.")
    return value in ("true", "1")


def number(arguments: Arguments, name: str) -> int | None:
    """An optional whole number. Models often quote theirs."""
    value = arguments.get(name)
    if value is None or value == "":
        return None
    try:
        return math.ceil(float(str(value)))
    except (ValueError, OverflowError):
        raise Refusal(f"`{name}` must be a number.") from None
