"""The client's half of one turn: it shows the stream and runs the tools that act on the user's files."""

import os
import select
import signal
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from repomaster.cmd import client
from repomaster.cmd.render.display import Display
from repomaster.shared.errors import IncompleteAnswer, RepoMasterError, UsageError
from repomaster.shared.messages import check_size, clip
from repomaster.shared.naming import Address, current_folder, project_root
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.events import RunTool, Text, Tick
from repomaster.shared.protocol.turn import Answer, Ask, Place, ToolResult
from repomaster.shared.report import Reporter

if TYPE_CHECKING:
    from repomaster.cmd.workspace import Workspace


def find_place(
    paths: Paths, address: Address, repository: str | None, inputs: Sequence[str], reporter: Reporter
) -> Place:
    """The work folder for a turn. A URL is cloned here, and each conversation gets a copy of its own."""
    cwd = current_folder()
    files = tuple(os.path.abspath(os.path.expanduser(path)) for path in inputs)
    for path in files:
        if not os.path.exists(path):
            raise UsageError(f"The input {path} does not exist.")
    if not repository:
        folder = cwd if address.mode == "general_assistant" else project_root(cwd) or cwd
        return Place(folder, cwd, folder if address.mode == "repository_agent" else "", files)
    folder, label = open_repository(paths, repository, address.relative_path, reporter)
    return Place(folder, cwd, label, files)


def open_repository(paths: Paths, repository: str, task: str, reporter: Reporter) -> tuple[str, str]:
    """The folder of a path or URL, and the name under which it may be stored."""
    from repomaster.cmd.workspace.checkout import checkout, is_url, redact

    if is_url(repository):
        return checkout(repository, paths, task, reporter), redact(repository)
    folder = os.path.abspath(os.path.expanduser(repository))
    if not os.path.isdir(folder):
        raise UsageError(f"The repository {repository} is neither a folder nor a git URL.")
    return folder, folder


def run_turn(
    paths: Paths, ask: Ask, display: Display, *, watch: Callable[[], None] = lambda: None, **permissions: Any
) -> Any:
    """The Answer, or a dry run's request. `watch` runs at each tick; `permissions` go to the Workspace."""
    check_size(ask.question)
    workspace: Workspace | None = None
    chunks: list[str] = []
    results: list[ToolResult] = []

    def listen(event: object) -> ToolResult | None:
        nonlocal workspace
        if isinstance(event, Text):
            chunks.append(event.text)
            display.text(event.text)
        elif isinstance(event, Tick):
            watch()
        elif isinstance(event, RunTool):
            workspace = workspace or _open_workspace(paths, ask, display, permissions)
            results.append(_run_tool(workspace, event))
            return results[-1]
        return None

    def list_changes() -> None:
        if workspace and (changed := workspace.changed()):
            display.notice(f"Made or changed before the interruption: {clip(', '.join(changed), 1000)}")

    try:
        return client.request(paths, ask, display, listen)
    except KeyboardInterrupt:
        list_changes()
        raise
    except client.DaemonGone as error:
        if ask.dry_run:
            raise
        from repomaster.cmd.rescue import rescue

        list_changes()
        return rescue(paths, ask, str(error), "".join(chunks), results, display)


def completed(result: Answer) -> str:
    """The answer's text. Any other ending is raised."""
    if result["status"] == "complete":
        return result["answer"]
    cause = result["error"] or result["status"]
    raise IncompleteAnswer(cause, result["answer"]) if result["answer"] else RepoMasterError(cause)


def stop_if_reader_left() -> None:
    """After `| head` has gone, a silent model must not go on costing money until its next word."""
    poller = select.poll()
    poller.register(1, 0)
    if poller.poll(0):
        raise BrokenPipeError


def _open_workspace(paths: Paths, ask: Ask, display: Display, permissions: dict[str, Any]) -> "Workspace":
    from repomaster.cmd.workspace import Workspace

    os.makedirs(ask.place.folder, exist_ok=True)  # the API's `work_dir` is made when it is first needed
    return Workspace(
        ask.place.folder,
        paths=paths,
        display=display,
        inputs=ask.place.inputs,
        task=ask.address.relative_path,
        command_seconds=ask.settings.limits.command_seconds,
        **permissions,
    )


def _run_tool(workspace: "Workspace", call: RunTool) -> ToolResult:
    if call.tool == "permit":
        return ToolResult("", workspace.permit(**call.arguments))

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    # Dying on the spot would leave a command's processes running.
    on_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if on_main_thread and signal.getsignal(n) == signal.SIG_DFL
    ]
    for number in fatal:
        signal.signal(number, leave)
    try:
        outcome = workspace.run(call.tool, call.arguments)
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
    return ToolResult(outcome.text, outcome.ok, outcome.record, workspace.folder, tuple(workspace.changed()))
