"""The tools that the client carries out, as it has the user's folder, environment and terminal."""

from typing import Any

from repomaster.daemon.journal.events import Changed
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, tool
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip
from repomaster.shared.protocol.events import RunTool
from repomaster.shared.protocol.turn import ToolResult


@tool(Effect.RUNS)
async def run_command(task: Task, command: str, timeout: int = 0) -> Result:
    """Run a shell command in the work folder and get its output and exit status. It cannot ask for input,
    background jobs end with it, and .git is read-only: `git diff` works, `git commit` does not.
    `pip install` goes into an environment of this task's own. `timeout` is in seconds."""
    return await _in_client(task, "run_command", command=command, timeout=timeout)


@tool(Effect.READS)
async def read_file(task: Task, path: str, start: int = 0, end: int = 0) -> Result:
    """Read a text file with line numbers, or only its lines from `start` to `end`."""
    task.client.progress(f"Reading {clip(path, 80)}")
    result = await _in_client(task, "read_file", path=path, start=start, end=end)
    await task.saw([path])
    return result


@tool(Effect.READS)
async def list_files(task: Task, path: str = ".") -> Result:
    """List what a folder holds."""
    task.client.progress(f"Listing {clip(path, 80)}")
    return await _in_client(task, "list_files", path=path)


@tool(Effect.WRITES)
async def write_file(task: Task, path: str, content: str) -> Result:
    """Create a file in the work folder, or replace all of one."""
    async with task.changing(path):
        return await _in_client(task, "write_file", path=path, content=content)


@tool(Effect.WRITES)
async def edit_file(task: Task, path: str, old: str, new: str) -> Result:
    """Replace `old` by `new` in a file. `old` must occur exactly once, without line numbers."""
    async with task.changing(path):
        return await _in_client(task, "edit_file", path=path, old=old, new=new)


@tool(Effect.WRITES)
async def use_repository(task: Task, url: str) -> Result:
    """Clone a git repository and make a copy of it the work folder for every later tool."""
    return await _in_client(task, "use_repository", url=url)


async def _in_client(task: Task, name: str, **arguments: Any) -> Result:
    given = {key: value for key, value in arguments.items() if value != 0}
    result = await task.client.request(RunTool(name, given, str(task.call)), ToolResult)
    changed = Changed(result.folder, result.files, result.deleted)
    if result.folder and (result.record or result.files or result.deleted):
        task.journal.record(changed)
    if result.error:
        raise RepoMasterError(result.text)
    return Result(result.text, result.ok, result.record)


FILES = (run_command, read_file, list_files, write_file, edit_file)
