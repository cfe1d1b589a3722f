"""`--schema` and `--extract`: answers that a program reads."""

import json
import os
from typing import Any

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import clip

MAX_SCHEMA_BYTES = 2**20


def first_code_block(answer: str) -> str | None:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).parse(answer)
    return next((token.content.removesuffix("\n") for token in tokens if token.type == "fence"), None)


def read_schema(source: str) -> dict[str, Any]:
    """The JSON Schema in a file, or in `source` itself, checked before it can cost a request."""
    from repomaster.shared.schema import problem_in

    inline = source.lstrip().startswith("{") and not os.path.exists(source)
    name = "The schema" if inline else f"The schema {source}"
    try:
        schema = json.loads(source if inline else _content(source), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise UsageError(f'{name} must be a JSON object, such as {{"type": "object"}}.')
    try:
        problem = problem_in(schema)
    except RecursionError:
        problem = "it is nested too deeply"
    if problem:
        raise UsageError(f"{name} is not a valid JSON Schema: {clip(problem, 300)}.")
    return schema


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the schema {path}: {error.strerror}.") from None
    if len(data) > MAX_SCHEMA_BYTES:
        raise UsageError(f"The schema {path} is larger than {MAX_SCHEMA_BYTES >> 20} MiB.")
    return data


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")
