"""Finds the JSON in an answer and checks it against a schema, in a child process.

A pattern can take exponential time and holds the interpreter's lock meanwhile. Only a process can be stopped.
"""

import json
import math
import re
import signal
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

from repomaster.daemon import child
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import well_formed

CPU_SECONDS = 3
_MEMORY_BYTES = 1 << 30
_BRACKET = re.compile(r"[][{}]")
_ASIDE = re.compile(r"""\[[^][{}"]*\]""")  # as in a link
_BEFORE_VALUE = re.compile(r"(^|: |`|```\w+)\s*$")
_AFTER_VALUE = re.compile(r"[ \t\r]*(`|\.?\r?$)", re.MULTILINE)


class CheckedAnswer(NamedTuple):
    text: str = ""  # the JSON alone, if it fits
    mismatch: str = ""  # what the model could correct
    problem: str = ""  # why no answer can be checked


async def check(answer: str, schema: dict[str, Any]) -> CheckedAnswer:
    checker = child.Child(__name__, log=subprocess.DEVNULL)
    try:
        await checker.send(json.dumps([answer, schema]))  # its numbers and strings need not fit MessagePack
        verdict: CheckedAnswer = await checker.receive(CheckedAnswer)
    except child.ChildEnded as ending:
        if ending.status != -signal.SIGPROF:
            raise RepoMasterError(f"The answer could not be checked against the schema: {ending}.") from None
        # A pattern runs away on text that nearly matches, so another answer may well fit.
        return CheckedAnswer(
            mismatch=f"checking it took over {CPU_SECONDS} s, probably as a string fails a pattern"
        )
    finally:
        await checker.stop()
    return verdict


def judge(answer: str, schema: dict[str, Any]) -> CheckedAnswer:
    from repomaster.shared.schema import mismatch

    try:
        values = _values_in(answer.strip().removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        return CheckedAnswer(mismatch=f"it is not JSON ({error})")
    try:
        mismatches = {text: mismatch(value, schema) for text, value in values.items()}
    except (RecursionError, UnicodeError) as error:
        return CheckedAnswer(mismatch=f"it cannot be checked ({error})")
    except Exception as error:  # on a schema that it cannot use, the library raises almost anything
        return CheckedAnswer(problem=str(error) or type(error).__name__)
    match [text for text, why in mismatches.items() if not why]:
        case []:
            return CheckedAnswer(mismatch=[*mismatches.values()][-1])
        case [text]:
            return CheckedAnswer(text)
    return CheckedAnswer(mismatch="it holds several JSON values")


def _values_in(answer: str) -> dict[str, object]:
    """The whole answer, or else what stands in its fences, or apart from its sentences; by their text."""
    decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
    try:
        return {answer: decoder.decode(answer)}
    except ValueError as error:
        fault = error
    from markdown_it import MarkdownIt

    values = {}
    for text in (token.content.strip() for token in MarkdownIt().parse(answer) if token.type == "fence"):
        try:
            values[text] = decoder.decode(text)
        except ValueError as error:
            fault = error
    if not (values := values or dict(_unfenced(answer, decoder))):
        raise fault
    return values


def _unfenced(answer: str, decoder: json.JSONDecoder) -> Iterator[tuple[str, object]]:
    """Every bracket must be accounted for, so that a part of broken JSON cannot pass for the answer."""
    end = 0
    while bracket := _BRACKET.search(answer, end):
        start = bracket.start()
        try:
            value, end = decoder.raw_decode(answer, start)
        except ValueError:
            if not (aside := _ASIDE.match(answer, start)):
                raise
            end = aside.end()
            continue
        before = answer[answer.rfind("\n", 0, start) + 1 : start]
        if _BEFORE_VALUE.search(before) and _AFTER_VALUE.match(answer, end):
            yield answer[start:end], value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"JSON has no {text}")
    return number


def _serve() -> None:
    import repomaster.shared.schema  # noqa: F401  (before the clock starts)

    answer, schema = json.loads(child.read_job(str))
    child.limit_memory(_MEMORY_BYTES)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # the signal ends the process, whatever it is doing
    child.report([well_formed(part) for part in judge(answer, schema)])


if __name__ == "__main__":
    _serve()
