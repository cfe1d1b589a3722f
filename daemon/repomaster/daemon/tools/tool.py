"""A tool is a JSON schema, a handler and its effects. What needs approval follows from the effects."""

import enum
import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from repomaster.daemon.models.protocol import ToolSpec
from repomaster.shared.errors import RepoMasterError

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class Effect(enum.Flag):
    NONE = 0
    READS = enum.auto()  # takes in the user's files or history
    WRITES = enum.auto()
    RUNS = enum.auto()
    NETWORK = enum.auto()  # its `url` argument, if it has one, is where it goes
    EXTERNAL = enum.auto()  # another program carries it out, and may do anything
    NOTES = enum.auto()  # changes what goes with every later question


# A second run of such a call could do harm, so its start is journalled first.
LASTING = Effect.WRITES | Effect.RUNS | Effect.EXTERNAL | Effect.NOTES


class Result(NamedTuple):
    """A handler that has only text to give may return that alone."""

    text: str
    ok: bool = True
    record: str = ""  # one line on what was done, never clipped; empty when it only read
    quotes: tuple[str, ...] | None = None  # the ids of the stored messages that the text has words of


# Called with the Task and the arguments. A RepoMasterError becomes text that the model reads.
Handler = Callable[[Any, dict[str, Any]], Awaitable[str | Result]]


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    handler: Handler
    effects: Effect
    allowed: bool = False  # the user's configuration lets an EXTERNAL tool run without asking
    types: dict[str, type] | None = None  # of its parameters; None leaves the checking to the handler

    @cached_property
    def chars(self) -> int:
        return len(self.spec.description) + len(json.dumps(self.spec.parameters))

    def parse(self, arguments: str) -> dict[str, Any]:
        """What the model wrote, checked. Models quote numbers, and give null for what they leave out."""
        try:
            given = json.loads(arguments or "{}", strict=False)
            if not isinstance(given, dict):
                raise ValueError("they must be one JSON object")
            if self.types is None:
                return given
            if missing := [name for name in self.spec.parameters["required"] if given.get(name) is None]:
                raise ValueError(f"{', '.join(missing)} is missing")
            return {
                name: msgspec.convert(given[name], kind, strict=False)
                for name, kind in self.types.items()
                if given.get(name) is not None
            }
        except (ValueError, RecursionError) as error:
            signature = f"{self.spec.name}({', '.join(self.spec.parameters.get('properties', ()))})"
            raise RepoMasterError(f"bad arguments for {signature}: {error}.") from None


def tool(effects: Effect) -> Callable[[Callable[..., Awaitable[str | Result]]], Tool]:
    """Makes a tool of a function of the Task: its docstring is the description, its signature the schema."""

    def declare(function: Callable[..., Awaitable[str | Result]]) -> Tool:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        types = {parameter.name: parameter.annotation for parameter in parameters}
        schema = {
            "type": "object",
            "properties": {name: {"type": _JSON_TYPES[kind]} for name, kind in types.items()},
            "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
        }
        spec = ToolSpec(function.__name__, " ".join((function.__doc__ or "").split()), schema)
        return Tool(spec, lambda task, arguments: function(task, **arguments), effects, types=types)

    return declare
