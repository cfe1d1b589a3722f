"""The client's half of one turn: it shows the stream and runs the tools that act on the user's files."""

import contextlib
import os
import select
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from repomaster.cmd import client
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import IncompleteAnswer, RepoMasterError, UsageError
from repomaster.shared.identity import current_terminal
from repomaster.shared.messages import check_size, clip, well_formed
from repomaster.shared.naming import Address, current_folder, project_root
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.events import Approve, GoOn, ReadTyped, RunTool, Text, Tick, Working
from repomaster.shared.protocol.turn import (
    Answer,
    Ask,
    ClientState,
    Decision,
    Permissions,
    Place,
    ToolResult,
    Typed,
    unanswered,
)
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.report import Reporter

if TYPE_CHECKING:
    from repomaster.cmd.workspace.commands.background import Jobs
    from repomaster.cmd.workspace.workspace import Workspace

_NONE_GRANTED = Permissions()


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
        return Place(folder, cwd, folder if address.mode == "repository_agent" else "", files, implied=True)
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
    paths: Paths,
    ask: Ask,
    display: Display,
    *,
    watch: Callable[[], None] = lambda: None,
    typed: Callable[[], str] = str,
    permissions: Permissions = _NONE_GRANTED,
    jobs: "Jobs | None" = None,
) -> Any:
    """The Answer, or a dry run's request. `watch` runs at each tick; `typed` gives what was typed meanwhile.

    Background commands join `jobs`, and without them end with the turn.
    """
    check_size(ask.question)
    ask = ask._replace(client=_client_state(permissions, jobs))
    turn = _ClientTurn(paths, ask, display, jobs)

    def listen(event: object) -> AnyMessage | None:
        if isinstance(event, Tick):
            watch()
        return Typed(typed()) if isinstance(event, ReadTyped) else turn.handle(event)

    with contextlib.closing(turn):
        try:
            return client.request(paths, ask, display, listen)
        except KeyboardInterrupt:
            turn.list_changes()
            raise
        except client.DaemonGone as error:
            if ask.dry_run:
                raise
            turn.list_changes()
            return turn.rescue(str(error))


def _client_state(permissions: Permissions, jobs: "Jobs | None") -> ClientState:
    """Whether an installed bubblewrap works is left to the first command, as trying costs a process."""
    running = jobs.running() if jobs else {}
    return ClientState(
        permissions,
        is_terminal(sys.stdin) or is_terminal(sys.stderr),
        any(os.access(f"{folder}/bwrap", os.X_OK) for folder in os.environ.get("PATH", "").split(":")),
        well_formed(os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX", "")),
        tuple(f"{number} is `{clip(job.command, 200)}`" for number, job in running.items()),
        current_terminal(),
    )


class _ClientTurn:
    def __init__(self, paths: Paths, ask: Ask, display: Display, jobs: "Jobs | None") -> None:
        self._paths, self._ask, self._display, self._jobs = paths, ask, display, jobs
        self._id, self._place = "", ask.place
        self._workspace: Workspace | None = None
        self._shown: list[str] = []
        self._last_call = "", ToolResult("", ok=False)
        self._has_no_limit = False

    def handle(self, event: object) -> AnyMessage | None:
        if isinstance(event, Text):
            self._shown.append(event.text)
            self._display.text(event.text)
        elif isinstance(event, Working):
            self._id = event.turn
            self._place = Place(**event.place)._replace(inputs=tuple(event.place["inputs"]))
        elif isinstance(event, Approve):
            return self._open().approve(event)
        elif isinstance(event, GoOn):
            return self._go_on(event.limit)
        elif isinstance(event, RunTool):
            with _exit_on_hangup():
                self._last_call = event.call, self._open().run(event)
            return self._last_call[1]
        return None

    def list_changes(self) -> None:
        if self._workspace and (changed := self._workspace.changed()):
            self._display.notice(f"Made or changed before the interruption: {clip(', '.join(changed), 1000)}")

    def rescue(self, cause: str) -> Any:
        """The journal has every step but the last. A new daemon stores that, and the text that was shown."""
        from repomaster.shared.protocol.journal import Rescue

        ask, text = self._ask._replace(question="", images=()), "".join(self._shown)
        if ask.history and self._id:
            self._display.progress("Storing the unfinished answer")
            try:
                return client.request(
                    self._paths, Rescue(ask, self._id, cause, text, *self._last_call), self._display
                )
            except RepoMasterError as error:
                self._display.notice(f"Warning: Failed to save conversation history: {error}")
        answer = unanswered(ask, cause, text)
        answer |= {"files": list(self._last_call[1].files), "deleted": list(self._last_call[1].deleted)}
        return answer

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()

    def _go_on(self, limit: str) -> Decision:
        if self._has_no_limit:
            return Decision("allowed")
        answer = self._display.approve(
            f"The task has taken {limit}. Go on for as long again?", "", "text", group="steps"
        )
        self._has_no_limit = answer.kind == "turn"
        return Decision("allowed" if answer.kind in ("once", "turn") else "refused", answer.instead)

    def _open(self) -> "Workspace":
        if self._workspace is None:
            from repomaster.cmd.workspace.workspace import Workspace

            self._workspace = Workspace(
                self._place,
                paths=self._paths,
                display=self._display,
                settings=self._ask.settings,
                permissions=self._ask.client.permissions,
                address=self._ask.address,
                turn=self._id if self._ask.history else "",
                jobs=self._jobs,
            )
        return self._workspace


def completed(result: Answer) -> str:
    """The answer's text. Any other ending is raised."""
    if result["status"] == "complete":
        return result["answer"]
    cause = result["error"] or result["status"]
    raise IncompleteAnswer(cause, result["answer"]) if result["answer"] else RepoMasterError(cause)


def stop_if_reader_left() -> None:
    """After `| head` has gone, a silent model must not go on costing money until its next word."""
    if hasattr(select, "poll"):  # Apple's Python has none
        poller = select.poll()
        poller.register(1, 0)
        # On macOS a terminal gives POLLNVAL, which says nothing of its reader.
        if any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0)):
            raise BrokenPipeError


@contextlib.contextmanager
def _exit_on_hangup() -> Iterator[None]:
    """Dying on the spot would leave the turn's checkpoint unfinished."""
    import signal
    import threading

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if on_main_thread and signal.getsignal(n) == signal.SIG_DFL
    ]
    for number in fatal:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
