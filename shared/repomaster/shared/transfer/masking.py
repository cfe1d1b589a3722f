"""Replaces keys and tokens in a text by a mark. Nothing is verified over the network."""

import functools
import re
from collections.abc import Iterator

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector

MARK = "[masked]"

# What detect-secrets lacks, above all the keys of model providers. A group is the secret, if there is one.
_MORE_PATTERNS = (
    r"\b(?:sk|xai|pplx|tvly|glpat|xapp|pypi)-[\w-]{20,}",
    r"\b(?:hf|gsk|r8|github_pat|whsec|[sr]k_test|do[opr]_v1)_\w{20,}",
    r"\b(?:AIza|GOCSPX-|ya29\.)[\w-]{20,}",
    r"://[^\s/@:]*:([^\s/@$<{][^\s/@]*)@",
    r"\b\d{8,10}:AA[\w-]{33}",
    r"(?i)\b(?:bearer|authorization: (?:basic|token)) +([\w.~+/-]{20,}=*)",
    r"""(?i)(?:key|token|secret|passw(?:or)?d)\\?["']? *[:=] *\\?["']?((?=[\w+/-]*\d)[\w+/-]{20,}=*)(?![\w(])""",
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]* PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)++-----END[A-Z0-9 ]*-----|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,})++)",
    re.DOTALL,
)
# The patterns are slow, so they run only near a long word that looks random, or a URL with a password.
_CANDIDATE = re.compile(r"[\w+/.-]{20,}+|://[^\s/@:]*+:[^\s/@]++@", re.ASCII)
_RANDOM_LOOKING = re.compile(r"[0-9@]|[A-Z][^A-Z]{0,3}[A-Z]|([a-z])\1{3}")
_REST_OF_TOKEN = re.compile(r"[\w-]*", re.ASCII)
_CONTEXT_CHARS = 60
_MAX_CANDIDATE_CHARS = 4000


def mask(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(MARK, text)
    pieces, done = [], 0
    for start, end in sorted(_secrets(text)):
        if start >= done:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    for candidate in _CANDIDATE.finditer(text):
        if not _RANDOM_LOOKING.search(candidate[0]):
            continue
        first = max(0, candidate.start() - _CONTEXT_CHARS)
        last = min(candidate.end(), candidate.start() + _MAX_CANDIDATE_CHARS) + _CONTEXT_CHARS
        for pattern in _patterns():
            for match in pattern.finditer(text, first, last):
                start, end = _secret_in(match)
                if start < candidate.end() and end > candidate.start() and text[start:end] != MARK:
                    rest = _REST_OF_TOKEN.match(text, end)  # some keys have grown longer than their pattern
                    yield start, rest.end() if rest else end


def _secret_in(match: re.Match[str]) -> tuple[int, int]:
    # A group at the very start is a token's prefix, not the token.
    group = match.lastindex if match.lastindex and match.start(match.lastindex) > match.start() else 0
    secret = match[group].strip(" \t\r\n\"'").lstrip("=:")
    start = match.start(group) + match[group].index(secret)
    return start, start + len(secret)


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    detectors = [detector() for detector in get_mapping_from_secret_type_to_class().values()]
    theirs = [
        pattern
        for detector in detectors
        if isinstance(detector, RegexBasedDetector) and detector.secret_type != "Private Key"
        for pattern in detector.denylist
    ]
    # In ASCII mode a key also ends where Chinese or Japanese text goes on without a space.
    patterns = [*theirs, *map(re.compile, _MORE_PATTERNS)]
    return [re.compile(each.pattern, each.flags & ~re.UNICODE | re.ASCII) for each in patterns]
