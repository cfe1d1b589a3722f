"""Answers that must be JSON of a given shape."""

import json
import re
from typing import Any, NoReturn

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip

_FENCED = re.compile(r"```[\w-]*\n(.*)\n```", re.DOTALL)


class WrongShape(RepoMasterError):
    """The answer is no JSON, or the schema does not accept it."""


def instruction(schema: dict[str, Any]) -> str:
    return f"Answer with nothing but JSON that this JSON Schema accepts:\n{json.dumps(schema)}"


def checked(answer: str, schema: dict[str, Any]) -> str:
    """The JSON alone, without a fence around it. Blocks."""
    from jsonschema import exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(answer.strip())) else answer.strip()
    try:
        value = json.loads(text, parse_constant=_refuse)
        # An empty registry, or a `$ref` would be fetched from wherever it points.
        validator = validators.validator_for(schema)(schema, registry=Registry())
        error = exceptions.best_match(validator.iter_errors(value))
    except Unresolvable as missing:
        raise RepoMasterError(f"The schema refers to {missing.ref}, which is not in it.") from None
    except (ValueError, RecursionError) as fault:
        raise WrongShape(f"it is not JSON ({fault})") from None
    if error:
        raise WrongShape(f"at {error.json_path}, {clip(error.message, 300)}")
    return text


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
