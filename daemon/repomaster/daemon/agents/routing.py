"""Reads from a question's words what it needs, for a model that cannot choose tools itself."""

import re
from typing import Literal

from repomaster.daemon.tools.task import urls_in

Route = Literal["direct", "repository", "web"]

_START = r"(?:^|[.?!,;]\s+)(?:please\s+|(?:can|could|would) you\s+(?:please\s+)?)?"
_WEB = re.compile(
    _START + r"(?:(?:search|check|browse|use)\s+(?:on\s+)?(?:the\s+)?(?:web|internet|online)"
    r"|web\s*search|google(?=\s+(?:for|it|this|that|what|how|who|when|why|whether)\b))\b[:,]?(?:\s+(?:for|about)\b)?"
    r"|"
    + _START
    + r"(?:look|find|research|search|check)\b(?=.*\b(?:online|on the (?:web|internet))\b)(?:\s+(?:up|out|for)\b)?",
    re.IGNORECASE,
)
_ONLINE = re.compile(r"\b(?:online|on the (?:web|internet))\b", re.IGNORECASE)
_READ_URL = re.compile(
    r"\b(?:read|summari[sz]e|fetch|open|look at|according to|what does|what is on|what's on)\b[^\n]{0,30}?https?://",
    re.IGNORECASE,
)
_PROJECT = re.compile(
    r"\b(?:this|the current|our)\s+(?:repo|repository|code\s?base|project)\b", re.IGNORECASE
)
_ACTION = re.compile(
    _START
    + r"(?:run|execute|install|commit|apply|save|clone|edit|modify|rename|delete|remove|fix|refactor|update|add)\b",
    re.IGNORECASE,
)
_OVERVIEW_WORDS = set(
    re.findall(
        r"\w+",
        "what what's is does do for about this the our current repo repository project codebase code base explain "
        "describe summarize summarise give tell me an a overview summary of how it work works please briefly",
    )
)
_EXECUTION = re.compile(r"(?:^|\b(?:and|then|please)\s+)(?:run|execute|install|save)\s", re.IGNORECASE)


def route(mode: str, request: str, has_repository: bool, attached: bool) -> Route:
    if mode == "deepsearch":
        return "web"
    if mode == "repository_agent":
        return "repository"
    # Attached text is not the user speaking, whatever it says.
    free = mode == "unified" and not attached
    if free and (_WEB.search(request) or _READ_URL.search(request)):
        return "web"
    # "Explain this repo" is about the files; "This project is called Heron" only tells a fact.
    return "repository" if has_repository or (free and _PROJECT.search(request, 1)) else "direct"


def asks_for_overview(request: str) -> bool:
    """Whether nothing is left to search for, as in "What does this project do?"."""
    return set(re.findall(r"\w+", request.lower())) <= _OVERVIEW_WORDS


def asks_for_action(request: str, in_repository: bool) -> bool:
    return bool((_ACTION if in_repository else _EXECUTION).search(request))


def search_query(request: str) -> str:
    """The question without the words that ask for a search."""
    query = _ONLINE.sub("", _WEB.sub(" ", request))
    for url in urls_in(query):
        query = query.replace(url, "")
    return " ".join(query.split()).strip(" .:,") or request
