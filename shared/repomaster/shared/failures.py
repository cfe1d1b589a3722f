"""The lines of a command's output that say what went wrong, and that someone may later paste."""

import os
import re

from repomaster.shared.work import Outcome

MAX_LINES = 40
_SHORT_OUTPUT_LINES = 10
_FIRST_LINES, _LAST_LINES = 2, 3
_SCANNED_CHARS = 30_000  # at each end
_SCANNED_LINE_CHARS = 500

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))|[\x00-\x08\x0e-\x1f\x7f]")
# Each line that counts has one of these. Looking for them is far quicker than a pattern.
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
    if not failed and (only_views or not _has_hint(output)):
        return []
    lines = list(dict.fromkeys(filter(None, map(str.strip, _ESCAPES.sub("", output).splitlines()))))
    hinted = [line for line in lines if _has_hint(line[:_SCANNED_LINE_CHARS])]
    wanted = [line for line in hinted if _is_diagnostic(line)]
    if failed and only_views:
        wanted = wanted or lines[-1:]
    elif failed:
        ends = [*lines[:_FIRST_LINES], *lines[-_LAST_LINES:]]
        wanted = lines if len(lines) <= _SHORT_OUTPUT_LINES else [*ends, *wanted, *hinted]
    kept = set(list(dict.fromkeys(wanted))[:MAX_LINES])
    return [line for line in lines if line in kept]


def judged(command: str, outcome: Outcome, errors: list[str]) -> Outcome:
    """Success beside error lines says nothing where the status is the last part's alone, as after a pipe."""
    if outcome != "ok" or not errors:
        return outcome
    return "ok" if set(_SEPARATOR.findall(_QUOTED.sub("", command.strip()))) <= {"&&"} else "unknown"


def _has_hint(text: str) -> bool:
    return any(map(text.lower().__contains__, _HINTS))


def _is_diagnostic(line: str) -> bool:
    return not line.endswith(_ENDS_LIKE_CODE) and _DIAGNOSTIC.search(line, 0, _SCANNED_LINE_CHARS) is not None


def _only_views(command: str) -> bool:
    programs = [words for part in _SEPARATOR.split(_QUOTED.sub("", command)) if (words := part.split()[:2])]
    return bool(programs) and all(
        os.path.basename(words[0]) in _VIEWERS or " ".join(words) in _VIEWERS for words in programs
    )
