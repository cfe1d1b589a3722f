"""What we add below a model's answer: checked sources, and the files that changed."""

import asyncio
import re
from pathlib import Path

from repomaster.daemon.tools import Task
from repomaster.daemon.tools.task import urls_in
from repomaster.shared.errors import RepoMasterError

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_NUMBERS = re.compile(
    r"(?<![A-Za-z0-9_])\[\^?([1-9]\d?(?:\s*[,;-]\s*\d{1,2})*)\]|(?<=[A-Za-z])\[([1-9]\d?)\](?=[.,;]|\s*$)"
)
_PLACE = re.compile(r"(?<![\w/:.-])((?:[\w.-]+/)*[\w.-]+\.[A-Za-z]\w{0,5}):(\d{1,7})\b")
_MAX_LISTED = 30
_MAX_FILE_BYTES = 16 * 2**20


async def close(task: Task, researches: bool) -> None:
    """Raises when research was tried and nothing could be read."""
    answer = task.answer
    if task.sources:
        task.append("Sources:\n" + "\n".join(f"- {_span(**source)}" for source in task.sources))
    if task.read_local and not task.place.attached:
        await _check_places(task, answer)
    if task.used_web or researches:
        _check_pages(task, answer)
    list_files(task)
    if researches and task.used_web and not task.pages:
        raise RepoMasterError(f"The answer is not researched. {task.web_failure or 'No page was read.'}")


def list_files(task: Task) -> None:
    if task.files:
        lines = [f"- `{path}`" for path in task.files[:_MAX_LISTED]]
        if len(task.files) > _MAX_LISTED:
            lines.append(f"- and {len(task.files) - _MAX_LISTED} more")
        task.append("\n".join([f"Files made or changed in `{task.folder}`:", *lines]))


def cited_numbers(answer: str) -> list[int]:
    """The citations in an answer's prose. `items[1]` in code is none."""
    groups = (first or second for first, second in _NUMBERS.findall(_CODE.sub("", answer)))
    return sorted({int(number) for group in groups for number in re.findall(r"\d+", group)})


def _check_pages(task: Task, answer: str) -> None:
    cited, read = cited_numbers(answer), dict(enumerate(task.pages, 1))
    unread = [f"[{number}]" for number in cited if number not in read]
    known = {url.partition("#")[0].rstrip("/") for url in (*task.read_urls, *urls_in(task.question))}
    unread += (
        url for url in urls_in(_CODE.sub("", answer)) if url.partition("#")[0].rstrip("/") not in known
    )
    # With no citation at all, the reader still needs to know what the answer was drawn from.
    listed = [number for number in cited if number in read] or list(read)
    sources = [{"number": number, "url": read[number][0], "title": read[number][1]} for number in listed]
    task.sources += sources
    if sources:
        lines = (f"- [{source['number']}] {source['title']} <{source['url']}>" for source in sources)
        task.append("\n".join(["Sources:", *lines]))
    else:
        task.append("Note: no web page was read for this answer, so it is not researched.")
    if unread:
        task.append(f"Warning: cited but not read, so unverified: {', '.join(unread[:_MAX_LISTED])}")


async def _check_places(task: Task, answer: str) -> None:
    places = list(dict.fromkeys((path, int(line)) for path, line in _PLACE.findall(answer)))[:_MAX_LISTED]
    lengths = await asyncio.to_thread(lambda: {path: _count_lines(task.folder, path) for path, _ in places})
    real = [(path, line) for path, line in places if 0 < line <= lengths[path]]
    if not task.sources:
        task.sources += ({"path": path, "line": line, "end_line": line} for path, line in real)
    # A bare name may be shorthand for a file in a subfolder, or a host and port.
    wrong = [
        f"{path}:{line}"
        for path, line in places
        if (path, line) not in real and ("/" in path or lengths[path])
    ]
    if wrong:
        task.append(f"Warning: cited but not in the repository: {', '.join(wrong)}")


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
