"""The tools that ask the repository index."""

from repomaster.daemon.repository import Passage, render_map
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Tool
from repomaster.shared.messages import clip

_NOTHING = "Nothing found."


async def search_code(task: Task, query: str, limit: int = 6) -> str:
    """Find the files and passages of the repository that best match words, names, a question or a traceback."""
    task.client.progress(f"Searching the code for {clip(query, 60)}")
    hits = await (await task.repository()).search(query, min(limit, 20))
    return (
        "\n\n".join(numbered(hit.path, passage) for hit in hits for passage in hit.passages[:2]) or _NOTHING
    )


async def repo_map(task: Task, focus: str = "") -> str:
    """The repository's most important files and signatures, or those around `focus`."""
    task.client.progress("Mapping the repository")
    return render_map(await (await task.repository()).map(6000, focus)) or _NOTHING


async def outline_file(task: Task, path: str) -> str:
    """The classes and functions of one file, with their line numbers."""
    task.client.progress(f"Outlining {clip(path, 80)}")
    return render_map([await (await task.repository()).outline(path)])


async def read_symbol(task: Task, name: str, path: str = "") -> str:
    """The whole definition of a function, a class or `Class.method`; `path` narrows it to one file."""
    task.client.progress(f"Reading {clip(name, 80)}")
    found = await (await task.repository()).symbol(name, path)
    return "\n\n".join(numbered(*definition) for definition in found[:5]) or _NOTHING


async def find_references(task: Task, name: str) -> str:
    """The lines of the repository that use a name."""
    task.client.progress(f"Finding uses of {clip(name, 80)}")
    found = await (await task.repository()).references(name, 60)
    return "\n".join(f"{path}:{line}: {text}" for path, line, text in found) or _NOTHING


def numbered(path: str, passage: Passage) -> str:
    lines = (f"{number}: {line}" for number, line in enumerate(passage.text.split("\n"), passage.start))
    return "\n".join([f"{path}:{passage.start}-{passage.end}", *lines])


CODE = (Tool(search_code), Tool(repo_map), Tool(outline_file), Tool(read_symbol), Tool(find_references))
