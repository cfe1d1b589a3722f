"""The file tools: their arguments, what is asked about them, and the line that each leaves on the screen."""

from repomaster.cmd.render.display import Display
from repomaster.cmd.render.safety import visible
from repomaster.cmd.workspace.approval import Action, ApprovalRequest
from repomaster.cmd.workspace.arguments import MAX_PATH, Arguments, flag, number, text
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.files import editing, reading
from repomaster.cmd.workspace.files.grep import GrepRequest, grep
from repomaster.cmd.workspace.outcome import Outcome
from repomaster.shared.checkpoints.recorder import Recorder
from repomaster.shared.messages import clip
from repomaster.shared.paths import Paths

_MAX_CONTENT = 2_000_000
_MAX_PATTERN = 2_000
_MAX_CONTEXT_LINES = 20


class FileTools:
    def __init__(self, boundary: Boundary, recorder: Recorder, paths: Paths, display: Display) -> None:
        self._boundary = boundary
        self._recorder = recorder
        self._paths = paths
        self._display = display

    def read_file(self, arguments: Arguments) -> Outcome:
        name = text(arguments, "path", MAX_PATH)
        start, end = number(arguments, "start"), number(arguments, "end")
        outcome = reading.read_file(self._boundary, name, start, end)
        self._step(f"Read {name}" + (f" from line {start}" if start and start > 1 else ""))
        return outcome

    def list_files(self, arguments: Arguments) -> Outcome:
        name = text(arguments, "path", MAX_PATH, default=".")
        outcome = reading.list_files(self._boundary, name)
        self._step(f"Listed {name}")
        return outcome

    def grep(self, arguments: Arguments) -> Outcome:
        search = GrepRequest(
            text(arguments, "pattern", _MAX_PATTERN),
            text(arguments, "path", MAX_PATH, default=".") or ".",
            text(arguments, "glob", _MAX_PATTERN, default=""),
            flag(arguments, "ignore_case"),
            min(max(number(arguments, "context") or 0, 0), _MAX_CONTEXT_LINES),
            flag(arguments, "files_only"),
        )
        self._display.progress("Searching")
        outcome = grep(self._boundary, self._paths, search)
        self._step(f"Searched for {search.pattern}" + (f" in {search.path}" if search.path != "." else ""))
        return outcome

    def plan_write(self, arguments: Arguments) -> Action:
        path = self._boundary.writable(text(arguments, "path", MAX_PATH))
        content = text(arguments, "content", _MAX_CONTENT)
        return self._action(editing.plan_write(path, self._boundary.label(path), content))

    def plan_edit(self, arguments: Arguments) -> Action:
        path = self._boundary.writable(text(arguments, "path", MAX_PATH))
        old, new = text(arguments, "old", _MAX_CONTENT), text(arguments, "new", _MAX_CONTENT)
        label = self._boundary.label(path)
        return self._action(editing.plan_edit(path, label, old, new, flag(arguments, "replace_all")))

    def _action(self, edit: editing.Edit) -> Action:
        if edit.after == edit.before:
            return Action(None, lambda: Outcome(f"{edit.label} already has that content; nothing changed."))
        verb, done = ("Create", "created") if edit.before is None else ("Edit", "edited")
        linked = editing.other_names(edit) > 0

        def carry_out() -> Outcome:
            self._recorder.before_write(self._boundary.writable_root(edit.path) or "", edit.path)
            editing.apply(edit)
            places = f" in {edit.places:,} places" if edit.places > 1 else ""
            said = f"{done.capitalize()} {edit.label}{places}."
            if linked:
                said += " It was a hard link and is now a file of its own; its other names keep the old text."
                self._display.notice(visible(said))
            return Outcome(said, record=f"{done} {edit.label}")

        title = f"{verb} {edit.label}" + (" (a hard link: its other names will not change)" if linked else "")
        return Action(ApprovalRequest("edit", title, editing.diff(edit), "diff"), carry_out)

    def _step(self, line: str) -> None:
        self._display.step(visible(clip(line, 200)))
