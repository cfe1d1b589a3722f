"""What went wrong in one request, sorted by what can be done about it."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto

MAX_REPLY_SIZE = 32 * 2**20  # bytes of one document or event, and characters of all that a stream leaves


class Kind(Enum):
    BUSY = auto()  # rate limit, overload or server error: worth waiting for
    DROPPED = auto()  # the connection ended before the answer did
    UNREACHABLE = auto()
    STALLED = auto()
    KEY = auto()
    QUOTA = auto()
    SPENDING_CAP = auto()  # often sent as a rate limit, but it lasts until the month ends
    UNKNOWN_MODEL = auto()
    WRONG_ADDRESS = auto()  # something answers there, but not a model
    OVERFLOW = auto()
    FILTERED = auto()
    REJECTED = auto()  # perhaps over a parameter that we can do without
    GARBLED = auto()
    OVERSIZE = auto()
    CALL_IN_TEXT = auto()
    BLIND = auto()  # the question has an image, and the model takes none
    BAD_IMAGE = auto()  # too large, or unreadable


class Fault(Exception):
    """Stays inside this package: `detail` is the server's own text, and may repeat a key."""

    def __init__(self, kind: Kind, detail: str = "", *, status: int = 0, raw: str = "", wait: float = 0):
        super().__init__(kind.name)
        self.kind = kind
        self.detail = detail
        self.status = status
        self.raw = raw  # the whole error, for the fields beside its message
        self.wait = wait  # seconds, as the server asks


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = any_of(
    r"context_length_exceeded|exceed_context_size|request_too_large",
    r"maximum (context|prompt) length|maximum model length|model token limit|reduce the length of",
    r"(exceed|greater than|larger than|longer than|overflow).{0,60}context[ _](length|size|window|limit)",
    r"context[ _](length|size|window|limit).{0,40}(exceed|overflow|of only|is only)",
    r"(prompt|input) (is )?too (long|large)|input token count.{0,30}exceeds",
    r"request too large for",  # over a per-minute allowance all by itself, so waiting cannot help
)
_QUOTA = any_of(
    r"insufficient[_ ](quota|balance|credits)|credit balance|billing_error",
    r"credits? (is|are|has been|have been) (depleted|exhausted)|out of credit",
)
_SPENDING_CAP = any_of(
    r"spend(ing)?[_ ](limit|cap)|api usage limits|billing[_ ]hard[_ ]limit",
    r"budget(_| has been )exceeded|key limit exceeded",  # LiteLLM, OpenRouter
)
_WRONG_PATH = any_of(
    r"(unexpected|unknown|invalid|unrecognized|no such) (request )?(endpoint|route|path|url)|cannot post /",
    r'(endpoint|route|path|page|url)\b.{0,60}not found|"(404:? )?not[ _]found\.?"',
)
_KEY = any_of(r"(invalid|incorrect|valid)[_ ](x-)?api[_ -]key|api[_ ]key[_ ](not valid|invalid|expired)")
_MODEL = any_of(
    r"model_not_found|DeploymentNotFound|(unknown|invalid|no such) model|not a valid model",
    r"\bmodels?\b.{0,120}(not found|not exist)|supported (api )?model names",
    r'"model: ',  # all that Anthropic says
)
_FILTERED = any_of(r"content_filter|content_policy|content management policy|content exists risk")
_BUSY = any_of(r"overloaded|rate[_ ]limit|server_error|api_error|unavailable|timeout_error")

_WAIT = any_of(r'"retryDelay": "(\d+(?:\.\d+)?)s"', r"(?:retry|try again) (?:in|after) (\d+(?:\.\d+)?) ?s")

_WINDOW = any_of(
    r'"n_ctx": (\d+)',
    r"(?:context|prompt|model) (?:length|size|window|limit)(?: is| of)?(?: only)?:? \(?(\d+)",
    r"\d+(?: tokens)? > (\d+)",
    r"tokens allowed \(?(\d+)|limit(?: of)? (\d+)",
)
_PROMPT_TOKENS = any_of(
    r'"n_prompt_tokens": (\d+)',
    r"(\d+) (?:in the messages|in your prompt|of text input|input tokens|tokens >)",
    r"(?:resulted in (?:over )?|request \(|token count \(|requested (?=\d+\.))(\d+)",
)


def from_error(error: object, status: int = 0, headers: Mapping[str, str] | None = None) -> Fault:
    """Sort an error body. Its status is 0 when it came inside a 200 stream."""
    raw = (error if isinstance(error, str) else json.dumps(error, ensure_ascii=False))[:8000]
    detail, code = _message(error)
    status = status or code
    wait = _retry_after(headers or {}) or _number(_WAIT, raw)
    return Fault(_kind(status, raw), detail, status=status, raw=raw, wait=wait)


def _kind(status: int, raw: str) -> Kind:
    if status == 401:
        return Kind.KEY
    if status == 413 or _OVERFLOW.search(raw):
        return Kind.OVERFLOW
    if _SPENDING_CAP.search(raw):
        return Kind.SPENDING_CAP
    if status == 402 or _QUOTA.search(raw):
        return Kind.QUOTA
    if status in (408, 409, 429) or status >= 500:
        return Kind.BUSY
    if _MODEL.search(raw):
        return Kind.UNKNOWN_MODEL
    if status == 403 or _KEY.search(raw):
        return Kind.KEY
    if status in (404, 405) or (not status and _WRONG_PATH.search(raw)):
        return Kind.WRONG_ADDRESS
    if _FILTERED.search(raw):
        return Kind.FILTERED
    return Kind.BUSY if not status and _BUSY.search(raw) else Kind.REJECTED


def blames_an_image(fault: Fault) -> bool:
    """For a request that holds one. Shortening the text, as after an overflow, would not help a 413."""
    may_be = fault.kind is Kind.REJECTED or (fault.kind is Kind.BUSY and fault.status == 500)
    return fault.status == 413 or (may_be and "image" in fault.raw.lower())


def _message(error: object) -> tuple[str, int]:
    """The sentence in an error, however it is wrapped, and the status that it claims."""
    match error:
        case [first, *_]:  # Gemini
            return _message(first)
        case {"error": dict() as inner}:
            return _message(inner)
        case {"message": str(text), "code": int(code)} if 400 <= code < 600:
            return text, code
        case {"message": str(text)} | {"error": str(text)} | {"detail": str(text)} | {"msg": str(text)}:
            return text, 0
        case str(text):
            return page_title(text), 0
    return json.dumps(error, ensure_ascii=False) if error else "", 0


def page_title(body: str) -> str:
    """What to quote of a body that may be a web page."""
    if not body.lstrip().startswith("<"):
        return body
    title = re.search(r"<title>([^<]*)</title>", body, re.IGNORECASE)
    return f'a web page, "{title[1].strip()}"' if title else "a web page"


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return float(milliseconds) / 1000
        return float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0


def overflow_sizes(fault: Fault) -> tuple[int, int]:
    """The window and the prompt in tokens, as an overflow names them; 0 for one that it does not."""
    raw = re.sub(r"(?<=\d),(?=\d{3})", "", fault.raw)
    return int(_number(_WINDOW, raw)), int(_number(_PROMPT_TOKENS, raw))


def _number(pattern: re.Pattern[str], text: str) -> float:
    found = pattern.search(text)
    return float(found[found.lastindex or 0][:15]) if found else 0
