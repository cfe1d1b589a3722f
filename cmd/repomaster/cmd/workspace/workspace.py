"""Carries out one turn's tool calls in the work folder."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from repomaster.cmd.render.display import Display
from repomaster.cmd.render.safety import safe, visible
from repomaster.cmd.workspace import docker, editing, files, sandbox
from repomaster.cmd.workspace.approval import Gate
from repomaster.cmd.workspace.arguments import number, text
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.changes import Changes
from repomaster.cmd.workspace.checkout import checkout, is_remote, redact
from repomaster.cmd.workspace.outcome import Outcome, Refusal
from repomaster.cmd.workspace.shell import Shell
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths

_MAX_PATH = 4_096
_MAX_COMMAND = 30_000  # at four bytes a character, still under the kernel's limit for one argument
_MAX_CONTENT = 2_000_000
_SHOWN_LINES, _SHOWN_COLUMNS = 20, 300  # of a command's output, for the user
_UNDECODED = re.compile("[\ud800-\udfff]")

Arguments = Mapping[str, object]


class Workspace:
    """`task` identifies the conversation, so that `use_repository` finds its earlier working copy."""

    def __init__(
        self,
        folder: str,
        *,
        paths: Paths,
        display: Display,
        inputs: Sequence[str] = (),
        consent: bool = False,
        docker_image: str | None = None,
        command_seconds: float = 300,
        require_confinement: bool = False,
        task: str = "",
    ) -> None:
        self._paths = paths
        self._display = display
        self._image = docker_image
        self._seconds = command_seconds
        self._require_confinement = require_confinement
        self._task = task or folder
        self._actions = Gate(
            display,
            granted=consent,
            hint="Refused a command or edit: there is no terminal to ask on. Pass --yes to allow them.",
        )
        self._fetches = Gate(
            display,
            granted=False,
            hint="Refused a fetch: there is no terminal to ask on. Put the URL in your question.",
        )
        self._boundary = Boundary.around(folder, inputs, paths, os.environ)
        self._changes = {self.folder: Changes(self._boundary)}
        self._shell: Shell | None = None

    @property
    def folder(self) -> str:
        return self._boundary.folder

    def run(self, tool: str, arguments: dict[str, Any]) -> Outcome:
        tools: dict[str, Callable[[Arguments], Outcome]] = {
            "run_command": self._run_command,
            "read_file": self._read_file,
            "list_files": self._list_files,
            "write_file": self._write_file,
            "edit_file": self._edit_file,
            "use_repository": self._use_repository,
        }
        try:
            if tool not in tools:
                raise Refusal(f"There is no tool named {tool!r}.")
            if not isinstance(arguments, dict):
                raise Refusal("The arguments must be a JSON object.")
            outcome = tools[tool](arguments)
        except (RepoMasterError, UnicodeError) as error:
            outcome = Outcome(str(error), ok=False)
        except OSError as error:
            where = f"{self._boundary.label(str(error.filename))}: " if error.filename else ""
            outcome = Outcome(f"{where}{error.strerror or error}.", ok=False)
        # File names and contents need not be UTF-8, but what goes to a model must be.
        return outcome._replace(text=_UNDECODED.sub("\ufffd", outcome.text), record=visible(outcome.record))

    def permit(self, title: str, detail: str) -> bool:
        """Ask about something that neither --yes nor the approval of a command covers."""
        try:
            self._fetches.require(title, detail, "text")
        except Refusal:
            return False
        return True

    def changed(self) -> list[str]:
        """Relative to `folder`; a file in an earlier work folder of this turn has its whole path."""
        found = {path for changes in self._changes.values() for path in changes.paths()}
        return sorted(visible(self._boundary.label(path)) for path in found)

    def check_confinement(self) -> None:
        """Raise if commands cannot run in the way that the caller asked for."""
        if self._image:
            docker.require_engine()
        elif self._require_confinement and (reason := sandbox.problem()):
            raise RepoMasterError(f"Commands must be confined, but {reason}. Install it, or use Docker.")

    def _run_command(self, arguments: Arguments) -> Outcome:
        command = text(arguments, "command", _MAX_COMMAND)
        if not command.strip():
            raise Refusal("`command` is empty.")
        asked = number(arguments, "timeout")
        seconds = min(asked, self._seconds) if asked and asked > 0 else self._seconds
        if self._boundary.is_private(self.folder) or not os.path.isdir(self.folder):
            raise Refusal(f"The work folder {self.folder} is missing or private, so no command runs there.")
        self._actions.require(self._command_title(), command, "bash")

        brief = " ".join(command.split())
        brief = brief if len(brief) <= 80 else f"{brief[:77]}..."
        self._display.progress(f"Running {visible(brief)}")
        repositories = self._changes[self.folder].before_command().repositories
        self._shell = self._shell or Shell(
            self._boundary, self._paths, repositories, self._image, self._display
        )
        status, output = self._shell.run(command, seconds)

        ending = f"timed out after {seconds:g} s" if status is None else f"exit {status}"
        shown = "\n".join(line[:_SHOWN_COLUMNS] for line in safe(output).splitlines()[-_SHOWN_LINES:])
        self._display.show(ending.capitalize(), shown, "text")
        if status and "Read-only file system" in output:
            output += "\nCommands can write only in the work folder and /tmp. Inputs and .git are read-only."
        return Outcome(f"{output or '(no output)'}\n[{ending}]", status == 0, f"ran `{brief}` ({ending})")

    def _command_title(self) -> str:
        try:
            if not self._shell:
                self.check_confinement()
        except RepoMasterError as error:
            self._display.notice(str(error))  # the model might not pass it on
            raise
        if self._image:
            return f"Run in {self.folder} (in a {self._image} container)"
        if reason := sandbox.problem():
            return f"Run in {self.folder} (unconfined, with all your rights: {reason})"
        return f"Run in {self.folder}"

    def _read_file(self, arguments: Arguments) -> Outcome:
        name = text(arguments, "path", _MAX_PATH)
        return files.read_file(self._boundary, name, number(arguments, "start"), number(arguments, "end"))

    def _list_files(self, arguments: Arguments) -> Outcome:
        return files.list_files(self._boundary, text(arguments, "path", _MAX_PATH, default="."))

    def _write_file(self, arguments: Arguments) -> Outcome:
        path = self._boundary.writable(text(arguments, "path", _MAX_PATH))
        content = text(arguments, "content", _MAX_CONTENT)
        return self._apply(editing.plan_write(path, self._boundary.label(path), content))

    def _edit_file(self, arguments: Arguments) -> Outcome:
        path = self._boundary.writable(text(arguments, "path", _MAX_PATH))
        old, new = text(arguments, "old", _MAX_CONTENT), text(arguments, "new", _MAX_CONTENT)
        return self._apply(editing.plan_edit(path, self._boundary.label(path), old, new))

    def _apply(self, edit: editing.Edit) -> Outcome:
        if edit.after == edit.before:
            return Outcome(f"{edit.label} already has that content; nothing changed.")
        verb, done = ("Create", "created") if edit.before is None else ("Edit", "edited")
        self._actions.require(f"{verb} {edit.label}", editing.diff(edit), "diff")
        self._changes[self.folder].before_write(edit.path)
        editing.apply(edit)
        return Outcome(f"{done.capitalize()} {edit.label}.", record=f"{done} {edit.label}")

    def _use_repository(self, arguments: Arguments) -> Outcome:
        url = text(arguments, "url", _MAX_PATH).strip()
        # A local repository would bring in files from outside the work folder.
        if not is_remote(url) or os.path.exists(url):
            raise Refusal("`url` must be a remote git URL, such as https://HOST/OWNER/NAME.git.")
        self._actions.require("Clone and work in", redact(url), "text")
        copy = checkout(url, self._paths, self._task, self._display)

        # The files that the task is about often lie in the folder where it began.
        earlier = self._boundary
        inputs = tuple(path for path in (*earlier.inputs, earlier.folder) if path != copy)
        self._boundary = earlier._replace(folder=copy, inputs=inputs)
        self._changes.setdefault(copy, Changes(self._boundary))
        self._shell = None
        listing = files.list_files(self._boundary, ".").text
        return Outcome(
            f"The work folder is now {copy}. Still readable: {', '.join(inputs)}.\n{listing}",
            record=f"worked on {redact(url)} in {copy}",
        )
