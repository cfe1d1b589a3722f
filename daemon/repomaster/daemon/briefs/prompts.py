"""What kind of prompt it is. Whether a question needs the past is for `recall.relevance` to say."""

import re

from repomaster.shared.recall.intent import asks_where_work_stands, has_subject, is_plainly_general
from repomaster.shared.recall.terms import gist

_QUESTION = re.compile(r"\A(?:how|what|why|which|when|who|explain|describe|tell|show)\b|\?\Z", re.I)
_OF_THIS_PLACE = re.compile(r"\b(?:this|these|here|our)\b|\w\w(?:_|/[\w-]+[/.])\w|[`@\n]|#\d|\A/", re.I)
_CHANGE = re.compile(
    r"\A(?:please )?(?:fix|add|refactor|rename|update|upgrade|remove|delete|move|change|run|review|debug)\b"
    r"|\bthe\b",
    re.I,
)
_FROM_SCRATCH = re.compile(r"(?:\w+ (?:me )?an?|give me|translate|convert|compare|summarize)\b", re.I)
_SHORT_CHARS = 300


def is_about_the_work(prompt: str) -> bool:
    """Anything but a general question or a request for something from scratch. It may match nothing stored."""
    text = gist(prompt)
    if _OF_THIS_PLACE.search(text):
        return True
    is_general = _FROM_SCRATCH.match(text) or is_plainly_general(text)
    return not is_question(text) and bool(_CHANGE.search(text) or not is_general)


def is_question(prompt: str) -> bool:
    return is_short(prompt) and bool(_QUESTION.search(prompt))


def is_short(prompt: str) -> bool:
    """In a pasted plan, "did we" or "remember" does not ask about the past."""
    return len(prompt) <= _SHORT_CHARS


def asks_only_where_work_stands(prompt: str) -> bool:
    return asks_where_work_stands(prompt) and not has_subject(prompt)
