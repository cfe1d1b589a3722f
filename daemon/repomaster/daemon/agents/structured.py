"""Answers that must be JSON of a given shape."""

import json
from typing import Any

from repomaster.daemon.models import answer_check
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip


class WrongShape(RepoMasterError):
    """The answer is no JSON, or the schema does not accept it."""


def instruction(schema: dict[str, Any]) -> str:
    return f"Answer with nothing but JSON that this JSON Schema accepts:\n{json.dumps(schema)}"


async def json_in(answer: str, schema: dict[str, Any]) -> str:
    """The JSON alone, without the words or the fence around it."""
    verdict = await answer_check.check(answer, schema)
    if verdict.problem:
        raise RepoMasterError(f"The schema cannot be used: {clip(verdict.problem, 300)}.")
    if verdict.mismatch:
        raise WrongShape(clip(verdict.mismatch, 300))
    return verdict.text
