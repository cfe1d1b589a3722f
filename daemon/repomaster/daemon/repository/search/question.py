"""A question or a bug report, parsed into its terms, the code it names and the locations it cites."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from repomaster.daemon.repository.parsing.terms import WORD, terms

HEADLINE = 3.0  # a report's first line says what it is about; the rest is mostly circumstance
_MAX_CHARS = 40_000
_PYTHON_TRACEBACK = "Traceback (most recent call last)"

_AS_CODE = re.compile(r"(?:[.`]|::|->)(\w+)|\b(\w+)(?=[(`]|\.\w|::)|(?<=[a-z,] )([A-Z]\w+)")
_MEMBER = re.compile(r"\b(\w+)(?=(?:\.|::|#)(\w+))")
_LOCATION = re.compile(r"""(?<![\w-])([\w-]++(?:(?:[./\\]++|::)[\w-]++)++)(?:(?::|", line |#L)(\d{1,9}))?""")


class Location(NamedTuple):
    """`a/b.py:7` or `a.b`, cut at its separators. It may be a path on another machine, or no path at all."""

    parts: tuple[str, ...]
    line: int  # 0 if none is given
    is_path: bool  # rather than a dotted name


class CodeQuestion(NamedTuple):
    headline: str
    terms: dict[int, float]  # each with its emphasis
    phrases: frozenset[tuple[int, int]]  # neighbouring terms
    names: dict[str, float]  # words written as code, and pairs such as "Parser.parse"
    locations: tuple[Location, ...]  # of a stack trace's frames, the innermost first


def parse_question(text: str) -> CodeQuestion:
    text = text.strip()
    if len(text) > _MAX_CHARS:  # a long log has its news at the ends
        text = f"{text[: _MAX_CHARS // 2]}\n{text[-_MAX_CHARS // 2 :]}"
    headline = text.rpartition("\n")[2] if text.startswith(_PYTHON_TRACEBACK) else text.partition("\n")[0]
    headline_terms, headline_words = set(terms(headline)), set(WORD.findall(headline))

    emphasis = {
        term: 3 * times / (times + 2) * (HEADLINE if term in headline_terms else 1)
        for term, times in Counter(terms(text)).items()
    }
    words = set(WORD.findall(text))
    names = {word for word in words if "_" in word or word[1:] != word[1:].lower() or len(words) == 1}
    names.update("".join(groups) for groups in _AS_CODE.findall(text))
    names.update(map(".".join, _MEMBER.findall(text)))
    locations = [
        Location(tuple(re.split(r"[./\\:]+", path)), int(line or 0), "/" in path or "\\" in path)
        for path, line in _LOCATION.findall(text)
    ]
    if _PYTHON_TRACEBACK in text:  # other languages print the innermost frame first
        locations.reverse()
    return CodeQuestion(
        headline,
        emphasis,
        frozenset(pairwise(terms(text))),
        {name: HEADLINE if name.rpartition(".")[2] in headline_words else 1 for name in sorted(names)},
        tuple(dict.fromkeys(locations)),
    )
