"""The tools that the client carries out, as it has the user's folder, environment and terminal."""

import base64
from typing import Any
from urllib.parse import urlsplit

from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Changed, Read
from repomaster.daemon.models.protocol import Image
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, tool
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.images import image_type
from repomaster.shared.protocol.events import RunTool
from repomaster.shared.protocol.turn import ToolResult

_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "::1", "::")
_MAX_IMAGES = 4  # in a prompt; the journal keeps none


@tool(Effect.RUNS)
async def run_command(
    task: Task,
    command: str,
    git_write: bool = False,
    background: bool = False,
    outside_sandbox: bool = False,
    timeout: int = 0,
) -> Result:
    """Run a command in a new shell in the work folder, without input. Set `git_write` for one that changes
    .git (add, commit, restore, switch, stash, pull). Set `background` for a server. Set `outside_sandbox`
    only for one that needs the user's logins or more of the machine, such as git push. `pip install` goes into
    this task's own environment. `timeout` is in seconds."""
    options = {"git_write": git_write, "background": background, "timeout": timeout}
    return await _in_client(task, "run_command", command=command, outside_sandbox=outside_sandbox, **options)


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
    """Read a text file with line numbers, or only its lines from `start` to `end`. Or look at an image."""
    result = await _in_client(task, "read_file", path=path, start=start, end=end)
    await task.saw([path])
    return result


@tool(Effect.READS)
async def list_files(task: Task, path: str = ".") -> Result:
    """List what a folder holds."""
    return await _in_client(task, "list_files", path=path)


@tool(Effect.READS)
async def grep(
    task: Task,
    pattern: str,
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    context: int = 0,
    files_only: bool = False,
) -> Result:
    """Find the lines that match a Python regular expression, with `context` lines around each, or only the
    files. `glob` is such as *.py."""
    options = {"ignore_case": ignore_case, "context": context, "files_only": files_only}
    return await _in_client(task, "grep", pattern=pattern, path=path, glob=glob, **options)


@tool(Effect.WRITES)
async def write_file(task: Task, path: str, content: str) -> Result:
    """Create a file in the work folder, or replace all of one."""
    async with task.changing(path):
        return await _in_client(task, "write_file", path=path, content=content)


@tool(Effect.WRITES)
async def edit_file(task: Task, path: str, old: str, new: str, replace_all: bool = False) -> Result:
    """Replace `old` by `new` in a file. `old` has no line numbers, and occurs once unless `replace_all`."""
    async with task.changing(path):
        return await _in_client(task, "edit_file", path=path, old=old, new=new, replace_all=replace_all)


@tool(Effect.WRITES)
async def use_repository(task: Task, url: str) -> Result:
    """Clone a git repository and make a copy of it the work folder for every later tool."""
    return await _in_client(task, "use_repository", url=url)


def is_for_own_server(task: Task, url: str) -> bool:
    """Whether the client fetches this URL, which it does only from a port that a background command opened."""
    try:
        parts = urlsplit(url.strip())
        is_allowed_anyway = any(entry.strip().endswith(f":{parts.port}") for entry in task.settings.web.allow)
    except ValueError:
        return False
    return (
        parts.scheme == "http"
        and parts.hostname in _LOOPBACK
        and not is_allowed_anyway
        and task.may_have_jobs
    )


async def fetch_from_own_server(task: Task, url: str) -> str:
    task.record_once(Read("local"))
    return (await _in_client(task, "fetch_page", url=url.strip())).text


async def _in_client(task: Task, name: str, **arguments: Any) -> Result:
    result = await task.client.request(RunTool(name, arguments, str(task.call)), ToolResult)
    changed = Changed(result.folder, result.files, result.deleted)
    if result.folder and (result.record or result.files or result.deleted):
        task.journal.record(changed)
    if result.error:
        raise RepoMasterError(result.text)
    if result.image:
        data = base64.b64decode(result.image)
        task.images[progress.reference(task.journal, task.call)] = Image(image_type(data), data)
        task.images = dict(list(task.images.items())[-_MAX_IMAGES:])
        return Result(f"{result.text} If it does not follow this step, read it again to see it.")
    return Result(result.text, result.ok, result.record)


FILES = (run_command, read_background, stop_background, read_file, list_files, grep, write_file, edit_file)
