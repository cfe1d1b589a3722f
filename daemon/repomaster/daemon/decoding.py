"""Turns a frame from the socket into a checked message."""

import functools
import importlib
import json
import pkgutil
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import msgspec

from repomaster.shared import protocol
from repomaster.shared.errors import UsageError
from repomaster.shared.protocol.wire import AnyMessage

_MODULES = [
    importlib.import_module(f"{protocol.__name__}.{module.name}")
    for module in pkgutil.iter_modules(protocol.__path__)
    if module.name != "events"
]
_TYPES: dict[str, Any] = {
    name: value
    for module in _MODULES
    for name, value in vars(module).items()
    if hasattr(value, "_fields") and value.__module__ == module.__name__
}
_hints = functools.cache(get_type_hints)


class Envelope(NamedTuple):
    """The same in every version, so that any client and any daemon can tell that they differ."""

    version: str
    id: str
    type: str
    body: dict[str, Any]


def open_envelope(frame: bytes) -> Envelope:
    try:
        envelope: Envelope = _convert(json.loads(frame), Envelope)
    except (ValueError, TypeError, RecursionError):
        raise UsageError("The request is not a repomaster message.") from None
    return envelope


def read_body(envelope: Envelope) -> AnyMessage:
    try:
        message: AnyMessage = _convert(envelope.body, _TYPES[envelope.type])
    except (KeyError, ValueError, TypeError) as error:
        raise UsageError(f"The request is malformed: {str(error)[:200]}") from None
    return message


def _convert(value: Any, kind: Any) -> Any:
    if get_origin(kind) is tuple and hasattr(item := get_args(kind)[0], "_fields"):
        return tuple(_convert(each, item) for each in msgspec.convert(value, list))
    if not hasattr(kind, "_fields"):
        return msgspec.convert(value, kind)
    # msgspec would read a NamedTuple from an array; on the wire its fields have names.
    if not isinstance(value, dict):
        raise TypeError(f"{kind.__name__} must be an object")
    return kind(**{name: _convert(value[name], hint) for name, hint in _hints(kind).items() if name in value})
