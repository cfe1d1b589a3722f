"""The tools that the client carries out, as it has the user's folder, environment and terminal."""

import asyncio
from typing import Any

from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Tool
from repomaster.shared.messages import clip


async def run_command(task: Task, command: str, timeout: int = 0) -> str:
    """Run a shell command in the work folder and get its output and exit status. It cannot ask for input,
    background jobs end with it, and .git is read-only: `git diff` works, `git commit` does not.
    `pip install` goes into an environment of this task's own. `timeout` is in seconds."""
    try:
        return await _in_client(task, "run_command", command=command, timeout=timeout)
    except asyncio.CancelledError:
        task.records.append(
            f"interrupted at `{clip(' '.join(command.split()), 80)}`, which may have run in part"
        )
        raise


async def read_file(task: Task, path: str, start: int = 0, end: int = 0) -> str:
    """Read a text file with line numbers, or only its lines from `start` to `end`."""
    task.client.progress(f"Reading {clip(path, 80)}")
    return await _in_client(task, "read_file", path=path, start=start, end=end)


async def list_files(task: Task, path: str = ".") -> str:
    """List what a folder holds."""
    task.client.progress(f"Listing {clip(path, 80)}")
    return await _in_client(task, "list_files", path=path)


async def write_file(task: Task, path: str, content: str) -> str:
    """Create a file in the work folder, or replace all of one."""
    return await _in_client(task, "write_file", path=path, content=content)


async def edit_file(task: Task, path: str, old: str, new: str) -> str:
    """Replace `old` by `new` in a file. `old` must occur exactly once, without line numbers."""
    return await _in_client(task, "edit_file", path=path, old=old, new=new)


async def use_repository(task: Task, url: str) -> str:
    """Clone a git repository and make a copy of it the work folder for every later tool."""
    return await _in_client(task, "use_repository", url=url)


async def _in_client(task: Task, tool: str, **arguments: Any) -> str:
    result = await task.client.run_tool(
        tool, {name: value for name, value in arguments.items() if value != 0}
    )
    task.read_local = True
    task.folder, task.files = result.folder or task.folder, result.files
    if result.record:
        task.records.append(result.record)
    # A command that ran and failed has a record, and its output speaks for itself.
    return result.text if result.ok or result.record else f"Error: {result.text}"


FILES = (Tool(run_command), Tool(read_file), Tool(list_files), Tool(write_file), Tool(edit_file))
CLONE = Tool(use_repository)
