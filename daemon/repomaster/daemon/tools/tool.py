"""Makes a tool of a function: its docstring is the description and its signature the schema."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from repomaster.daemon.models.protocol import ToolSpec
from repomaster.daemon.tools.task import Task
from repomaster.shared.errors import RepoMasterError

_JSON_TYPES = {str: "string", int: "integer"}


class Tool:
    """Calls of a `concurrent` tool that come in one reply run at the same time."""

    def __init__(self, function: Callable[..., Awaitable[str]], concurrent: bool = False) -> None:
        self._function, self.concurrent = function, concurrent
        parameters = list(inspect.signature(function).parameters.values())[1:]
        self._types = {parameter.name: parameter.annotation for parameter in parameters}
        self._required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        properties = {name: {"type": _JSON_TYPES[kind]} for name, kind in self._types.items()}
        schema = {"type": "object", "properties": properties, "required": self._required}
        self.spec = ToolSpec(function.__name__, " ".join((function.__doc__ or "").split()), schema)
        self.chars = len(self.spec.description) + len(json.dumps(schema))

    async def call(self, task: Task, arguments: str) -> str:
        """What the model reads next. A failure is text as well, so that it can try another way."""
        try:
            return await self._function(task, **self._parse(arguments))
        except RepoMasterError as error:
            return f"Error: {error}"

    def _parse(self, arguments: str) -> dict[str, Any]:
        try:
            given = json.loads(arguments or "{}", strict=False)
            if not isinstance(given, dict):
                raise ValueError("they must be one JSON object")
            if missing := [name for name in self._required if given.get(name) is None]:
                raise ValueError(f"{', '.join(missing)} is missing")
            return {
                name: msgspec.convert(given[name], kind, strict=False)
                for name, kind in self._types.items()
                if given.get(name) is not None
            }
        except (ValueError, RecursionError) as error:
            raise RepoMasterError(
                f"bad arguments for {self.spec.name}({', '.join(self._types)}): {error}."
            ) from None
