"""The client's side of one turn's tool calls: it checks each, asks about it and carries it out."""

import base64
import os
import re
from collections.abc import Callable

from repomaster.cmd.render.display import Display
from repomaster.cmd.render.safety import visible
from repomaster.cmd.workspace import closing
from repomaster.cmd.workspace.approval import Action, ApprovalRequest, Approvals
from repomaster.cmd.workspace.arguments import MAX_PATH, Arguments, text
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.checkout import checkout, is_remote, redact
from repomaster.cmd.workspace.commands.background import Jobs
from repomaster.cmd.workspace.commands.tools import CommandTools
from repomaster.cmd.workspace.files import reading
from repomaster.cmd.workspace.files.tools import FileTools
from repomaster.cmd.workspace.outcome import Outcome, Refusal
from repomaster.shared.checkpoints.recorder import Recorder
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.events import Approve, RunTool
from repomaster.shared.protocol.turn import Decision, Permissions, Place, ToolResult
from repomaster.shared.settings import Settings

_UNDECODED = re.compile("[\ud800-\udfff]")
_FAILURES = (RepoMasterError, UnicodeError, OSError)


class Workspace:
    """`address` names the conversation, so that `use_repository` finds its earlier working copy.

    Checkpoints are filed under `turn`. Without one, none are kept.
    """

    def __init__(
        self,
        place: Place,
        *,
        paths: Paths,
        display: Display,
        settings: Settings,
        permissions: Permissions,
        address: Address,
        turn: str = "",
        jobs: Jobs | None = None,
    ) -> None:
        if not settings.command_network:
            permissions = permissions._replace(no_network=True)
        self._paths = paths
        self._display = display
        self._address = address
        self._recorder = Recorder(paths, address if turn else None, turn, display.notice)
        self._approvals = Approvals(display, paths, permissions, settings.allowed_commands)
        self._commands = CommandTools(
            self._recorder, paths, display, permissions, settings.limits.command_seconds, jobs
        )
        self._approved: dict[tuple[str, str], Action] = {}  # by call and tool
        self._closed = False
        if permissions.read_only and not os.path.isdir(place.output):
            place = place._replace(output="")
        for folder in filter(None, (place.folder, place.output)):
            os.makedirs(folder, exist_ok=True)
        self._enter(Boundary(place.folder, place.inputs, paths, place.output))

    @property
    def folder(self) -> str:
        return self._boundary.folder

    def approve(self, asked: Approve) -> Decision:
        if asked.effect not in ("writes", "runs"):
            return self._approvals.decide(ApprovalRequest(asked.effect, asked.title, asked.detail))
        try:
            action = self._plan(asked.tool, asked.arguments)
        except _FAILURES as error:
            return Decision("invalid", self._report_failure(asked.tool, error))
        decision = self._approvals.decide(action.request) if action.request else Decision("allowed")
        if decision.verdict == "allowed":
            self._approved[asked.call, asked.tool] = action
        return decision

    def run(self, call: RunTool) -> ToolResult:
        try:
            outcome, error = self._carry_out(call), False
        except _FAILURES as failure:
            outcome, error = Outcome(self._report_failure(call.tool, failure), ok=False), True
        finally:
            self._recorder.after(self._commands.any_running)
        changed, deleted = self._recorder.changed()
        return ToolResult(
            _valid_text(outcome.text),
            outcome.ok,
            _valid_text(outcome.record),
            self.folder,
            tuple(self._labels(changed)),
            error,
            tuple(self._labels(deleted)),
            base64.b64encode(outcome.image).decode(),
        )

    def changed(self) -> list[str]:
        """The files that were made or changed. One outside `folder` has its whole path."""
        return self._labels(self._recorder.changed()[0])

    def deleted(self) -> list[str]:
        return self._labels(self._recorder.changed()[1])

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            self._commands.close()
        finally:
            self._recorder.close()
        packages = closing.about_packages(self._commands.take_new_packages())
        results = closing.about_results(self._boundary, self._paths, self._recorder.changed()[0])
        for notice in filter(None, (packages, results)):
            self._display.notice(visible(notice))

    def _enter(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._files = FileTools(boundary, self._recorder, self._paths, self._display)

    def _plan(self, tool: str, arguments: Arguments) -> Action:
        match tool:
            case "run_command":
                return self._commands.plan(self._boundary, arguments)
            case "write_file":
                return self._files.plan_write(arguments)
            case "edit_file":
                return self._files.plan_edit(arguments)
            case "use_repository":
                return self._plan_clone(arguments)
        raise Refusal(f"There is no tool named {tool!r}.")

    def _carry_out(self, call: RunTool) -> Outcome:
        without_approval: dict[str, Callable[[Arguments], Outcome]] = {
            "read_file": self._files.read_file,
            "list_files": self._files.list_files,
            "grep": self._files.grep,
            "read_background": self._commands.read_background,
            "stop_background": self._commands.stop_background,
            "fetch_page": self._commands.fetch,
        }
        if call.tool in without_approval:
            return without_approval[call.tool](call.arguments)
        if not (action := self._approved.pop((call.call, call.tool), None)):
            raise Refusal(f"This call of {call.tool!r} was not approved.")
        return action.carry_out()

    def _plan_clone(self, arguments: Arguments) -> Action:
        url = text(arguments, "url", MAX_PATH).strip()
        # A local repository would bring in files from outside the work folder.
        if not is_remote(url) or os.path.exists(url):
            raise Refusal("`url` must be a remote git URL, such as https://HOST/OWNER/NAME.git.")
        return Action(ApprovalRequest("clone", "Clone and work in", redact(url)), lambda: self._move_to(url))

    def _move_to(self, url: str) -> Outcome:
        copy = checkout(url, self._paths, self._address.relative_path, self._display)
        # The files that the task is about often lie in the folder where it began.
        earlier = self._boundary
        inputs = tuple(path for path in (*earlier.inputs, earlier.folder) if path != copy)
        self._enter(Boundary(copy, inputs, self._paths, earlier.output))
        listing = reading.list_files(self._boundary, ".").text
        return Outcome(
            f"The work folder is now {copy}. Still readable: {', '.join(inputs)}.\n{listing}",
            record=f"worked on {redact(url)} in {copy}",
        )

    def _labels(self, paths: list[str]) -> list[str]:
        return sorted(visible(self._boundary.label(path)) for path in paths)

    def _report_failure(self, tool: str, error: Exception) -> str:
        """The user sees its first sentence, and the model gets all of it."""
        reason = str(error)
        if isinstance(error, OSError):
            where = f"{self._boundary.label(str(error.filename))}: " if error.filename else ""
            reason = f"{where}{error.strerror or error}."
        self._display.step(visible(clip(f"{tool} failed: {reason.partition('. ')[0]}", 200)))
        return _valid_text(reason)


def _valid_text(text: str) -> str:
    """File names and contents need not be UTF-8, but what goes to a model must be."""
    return _UNDECODED.sub("\ufffd", text)
