"""One line of a `.gitignore` as a regular expression that cannot backtrack exponentially.

The usual translation of `*` to `[^/]*` takes years on `*a*a*a*a*a*a*a*a*a*a*a*a*b`. Here, as in `fnmatch`, each
wildcard but the last takes its earliest match in an atomic group, and never gives it back.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_CHARS = 4096  # no path is longer
_WITHOUT_TRAILING_SPACES = re.compile(r"(?:\\.|[^ ]| ++(?!$))*+")
_BRACKET = r"\[[!^]?+\]?+(?:\[:\w++:\]|\\.|[^\]\\])*+\]"
_TOKEN = re.compile(rf"\*++|\\.|{_BRACKET}|.")
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?")
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class Pattern(NamedTuple):
    glob: str
    ignores: bool  # False after `!`
    only_folders: bool
    anchored: bool  # it is matched against the whole path, and not against the name alone

    @property
    def is_literal(self) -> bool:
        return not any(char in self.glob for char in "*?[\\")


def parse(line: str) -> Pattern | None:
    """None for a comment or an empty line."""
    if line.startswith("#") or len(line) > _MAX_CHARS or not (kept := _WITHOUT_TRAILING_SPACES.match(line)):
        return None
    glob = kept[0].removeprefix("!")
    only_folders, glob = glob.endswith("/"), glob.removesuffix("/")
    return Pattern(glob.removeprefix("/"), line[0] != "!", only_folders, "/" in glob) if glob else None


def translate(pattern: Pattern) -> re.Pattern[str] | None:
    """For `fullmatch`. None for a malformed pattern, which git skips too."""
    segments: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern.glob):
        if token in ("[", "\\"):
            return None
        if token in ("/", "\\/"):
            segments.append([])
        else:
            segments[-1].append(token)
    if pattern.anchored and _is_any_depth(segments[-1]):
        segments.append(["*"])  # `a/**` is everything within `a`, and not `a` itself

    runs = [""]  # of segments, with a `**` between each run and the next
    try:
        for number, tokens in enumerate(segments, 1):
            if pattern.anchored and _is_any_depth(tokens):
                runs.append("")
            else:
                runs[-1] += f"(?>{_segment(tokens)}{'/' if number < len(segments) else '$'})"
    except KeyError:  # no such character class
        return None
    return re.compile(_with_wildcards(runs, "(?:[^/]++/)"))


def _is_any_depth(tokens: Sequence[str]) -> bool:
    return len(tokens) == 1 and tokens[0].startswith("**")


def _segment(tokens: Sequence[str]) -> str:
    runs = [""]
    for token in tokens:
        if token[0] == "*":
            runs.append("")
        elif token[0] == "[":
            runs[-1] += _bracket(token[1:-1])
        else:
            runs[-1] += "[^/]" if token == "?" else re.escape(token[-1])
    return _with_wildcards(runs, "[^/]")


def _with_wildcards(runs: Sequence[str], unit: str) -> str:
    """The runs in order, with any number of `unit` between them."""
    if len(runs) == 1:
        return runs[0]
    first, *middle, last = runs
    return "".join([first, *(f"(?>{unit}*?{run})" for run in middle), f"{unit}*{last}"])


def _bracket(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for name, first, last in _MEMBER.findall(body[negated:]):
        if name:
            members += _CLASSES[name]
        else:
            members += re.escape(first) + (f"-{re.escape(last)}" if last > first else "")
    return f"(?!/)[{'^' * negated}{members}]"
