"""How far a turn has come, read from its events."""

import json
import re
from typing import Any, NamedTuple

from repomaster.daemon.journal.events import (
    Call,
    Changed,
    CutOff,
    Decided,
    Ended,
    Finished,
    Planned,
    Replied,
    Started,
)
from repomaster.daemon.journal.journal import Journal

_MAX_LINE_CHARS = 2000  # a longer line is left out, not cut: `forget` could not find a text that was cut
_DONE = re.compile(r"\[x\]", re.IGNORECASE)
_OPEN = re.compile(r"\[[ >]?\]")
_REFUSALS = {"refused": "refused", "unattended": "no terminal", "read-only": "read-only"}


class Changes(NamedTuple):
    folder: str  # empty when the work folder was not touched
    files: list[str]  # made or changed
    deleted: list[str]


def calls(journal: Journal) -> list[Call]:
    return [call for reply in journal.of(Replied) for call in reply.calls]


def results(journal: Journal) -> dict[int, Finished]:
    return {result.call: result for result in journal.of(Finished)}


def outputs(journal: Journal) -> dict[int, str]:
    """By call, those of commands that were interrupted too."""
    return {event.call: event.output for event in journal.events if isinstance(event, Finished | CutOff)}


def open_plan(journal: Journal) -> str:
    """The latest plan, unless all of it is done."""
    plan = next((planned.text for planned in reversed(journal.of(Planned))), "")
    return "" if _DONE.search(plan) and not _OPEN.search(plan) else plan


def open_calls(journal: Journal) -> list[Call]:
    """Those without a result."""
    finished = results(journal)
    return [call for call in calls(journal) if call.number not in finished]


def started(journal: Journal) -> set[int]:
    return {event.call for event in journal.of(Started)}


def ended_at_limit(journal: Journal) -> bool:
    return any(ending.at_limit for ending in journal.of(Ended)[-1:])


def reference(journal: Journal, call: int) -> str:
    """How the model names a call whose output it wants."""
    return f"{journal.turn[:4]}-{call}"


def arguments_of(call: Call) -> dict[str, Any]:
    try:
        given = json.loads(call.arguments, strict=False)
    except (ValueError, RecursionError):
        return {}
    return given if isinstance(given, dict) else {}


def describe(call: Call) -> str:
    """The tool and what it was aimed at."""
    given = arguments_of(call)
    target = next(
        (given[key] for key in ("command", "path", "url", "query", "name", "pattern") if key in given), ""
    )
    return f"{call.name} `{target}`" if target and len(str(target)) <= _MAX_LINE_CHARS else call.name


def changes(journal: Journal) -> Changes:
    """Over all attempts. Each attempt's last report covers the whole of that attempt."""
    reports: list[Changed | None] = [None]
    for event in journal.events:
        if isinstance(event, Changed):
            reports[-1] = event
        elif isinstance(event, Ended):
            reports.append(None)
    folder, files, deleted = "", set[str](), set[str]()
    for report in filter(None, reports):
        folder = report.folder
        files = files.difference(report.deleted).union(report.files)
        deleted = deleted.difference(report.files).union(report.deleted)
    return Changes(folder, sorted(files), sorted(deleted))


def refusals(journal: Journal) -> list[dict[str, Any]]:
    """The calls of the latest attempt that were not approved, as `--json` gives them."""
    by_number = {call.number: call for call in calls(journal)}
    refused: list[dict[str, Any]] = []
    for event in journal.events:
        if isinstance(event, Ended):
            refused = []
        elif (
            isinstance(event, Decided) and event.verdict in _REFUSALS and (call := by_number.get(event.call))
        ):
            refused.append(
                {"tool": call.name, "arguments": arguments_of(call), "reason": _REFUSALS[event.verdict]}
            )
    return refused


def interruption(call: Call) -> str:
    return f"interrupted at {describe(call)}, which may have run in part"


def steps(journal: Journal) -> list[dict[str, Any]]:
    """Each call with its result, as `history show --steps` gives them."""
    finished, begun, printed = results(journal), started(journal), outputs(journal)
    rows = []
    for call in calls(journal):
        result = finished.get(call.number)
        unfinished = "interrupted" if call.number in begun else "not run"
        rows.append(
            {
                "tool": call.name,
                "arguments": arguments_of(call),
                "status": ("ok" if result.ok else "failed") if result else unfinished,
                "output": printed.get(call.number, ""),
            }
        )
    return rows
