"""The lines of a command's output that say what went wrong, and that someone may later paste."""

import os
import re

from repomaster.shared.work import Outcome

MAX_LINES = 40
_SHORT_OUTPUT_LINES = 10
_FIRST_LINES, _LAST_LINES = 2, 3
_SCANNED_CHARS = 30_000  # at each end
_SCANNED_LINE_CHARS, _SCANNED_COMMAND_CHARS = 500, 5000

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))?")
# In the output of a command that failed, a line with one of these is worth keeping.
_HINTS = (
    *("err", "fail", "fatal", "exception", "traceback", "panic", "abort", "segmentation", "assert"),
    *("not found", "no such", "no module", "cannot", "can't", "could not", "couldn't", "unable", "denied"),
    *("refused", "rejected", "invalid", "undefined", "expected", "missing", "conflict", "timed out", "exit"),
    *("✗", "✘", "✖", "\u00d7"),
)
# How programs report a failure, as opposed to prose or code that mentions one.
_DIAGNOSTIC = re.compile(
    r"""
    (?:^|[:\]]\ +)(?:
        (?i:(?:fatal\ )?error|fatal|panic)(?:\[\w+\]|\ [A-Z]+\d+)?:\ +\S
        | (?:[\w.]*(?:Error|Exception)|E\ \ )(?:\ \[\w+\])?(?::\ |\ \ |(?<=\ \ )\ )\S
        | (?:ERROR|FATAL|FAIL|FAILED|CONFLICT|npm\ ERR!|npm\ error|\(fail\)|---\ FAIL:)(?:\ |$)
        | Traceback\ \(most | Segmentation\ fault | No\ module\ named | Cannot\ find\ (?:module|package)
        | No\ such\ file\ or\ directory | Permission\ denied | Connection\ refused | (?:command\ )?not\ found
    )
    | \ -\ error\ [A-Z]+\d+: | \bpanicked\ at\b | \ \*\*\*\ .*(?:Error\ \d+|Stop\.)$ | \[(?:ERROR|FATAL|FAILED)\]
    """,
    re.VERBOSE,
)
# Each of those has one of these. Finding them first is far quicker than trying the pattern on every line.
_CLUES = (
    *(
        "rror",
        "ERR",
        "FAIL",
        "(fail)",
        "fatal",
        "Fatal",
        "FATAL",
        "xception",
        "anic",
        "CONFLICT",
        "E  ",
        "*** ",
    ),
    *(
        "Traceback",
        "Segmentation",
        "No module",
        "Cannot find",
        "No such",
        "n denied",
        "n refused",
        "not found",
    ),
)
_ENDS_LIKE_CODE = (";", ",", "{", "(", "[")
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*+\"")
_SEPARATOR = re.compile(r"&&|\|\|?|[;\n]")
# What these print is a file, a page or our own recall, whatever errors it may quote.
_VIEWERS = frozenset(
    [
        "awk",
        "bat",
        "cat",
        "cd",
        "cut",
        "diff",
        "echo",
        "egrep",
        "fd",
        "find",
        "grep",
        "head",
        "jq",
        "less",
        "ls",
        "nl",
        "printf",
        "repomaster",
        "rg",
        "sed",
        "sort",
        "tail",
        "tr",
        "tree",
        "uniq",
        "wc",
        "xargs",
        "curl",
        "wget",
    ]
) | {f"git {verb}" for verb in ("blame", "diff", "grep", "log", "show", "status")}


def error_lines(command: str, output: str, failed: bool) -> list[str]:
    """Whole lines, in order. A command that did not fail gives only those that are unmistakable."""
    if len(output) > 2 * _SCANNED_CHARS:
        head, tail = output[:_SCANNED_CHARS].rpartition("\n")[0], output[-_SCANNED_CHARS:].partition("\n")[2]
        output = f"{head}\n{tail}"
    only_views = _only_views(command)
    if only_views and not failed:
        return []
    if "\x1b" in output or "\r" in output:
        output = _ESCAPES.sub("", output).replace("\r", "\n")
    diagnostics = list(dict.fromkeys(filter(_is_diagnostic, _lines_with_clues(output))))
    if not failed:
        return diagnostics[:MAX_LINES]
    lines = list(dict.fromkeys(filter(None, map(str.strip, output.split("\n")))))
    if only_views:
        return diagnostics[:MAX_LINES] or lines[-1:]
    if len(lines) <= _SHORT_OUTPUT_LINES:
        return lines
    wanted = [*lines[:_FIRST_LINES], *lines[-_LAST_LINES:], *diagnostics, *filter(_has_hint, lines)]
    kept = set(list(dict.fromkeys(wanted))[:MAX_LINES])
    return [line for line in lines if line in kept]


def judged(command: str, outcome: Outcome, errors: list[str]) -> Outcome:
    """Success beside error lines says nothing where the status is the last part's alone, as after a pipe."""
    if outcome != "ok" or not errors:
        return outcome
    return "ok" if set(_SEPARATOR.findall(_unquoted(command))) <= {"&&"} else "unknown"


def _lines_with_clues(text: str) -> list[str]:
    spans = set()
    for clue in _CLUES:
        end = 0
        while (at := text.find(clue, end)) >= 0:
            end = found if (found := text.find("\n", at)) >= 0 else len(text)
            spans.add((text.rfind("\n", 0, at) + 1, end))
    return [text[start:end].strip() for start, end in sorted(spans)]


def _has_hint(line: str) -> bool:
    return any(map(line[:_SCANNED_LINE_CHARS].lower().__contains__, _HINTS))


def _is_diagnostic(line: str) -> bool:
    return not line.endswith(_ENDS_LIKE_CODE) and _DIAGNOSTIC.search(line, 0, _SCANNED_LINE_CHARS) is not None


def _unquoted(command: str) -> str:
    return _QUOTED.sub("", command[:_SCANNED_COMMAND_CHARS].strip())


def _only_views(command: str) -> bool:
    programs = [words for part in _SEPARATOR.split(_unquoted(command)) if (words := part.split()[:2])]
    return bool(programs) and all(
        os.path.basename(words[0]) in _VIEWERS or " ".join(words) in _VIEWERS for words in programs
    )
