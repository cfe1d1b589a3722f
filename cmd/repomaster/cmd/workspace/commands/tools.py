"""The tools that run commands: what is asked about them, and what the user and the model see of them."""

import codecs
import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import NamedTuple

from repomaster.cmd.process import Finished
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.safety import visible
from repomaster.cmd.workspace.approval import Action, ApprovalRequest
from repomaster.cmd.workspace.arguments import Arguments, flag, number, text
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.commands import advice
from repomaster.cmd.workspace.commands.background import Job, Jobs, JobState
from repomaster.cmd.workspace.commands.shell import Shell, run_outside
from repomaster.cmd.workspace.outcome import Outcome, Refusal
from repomaster.cmd.workspace.sandbox import bubblewrap, docker, git_layout
from repomaster.cmd.workspace.sandbox.network import PrivateNetwork
from repomaster.shared.checkpoints.recorder import Recorder
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.turn import Permissions

_MAX_COMMAND = 30_000  # at four bytes a character, still under the kernel's limit for one argument
_MAX_JOBS = 8
_START_SECONDS = 3  # for a background command to fail or to say that it listens
_BROKEN_SANDBOX = "[The sandbox does not work here, so this ran with all the user's rights.]"
_GIT_WRITE = "may change git's commits, branches and index, but not its hooks or configuration"


class _Call(NamedTuple):
    command: str
    seconds: float
    git_write: bool
    background: bool
    outside: bool


class CommandTools:
    """The commands of one turn. `close` ends those that still run, unless `jobs` are a chat's."""

    def __init__(
        self,
        recorder: Recorder,
        paths: Paths,
        display: Display,
        permissions: Permissions,
        seconds: float,
        jobs: Jobs | None = None,
    ) -> None:
        self._recorder = recorder
        self._paths = paths
        self._display = display
        self._permissions = permissions
        self._seconds = seconds
        self._shells: dict[str, Shell] = {}  # by work folder
        self._jobs, self._owns_jobs = jobs or Jobs("turn"), jobs is None
        self._prepared = False

    @property
    def any_running(self) -> bool:
        return bool(self._jobs.running())

    def plan(self, boundary: Boundary, arguments: Arguments) -> Action:
        call = self._checked(arguments)
        for folder in boundary.writable_roots:
            if boundary.hidden.is_hidden(folder) or not os.path.isdir(folder):
                raise Refusal(f"The folder {folder} is missing or private, so no command runs.")
        if self._needs_no_question(boundary, call):
            return Action(None, lambda: self._inspect(boundary, call))
        if not self._prepared:
            self._prepare_confinement()
        return Action(self._request(boundary, call), lambda: self._carry_out(boundary, call))

    def fetch(self, arguments: Arguments) -> Outcome:
        from repomaster.cmd.workspace.commands import own_server  # loads psutil and HTTP

        url = text(arguments, "url", _MAX_COMMAND)
        self._display.notice(f"Reading: {visible(url)}")
        return own_server.fetch(self._jobs, url)

    def read_background(self, arguments: Arguments) -> Outcome:
        job_number, job = self._job(arguments)
        self._display.step(f"Read the output of {_brief(job.command)}")
        return self._report(job_number, job.read(min(number(arguments, "wait") or 0, self._seconds)))

    def stop_background(self, arguments: Arguments) -> Outcome:
        job_number, job = self._job(arguments)
        self._display.step(f"Stopped {_brief(job.command)}")
        job.stop()
        return self._report(job_number, job.read(0))

    def take_new_packages(self) -> list[str]:
        return sorted({name for shell in self._shells.values() for name in shell.scratch.take_new_packages()})

    def close(self) -> None:
        for command in self._jobs.stop() if self._owns_jobs else ():
            self._display.step(f"Stopped {_brief(command)}")

    def _checked(self, arguments: Arguments) -> _Call:
        asked = number(arguments, "timeout")
        call = _Call(
            text(arguments, "command", _MAX_COMMAND),
            min(asked, self._seconds) if asked and asked > 0 else self._seconds,
            *(flag(arguments, name) for name in ("git_write", "background", "outside_sandbox")),
        )
        if not call.command.strip():
            raise Refusal("`command` is empty.")
        if call.background and (call.git_write or call.outside):
            raise Refusal("A command with git_write or outside_sandbox cannot run in the background.")
        if call.background and len(self._jobs.running()) >= _MAX_JOBS:
            raise Refusal(f"{_MAX_JOBS} background commands are running. Stop one with stop_background.")
        if call.outside and not self._may_leave_sandbox:
            raise Refusal(
                "The user wants every command confined or offline, so none runs outside the sandbox."
            )
        return call

    @property
    def _may_leave_sandbox(self) -> bool:
        permissions = self._permissions
        return not (permissions.no_network or permissions.require_confinement or permissions.docker_image)

    def _needs_no_question(self, boundary: Boundary, call: _Call) -> bool:
        if "git" not in call.command or call.background or call.outside or self._permissions.docker_image:
            return False
        from repomaster.cmd.workspace.commands.inspection import only_inspects  # loads a shell grammar

        # Outside a repository, `git diff` compares any two files.
        return (
            only_inspects(call.command)
            and git_layout.enclosing(boundary.folder) is not None
            and not bubblewrap.read_only_problem()
        )

    def _prepare_confinement(self) -> None:
        """Raise if commands cannot run in the way that the user asked for."""
        permissions = self._permissions
        try:
            if permissions.docker_image:
                docker.require_engine()
            elif (reason := bubblewrap.problem()) and permissions.no_network:
                raise RepoMasterError(f"Commands must have no network, so none can run: {reason}.")
            elif reason and permissions.require_confinement:
                raise RepoMasterError(f"Commands must be confined, but {reason}. Install it, or use Docker.")
            elif permissions.no_network and not self._jobs.network:
                self._jobs.network = PrivateNetwork(bubblewrap.executable())
        except RepoMasterError as error:
            self._display.notice(str(error))  # the model might not pass it on
            raise
        self._prepared = True

    def _request(self, boundary: Boundary, call: _Call) -> ApprovalRequest:
        permissions, image = self._permissions, self._permissions.docker_image
        if call.outside:
            title = f"Run OUTSIDE THE SANDBOX in {boundary.folder} (with all your rights, keys and logins)"
            return ApprovalRequest("outside", title, call.command, "bash")
        unconfined = "" if image else bubblewrap.problem()
        obstacle = "" if image else bubblewrap.read_only_problem()
        read_only = permissions.read_only and not obstacle
        notes = [
            unconfined and f"unconfined, with all your rights: {unconfined}",
            image and f"in a {image} container",
            read_only and "read-only",
            call.git_write and ("may change git's data" if unconfined else _GIT_WRITE),
            call.background and f"in the background until the {self._jobs.lifetime} ends",
            (permissions.no_network or read_only) and "no network",
        ]
        said = "; ".join(note for note in notes if isinstance(note, str) and note)
        title = f"Run in {boundary.folder}" + (f" ({said})" if said else "")
        if call.git_write:
            return ApprovalRequest("git", title, call.command, "bash")
        kind = "read-only command" if read_only else "command"
        return ApprovalRequest(
            kind, title, call.command, "bash", "" if unconfined else call.command, obstacle
        )

    def _inspect(self, boundary: Boundary, call: _Call) -> Outcome:
        self._display.show(f"Run in {boundary.folder} (read-only)", call.command, "bash")
        permissions = Permissions(read_only=True)
        shell = Shell(boundary, self._paths, (), permissions, None, self._display, python=False)
        with _starting():
            # Git matches patterns itself, and the shell could make an option of a file's name.
            finished = shell.run(
                f"set -f; {call.command}", call.seconds, self._live_output(), git_write=False
            )
        return self._outcome(call, finished, [])

    def _carry_out(self, boundary: Boundary, call: _Call) -> Outcome:
        self._display.progress(f"Running {_brief(call.command)}")
        permissions = self._permissions
        # A read-only command has nothing to take back, and what changes meanwhile is the user's doing.
        git_entries = () if permissions.read_only else self._checkpoint(boundary, call)
        if call.outside:
            finished = run_outside(call.command, boundary.folder, call.seconds, self._live_output())
            return self._outcome(call, finished, [])
        with _starting():
            if boundary.folder not in self._shells:
                self._shells[boundary.folder] = Shell(
                    boundary, self._paths, git_entries, permissions, self._jobs.network, self._display
                )
            shell = self._shells[boundary.folder]
            if call.background:
                return self._start(shell, call.command)
            finished = shell.run(call.command, call.seconds, self._live_output(), git_write=call.git_write)
        if shell.confined:
            causes = advice.blocked_by_sandbox(call.command, finished, shell, call.git_write)
            return self._outcome(call, finished, list(causes))
        outcome = self._outcome(call, finished, [])
        # The model was told of a sandbox, if one is installed.
        return (
            outcome._replace(text=f"{_BROKEN_SANDBOX}\n{outcome.text}") if shutil.which("bwrap") else outcome
        )

    def _checkpoint(self, boundary: Boundary, call: _Call) -> frozenset[str]:
        unconfined = call.outside or bool(not self._permissions.docker_image and bubblewrap.problem())
        return self._recorder.before_command(
            boundary.writable_roots,
            "" if call.background else call.command,
            background=call.background or self.any_running,
            may_move_head=call.git_write or unconfined,
        )

    def _outcome(self, call: _Call, finished: Finished, causes: list[str]) -> Outcome:
        """`causes` say what the sandbox stopped. The user sees the first sentence of each."""
        ending = (
            f"timed out after {call.seconds:g} s" if finished.status is None else f"exit {finished.status}"
        )
        told = [cause.partition(". ")[0].rstrip(".") for cause in causes]
        self._display.show(". ".join([ending.capitalize(), *told]), "", "text")
        hints = [*causes, *advice.left_running(call.command, finished)]
        if causes and self._may_leave_sandbox and not self._permissions.read_only:
            hints.append("If the task needs that, set outside_sandbox=true, and the user is asked.")
        report = "\n".join([finished.output or "(no output)", *hints, f"[{ending}]"])
        where = " outside the sandbox" if call.outside else ""
        return Outcome(report, finished.status == 0, f"ran `{call.command}` ({ending}){where}")

    def _live_output(self) -> Callable[[bytes], None]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a chunk can end inside a character
        return lambda chunk: self._display.output(decoder.decode(chunk))

    def _start(self, shell: Shell, command: str) -> Outcome:
        self._jobs.started.append(job := shell.start(command))
        outcome = self._report(len(self._jobs.started), job.read(_START_SECONDS))
        return outcome._replace(record=f"started `{command}` in the background")

    def _report(self, job_number: int, state: JobState) -> Outcome:
        if output := state.finished.output:
            self._display.output(f"{output}\n")
        status = state.finished.status
        if state.running:
            ending = f"runs until stop_background, or until this {self._jobs.lifetime} ends"
        else:
            ending = "was stopped" if status is None else f"ended with exit {status}"
        return Outcome(f"{output or '(no new output)'}\n[job {job_number} {ending}]", not status)

    def _job(self, arguments: Arguments) -> tuple[int, Job]:
        job_number = number(arguments, "job") or len(self._jobs.started)
        if not 1 <= job_number <= len(self._jobs.started):
            raise Refusal(f"There is no such job. Jobs end when their {self._jobs.lifetime} ends.")
        return job_number, self._jobs.started[job_number - 1]


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except subprocess.SubprocessError:  # all that is known of a failure between fork and exec
        raise Refusal("The command was not run, because it could not be cut off from the network.") from None


def _brief(command: str) -> str:
    return visible(clip(" ".join(command.split()), 80))
