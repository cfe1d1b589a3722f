"""What we add below a model's answer: checked sources, and the files that changed."""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

from repomaster.daemon.agents.speech import Speech
from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Browsed, PageRead, Read
from repomaster.daemon.tools import Task
from repomaster.daemon.tools.task import urls_in, without_fragment
from repomaster.shared.errors import RepoMasterError

Sources = list[dict[str, Any]]

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_NUMBERS = re.compile(
    r"(?<![A-Za-z0-9_])\[\^?([1-9]\d{0,2}(?:\s*[,;-]\s*\d{1,3})*)\]|(?<=[A-Za-z])\[([1-9]\d{0,2})\](?=[.,;]|\s*$)"
)
_PLACE = re.compile(r"(?<![\w/:.-])((?:[\w.-]+/)*[\w.-]+\.[A-Za-z]\w{0,5}):(\d{1,7})\b")
_MAX_LISTED = 30
_MAX_FILE_BYTES = 16 * 2**20


async def add_sources(task: Task, speech: Speech, passages: Sources, researches: bool) -> Sources:
    """`passages` are those of the repository that a model without tools was given."""
    answer, sources = speech.text, passages
    if passages:
        speech.append("Sources:\n" + "\n".join(f"- {_span(**passage)}" for passage in passages))
    if Read("local") in task.journal.events and not task.place.attached and _read_the_folder(task, passages):
        cited = await _check_places(task, speech, answer)
        sources = sources or cited
    if researches or task.journal.of(Browsed) or not task.pages.keys().isdisjoint(cited_numbers(answer)):
        pages = _list_pages(task, speech, answer)
        # A task that runs commands or edits files names URLs, such as its own server's, without citing them.
        if researches or not progress.started(task.journal):
            _warn_of_unread_pages(task, speech, answer, bool(pages))
        sources = sources + pages
    return sources


def require_research(task: Task, researches: bool) -> None:
    """Raises when research was tried and nothing could be read."""
    if researches and task.journal.of(Browsed) and not task.journal.of(PageRead):
        raise RepoMasterError("The answer is not researched: no page could be read.")


def list_files(task: Task, speech: Speech) -> None:
    changes = progress.changes(task.journal)
    for what, paths in (("made or changed", changes.files), ("deleted", changes.deleted)):
        lines = [f"- `{path}`" for path in paths[:_MAX_LISTED]]
        if len(paths) > _MAX_LISTED:
            lines.append(f"- and {len(paths) - _MAX_LISTED} more")
        if lines:
            where = "" if all(map(os.path.isabs, paths)) else f" in `{task.folder}`"
            speech.append("\n".join([f"Files {what}{where}:", *lines]))


def _read_the_folder(task: Task, passages: Sources) -> bool:
    return bool(passages or progress.calls(task.journal))


def cited_numbers(answer: str) -> list[int]:
    """The citations in an answer's prose. `items[1]` in code is none."""
    groups = (first or second for first, second in _NUMBERS.findall(_CODE.sub("", answer)))
    return sorted({int(number) for group in groups for number in re.findall(r"\d+", group)})


def _list_pages(task: Task, speech: Speech, answer: str) -> Sources:
    read = task.pages
    # With no citation at all, the reader still needs to know what the answer was drawn from.
    listed = [number for number in cited_numbers(answer) if number in read]
    listed = listed or sorted({page.number for page in task.journal.of(PageRead)})
    sources = [{"number": number, "url": read[number].url, "title": read[number].title} for number in listed]
    if sources:
        lines = (f"- [{source['number']}] {source['title']} <{source['url']}>" for source in sources)
        speech.append("\n".join(["Sources:", *lines]))
    return sources


def _warn_of_unread_pages(task: Task, speech: Speech, answer: str, has_sources: bool) -> None:
    read = task.pages
    unread = [f"[{number}]" for number in cited_numbers(answer) if number not in read]
    urls = [url for page in read.values() for url in (page.url, page.requested)]
    known = {without_fragment(url).rstrip("/") for url in (*urls, *urls_in(task.question["content"]))}
    unread += (
        url for url in urls_in(_CODE.sub("", answer)) if without_fragment(url).rstrip("/") not in known
    )
    if not has_sources:
        speech.append("Note: no web page was read for this answer, so it is not researched.")
    if unread:
        speech.append(f"Warning: cited but not read, so unverified: {', '.join(unread[:_MAX_LISTED])}")


async def _check_places(task: Task, speech: Speech, answer: str) -> Sources:
    folder = task.folder
    places = list(dict.fromkeys((path, int(line)) for path, line in _PLACE.findall(answer)))[:_MAX_LISTED]
    lengths = await asyncio.to_thread(lambda: {path: _count_lines(folder, path) for path, _ in places})
    real = [(path, line) for path, line in places if 0 < line <= lengths[path]]
    # A bare name may be shorthand for a file in a subfolder, or a host and port.
    wrong = [
        f"{path}:{line}"
        for path, line in places
        if (path, line) not in real and ("/" in path or lengths[path])
    ]
    if wrong:
        speech.append(f"Warning: cited but not in the repository: {', '.join(wrong)}")
    return [{"path": path, "line": line, "end_line": line} for path, line in real]


def _count_lines(folder: str, path: str) -> int:
    try:
        file = Path(folder, path).resolve()
        inside = file.is_relative_to(Path(folder).resolve()) and file.is_file()
        if not inside or file.stat().st_size > _MAX_FILE_BYTES:
            return 0
        return file.read_bytes().removesuffix(b"\n").count(b"\n") + 1
    except (OSError, RuntimeError):  # RuntimeError is a loop of links
        return 0


def _span(path: str, line: int, end_line: int) -> str:
    return f"`{path}:{line}-{end_line}`" if end_line > line else f"`{path}:{line}`"
