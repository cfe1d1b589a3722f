"""The tools that the client carries out, as it has the user's folder, environment and terminal."""

from typing import Any

from repomaster.daemon.journal.events import Changed
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, tool
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.protocol.events import RunTool
from repomaster.shared.protocol.turn import ToolResult


@tool(Effect.RUNS)
async def run_command(
    task: Task, command: str, git_write: bool = False, background: bool = False, timeout: int = 0
) -> Result:
    """Run a command in a new shell in the work folder, without input. Set `git_write` for one that changes
    .git (add, commit, restore, switch, stash, pull). Set `background` for a server: it runs on until the
    turn ends. `pip install` goes into this task's own environment. `timeout` is in seconds."""
    options = {"git_write": git_write, "background": background, "timeout": timeout}
    return await _in_client(task, "run_command", command=command, **options)


@tool(Effect.READS)
async def read_background(task: Task, job: int = 0, wait: int = 0) -> Result:
    """Get a background command's new output, waiting up to `wait` seconds for some."""
    return await _in_client(task, "read_background", job=job, wait=wait)


@tool(Effect.READS)
async def stop_background(task: Task, job: int = 0) -> Result:
    """Stop a background command."""
    return await _in_client(task, "stop_background", job=job)


@tool(Effect.READS)
async def read_file(task: Task, path: str, start: int = 0, end: int = 0) -> Result:
    """Read a text file with line numbers, or only its lines from `start` to `end`."""
    result = await _in_client(task, "read_file", path=path, start=start, end=end)
    await task.saw([path])
    return result


@tool(Effect.READS)
async def list_files(task: Task, path: str = ".") -> Result:
    """List what a folder holds."""
    return await _in_client(task, "list_files", path=path)


@tool(Effect.READS)
async def grep(
    task: Task, pattern: str, path: str = ".", glob: str = "", ignore_case: bool = False
) -> Result:
    """Find the lines that match a Python regular expression. `glob` is such as *.py. Needs no approval."""
    return await _in_client(task, "grep", pattern=pattern, path=path, glob=glob, ignore_case=ignore_case)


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
    result = await task.client.request(RunTool(name, arguments, str(task.call)), ToolResult)
    changed = Changed(result.folder, result.files, result.deleted)
    if result.folder and (result.record or result.files or result.deleted):
        task.journal.record(changed)
    if result.error:
        raise RepoMasterError(result.text)
    return Result(result.text, result.ok, result.record)


FILES = (run_command, read_background, stop_background, read_file, list_files, grep, write_file, edit_file)
