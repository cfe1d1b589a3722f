"""The tools that ask the repository index."""

from repomaster.daemon.repository import Passage, render_map
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, tool
from repomaster.shared.messages import clip

_NOTHING = "Nothing found."


@tool(Effect.READS)
async def search_code(task: Task, query: str, limit: int = 6) -> str:
    """Find the files and passages of the repository that best match words, names, a question or a traceback."""
    task.client.progress(f"Searching the code for {clip(query, 60)}")
    hits = await (await task.repository()).search(query, min(limit, 20))
    await task.saw(hit.path for hit in hits)
    return (
        "\n\n".join(numbered(hit.path, passage) for hit in hits for passage in hit.passages[:2]) or _NOTHING
    )


@tool(Effect.READS)
async def repo_map(task: Task, focus: str = "") -> str:
    """The repository's most important files and signatures, or those around `focus`."""
    task.client.progress("Mapping the repository")
    return render_map(await (await task.repository()).map(6000, focus)) or _NOTHING


@tool(Effect.READS)
async def outline_file(task: Task, path: str) -> str:
    """The classes and functions of one file, with their line numbers."""
    task.client.progress(f"Outlining {clip(path, 80)}")
    await task.saw([path])
    return render_map([await (await task.repository()).outline(path)])


@tool(Effect.READS)
async def read_symbol(task: Task, name: str, path: str = "") -> str:
    """The whole definition of a function, a class or `Class.method`; `path` narrows it to one file."""
    task.client.progress(f"Reading {clip(name, 80)}")
    found = await (await task.repository()).symbol(name, path)
    await task.saw(file for file, _ in found[:5])
    return "\n\n".join(numbered(*definition) for definition in found[:5]) or _NOTHING


@tool(Effect.READS)
async def find_references(task: Task, name: str) -> str:
    """The lines of the repository that use a name."""
    task.client.progress(f"Finding uses of {clip(name, 80)}")
    found = await (await task.repository()).references(name, 60)
    return "\n".join(f"{path}:{line}: {text}" for path, line, text in found) or _NOTHING


def numbered(path: str, passage: Passage) -> str:
    lines = (f"{number}: {line}" for number, line in enumerate(passage.text.split("\n"), passage.start))
    return "\n".join([f"{path}:{passage.start}-{passage.end}", *lines])


CODE = (search_code, repo_map, outline_file, read_symbol, find_references)
