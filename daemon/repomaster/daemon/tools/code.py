"""The tools that ask the repository index. Each leaves one line of visible work."""

from repomaster.daemon.repository import render_map
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, tool
from repomaster.shared.messages import clip
from repomaster.shared.quoting import numbered_lines

_NOTHING = "Nothing found."
_MAX_FILES = 20
_MAX_DEFINITIONS = 5
_MAX_REFERENCES = 60
_MAP_CHARS = 6000


@tool(Effect.READS)
async def search_code(task: Task, query: str, limit: int = 6) -> str:
    """Find the passages of the repository that best match words, names, a question or a traceback."""
    hits = await (await task.repository()).search(query, min(limit, _MAX_FILES))
    blocks = [numbered_lines(hit.path, each.start, each.text) for hit in hits for each in hit.passages[:2]]
    await _report(task, f"Searched the code for {query}", [hit.path for hit in hits])
    return "\n\n".join(blocks) or _NOTHING


@tool(Effect.READS)
async def repo_map(task: Task, focus: str = "") -> str:
    """The repository's most important files and signatures, or those around `focus`."""
    outlines = await (await task.repository()).map(_MAP_CHARS, focus)
    await _report(task, "Mapped the repository", [outline.path for outline in outlines])
    return render_map(outlines) or _NOTHING


@tool(Effect.READS)
async def outline_file(task: Task, path: str) -> str:
    """The classes and functions of one file, with their line numbers."""
    outline = await (await task.repository()).outline(path)
    await _report(task, f"Outlined {outline.path}", [outline.path])
    return render_map([outline])


@tool(Effect.READS)
async def read_symbol(task: Task, name: str, path: str = "") -> str:
    """The whole definition of a function, a class or `Class.method`; `path` narrows it to one file."""
    found = await (await task.repository()).symbol(name, path)
    shown, others = found[:_MAX_DEFINITIONS], found[_MAX_DEFINITIONS:]
    blocks = [numbered_lines(file, definition.start, definition.text) for file, definition in shown]
    if others:
        blocks.append(f"Also defined at {', '.join(f'{file}:{each.start}' for file, each in others)}.")
    await _report(task, f"Looked up {name}", [file for file, _ in shown])
    return "\n\n".join(blocks) or _NOTHING


@tool(Effect.READS)
async def find_references(task: Task, name: str) -> str:
    """The lines of the repository that use a name."""
    found = await (await task.repository()).references(name, _MAX_REFERENCES + 1)
    shown = found[:_MAX_REFERENCES]
    lines = [f"{path}:{line}: {text}" for path, line, text in shown]
    if len(found) > len(shown):
        lines.append("[There are more; grep a folder for the rest.]")
    await _report(task, f"Searched for uses of {name}", [path for path, _, _ in shown])
    return "\n".join(lines) or _NOTHING


async def _report(task: Task, step: str, files_shown: list[str]) -> None:
    task.client.step(clip(step, 100) + ("" if files_shown else ": nothing found"))
    await task.saw(files_shown)


CODE = (search_code, repo_map, outline_file, read_symbol, find_references)
