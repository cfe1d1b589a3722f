"""The model's own look into the history. It sees exactly what recall sees."""

from repomaster.daemon.memory.blame import read_target
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, tool
from repomaster.shared.messages import check_mode
from repomaster.shared.quoting import as_data
from repomaster.shared.recall.hits import format_authors

_SEARCH_CHARS, _PAGE_CHARS = 6000, 12_000
_TAG, _ORIGIN = "history", "the user's past conversations"
_THIS = "."  # no conversation can have that name, and the default one has the empty name


@tool(Effect.READS)
async def search_memory(task: Task, query: str) -> Result:
    """Search the user's past conversations, when they refer to something that you were not shown."""
    task.client.step(f"Searching memory: {query}")
    found = await task.memory.search(query, _SEARCH_CHARS, task.client)
    text = as_data(_TAG, _ORIGIN, found.text) if found.hits else "Nothing in the history is about that."
    return Result(text, quotes=found.quotes)


@tool(Effect.READS)
async def read_conversation(
    task: Task, conversation: str = _THIS, mode: str = "", number: int = 1, offset: int = 0, id: str = ""
) -> Result:
    """Read whole messages of a past conversation, from message `number` on, or give a message's or session's `id`."""
    address = task.address
    if conversation != _THIS:
        address = address._replace(name=conversation, mode="unified")
    check_mode(mode := mode or address.mode)
    task.client.step(f"Reading conversation {id or address.name or '(default)'}, from message {number}")
    page = await task.memory.read(address._replace(mode=mode), id, number, offset, _PAGE_CHARS)
    return Result(as_data(_TAG, _ORIGIN, page.text), quotes=page.quotes)


@tool(Effect.READS)
async def blame(task: Task, path: str, line: int = 0) -> Result:
    """Find the past sessions that wrote a file or one `line` of it, with what was asked and concluded."""
    task.client.step(f"Looking up who wrote {path}{f':{line}' if line else ''}")
    authors, quotes = await task.memory.blame(
        await read_target(path, line, task.paths, task.folder), task.client
    )
    text = as_data(_TAG, _ORIGIN, format_authors(authors)) if authors else "No remembered session wrote that."
    return Result(text, quotes=quotes)


MEMORY = (search_memory, read_conversation)
