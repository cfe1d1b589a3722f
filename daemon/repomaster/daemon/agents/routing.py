"""Decides what a question needs, for a model that cannot choose tools itself.

Only an explicit request goes to the web, as the question leaves the machine. For the repository, the wording
sets how strongly the code must match the question, and the index says how strongly it does.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Literal

from repomaster.daemon.tools.task import urls_in

Route = Literal["direct", "repository", "web"]


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_START = r"(?:^|[.?!,;]\s+)(?:please\s+|(?:can|could|would) you\s+(?:please\s+)?)?"
_WEB = _pattern(
    _START + r"(?:(?:search|check|browse|use|consult)\s+(?:on\s+)?(?:the\s+)?(?:web|internet|online)"
    r"|(?:(?:do|run)\s+an?\s+(?:quick\s+)?)?(?:web|internet|online)\s*search"
    r"|google(?=\s+(?:for|it|this|that|the|what|how|who|when|why|whether)\b))\b[:,]?(?:\s+(?:for|about)\b)?"
    rf"|{_START}(?:look|find|research|search|check|see)\b(?=.*\b(?:online|on the (?:web|internet))\b)"
    r"(?:\s+(?:up|out|for)\b)?"
)
_ONLINE = _pattern(r"\b(?:online|on the (?:web|internet))\b")
_READ_URL = _pattern(
    r"\b(?:read|summari[sz]e|fetch|open|look at|according to|what does|what is on|what's on)\b[^\n]{0,30}?https?://"
)

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n")
_STARTS_WITH_SUBJECT = _pattern(
    r"(?:[^,:]{1,30}[,:])?\W*(?:this|that|these|the|our|my|i|we|it|there|in|for|on|by|from|just|so)\b"
)
_ASKS = _pattern(
    r"\?|\b(?:what|where|which|who|why|how|whether|explain|describe|summari[sz]e|(?:tell|show|give) me"
    r"|wonder\w*|need|want|would like|looking for|find|list)\b"
)
_TELLS = _pattern(
    r"\W*(?:please\s+)?(?:remember|(?:make a |take )?note|(?:keep|bear) in mind|(?:don.t|do not) forget|fyi|btw)\b"
)
_RECALLS = _pattern(
    r"\b(?:(?:i|we|you) (?:say|said|tell|told|mention\w*|discuss\w*)|you (?:remember|recall)|remind me)\b"
)

_REPOSITORY = r"(?:repo|repository|monorepo|code\s?base|source tree)"
_PROJECT = rf"(?:{_REPOSITORY}|project|checkout)"
_PART = r"(?:file|module|function|method|class|test)(?:e?s)?"
_NAMES_THE_PROJECT = _pattern(rf"\b(?:(?:this|the current)\s+(?:\w+\s+)?{_PROJECT}|our {_REPOSITORY})\b")
_ABOUT_THE_CODE = _pattern(
    rf"\b(?:the {_REPOSITORY}|(?:in|does|do|what) (?:the|this|our) (?:code|source|library|package)|the readme)\b"
)
_MAYBE_ABOUT_THE_CODE = _pattern(
    rf"\b(?:(?:the|this) (?:project|source|app|library|package|tool)|the(?: \w+){{0,2}} (?:code|{_PART})"
    rf"|(?:which|what) {_PART}|here|where|(?:how|why) (?:is|are|the|do(?:es)? (?:the|we|our)))\b"
    r"|\w_\w|(?-i:[a-z][A-Z])|\w\(\)|`\w|\w\.[a-z]{1,4}\b"
)
_ABOUT_US = _pattern(rf"\b(?:our|we|my (?:{_PROJECT}|code|app))\b")  # as often about something said earlier
# One word alone reaches 0.67 at most.
_LEAST_MATCH = ((_ABOUT_THE_CODE, 0.25), (_MAYBE_ABOUT_THE_CODE, 0.45), (_ABOUT_US, 0.7))

_PROJECT_WORDS = _pattern(
    rf"\b(?:(?:this|the current|the|our|my)\s+(?:{_PROJECT}|code|source|app|library|package)|here)\b"
)
# They make a sentence a question, and the code that answers it need not have them.
_ASKING_WORDS = _pattern(
    rf"\b(?:(?:which|what|show me the|find the) {_PART}|(?:tell|show|give|walk|point) me(?: through)?"
    r"|explain|describe|please|happens?|works?|gets?|any\w*|looking for|kind of)\b"
)
_OVERVIEW_WORDS = frozenset(
    re.findall(
        r"\w+",
        "what what's is does do for about this the of explain describe summarize summarise give tell me an a "
        "overview summary how it work works please briefly can could you walk through purpose",
    )
)

_ACTION = _pattern(
    _START + r"(?:run|execute|install|commit|apply|save|clone"
    r"|edit|modify|rename|delete|remove|fix|refactor|update|add)\b"
)
_EXECUTION = _pattern(r"(?:^|\b(?:and|then|please)\s+)(?:run|execute|install|save)\s")


async def route(
    mode: str,
    request: str,
    has_repository: bool,
    attached: bool,
    match_strength: Callable[[str], Awaitable[float]],
) -> Route:
    """`match_strength` consults the index, which a question with no sign of the project never waits for."""
    if mode == "deepsearch":
        return "web"
    # Attached text is not the user speaking, whatever it says.
    chooses = mode == "unified" and not attached
    if chooses and (_WEB.search(request) or _READ_URL.search(request)):
        return "web"
    if mode == "repository_agent" or has_repository:
        return "repository"
    if not chooses or _RECALLS.search(request) or not (asked := _asking_sentences(request)):
        return "direct"
    if _NAMES_THE_PROJECT.search(asked) or (_PROJECT_WORDS.search(asked) and asks_for_overview(asked)):
        return "repository"
    least = next((least for sign, least in _LEAST_MATCH if sign.search(request)), None)
    subject = code_query(_ASKING_WORDS.sub("", asked))
    return "repository" if least and await match_strength(subject) >= least else "direct"


def asks_for_overview(request: str) -> bool:
    """Whether nothing is left to search for, as in "What does this project do?"."""
    return set(re.findall(r"\w+", _PROJECT_WORDS.sub(" ", request).lower())) <= _OVERVIEW_WORDS


def asks_for_action(request: str, in_repository: bool) -> bool:
    return bool((_ACTION if in_repository else _EXECUTION).search(request))


def code_query(request: str) -> str:
    """The question without the words that only point at the project."""
    return _PROJECT_WORDS.sub("", request).strip() or request


def search_query(request: str) -> str:
    """The question without the words that ask for a search."""
    query = _ONLINE.sub("", _WEB.sub(" ", request))
    for url in urls_in(query):
        query = query.replace(url, "")
    return " ".join(query.split()).strip(" .:,") or request


def _asking_sentences(request: str) -> str:
    """Questions and orders. A sentence that only tells a fact needs nothing looked up."""
    return " ".join(
        sentence
        for sentence in _SENTENCE_END.split(request)
        if not _TELLS.match(sentence) and (_ASKS.search(sentence) or not _STARTS_WITH_SUBJECT.match(sentence))
    ).strip()
