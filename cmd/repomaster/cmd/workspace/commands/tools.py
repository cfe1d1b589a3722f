"""The tools that run commands: what is asked about them, and what the user and the model see of them."""

import codecs
import os
import subprocess
from collections.abc import Callable

from repomaster.cmd.render.display import Display
from repomaster.cmd.render.safety import visible
from repomaster.cmd.workspace.approval import Action, Request
from repomaster.cmd.workspace.arguments import Arguments, flag, number, text
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.commands.advice import advice
from repomaster.cmd.workspace.commands.background import Job, JobState
from repomaster.cmd.workspace.commands.shell import Shell
from repomaster.cmd.workspace.outcome import Outcome, Refusal
from repomaster.cmd.workspace.sandbox import bubblewrap, docker
from repomaster.cmd.workspace.sandbox.network import PrivateNetwork
from repomaster.shared.checkpoints.recorder import Recorder
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.turn import Permissions

_MAX_COMMAND = 30_000  # at four bytes a character, still under the kernel's limit for one argument
_MAX_JOBS = 8
_START_SECONDS = 3  # for a background command to fail or to say that it listens
_GIT_WRITE = "may change git's commits, branches and index, but not its hooks or configuration"


class CommandTools:
    """The commands of one turn. `close` ends those that still run."""

    def __init__(
        self, recorder: Recorder, paths: Paths, display: Display, permissions: Permissions, seconds: float
    ) -> None:
        self._recorder = recorder
        self._paths = paths
        self._display = display
        self._permissions = permissions
        self._seconds = seconds
        self._shells: dict[str, Shell] = {}  # by work folder
        self._jobs: list[Job] = []
        self._network: PrivateNetwork | None = None

    @property
    def any_running(self) -> bool:
        return any(job.running for job in self._jobs)

    def plan(self, boundary: Boundary, arguments: Arguments) -> Action:
        command = text(arguments, "command", _MAX_COMMAND)
        git_write, background = flag(arguments, "git_write"), flag(arguments, "background")
        asked = number(arguments, "timeout")
        seconds = min(asked, self._seconds) if asked and asked > 0 else self._seconds
        if not command.strip():
            raise Refusal("`command` is empty.")
        if git_write and background:
            raise Refusal("A command with git_write cannot run in the background.")
        if background and sum(job.running for job in self._jobs) >= _MAX_JOBS:
            raise Refusal(f"{_MAX_JOBS} background commands are running. Stop one with stop_background.")
        for folder in boundary.writable_roots:
            if boundary.hidden.is_hidden(folder) or not os.path.isdir(folder):
                raise Refusal(f"The folder {folder} is missing or private, so no command runs.")
        if not self._shells:
            self._prepare_confinement()

        def carry_out() -> Outcome:
            self._display.progress(f"Running {_brief(command)}")
            try:
                shell = self._shell(boundary)
                if background:
                    return self._start(shell, command)
                finished = shell.run(command, seconds, self._live_output(), git_write=git_write)
            except subprocess.SubprocessError:  # all that is known of a failure between fork and exec
                raise Refusal(
                    "The command was not run, because it could not be cut off from the network."
                ) from None
            ending = (
                f"timed out after {seconds:g} s" if finished.status is None else f"exit {finished.status}"
            )
            self._display.show(ending.capitalize(), "", "text")
            hints = advice(
                command, finished, boundary, git_write=git_write, no_network=self._permissions.no_network
            )
            report = "\n".join([finished.output or "(no output)", *hints, f"[{ending}]"])
            return Outcome(report, finished.status == 0, f"ran `{command}` ({ending})")

        return Action(self._request(boundary, command, git_write, background), carry_out)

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
        running = [job for job in self._jobs if job.running]
        for job in running:
            job.stop()
        if self._network:
            self._network.close()
        for job in running:
            self._display.step(f"Stopped {_brief(job.command)}")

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
            elif permissions.no_network and not self._network:
                self._network = PrivateNetwork(bubblewrap.executable())
        except RepoMasterError as error:
            self._display.notice(str(error))  # the model might not pass it on
            raise

    def _request(self, boundary: Boundary, command: str, git_write: bool, background: bool) -> Request:
        image = self._permissions.docker_image
        unconfined = "" if image else bubblewrap.problem()
        notes = [
            unconfined and f"unconfined, with all your rights: {unconfined}",
            image and f"in a {image} container",
            git_write and ("may change git's data" if unconfined else _GIT_WRITE),
            background and "in the background until the turn ends",
            self._permissions.no_network and "no network",
        ]
        said = "; ".join(note for note in notes if isinstance(note, str) and note)
        title = f"Run in {boundary.folder}" + (f" ({said})" if said else "")
        if git_write:
            return Request("git", title, command, "bash")
        return Request("work", title, command, "bash", "" if unconfined else command)

    def _shell(self, boundary: Boundary) -> Shell:
        git_entries = self._recorder.before_command(boundary.writable_roots)
        if boundary.folder not in self._shells:
            self._shells[boundary.folder] = Shell(
                boundary, self._paths, git_entries, self._permissions, self._network, self._display
            )
        return self._shells[boundary.folder]

    def _live_output(self) -> Callable[[bytes], None]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a chunk can end inside a character
        return lambda chunk: self._display.output(decoder.decode(chunk))

    def _start(self, shell: Shell, command: str) -> Outcome:
        self._jobs.append(job := shell.start(command))
        outcome = self._report(len(self._jobs), job.read(_START_SECONDS))
        return outcome._replace(record=f"started `{command}` in the background")

    def _report(self, job_number: int, state: JobState) -> Outcome:
        if output := state.finished.output:
            self._display.output(f"{output}\n")
        status = state.finished.status
        if state.running:
            ending = "runs until stop_background, or until this turn ends or is interrupted"
        else:
            ending = "was stopped" if status is None else f"ended with exit {status}"
        return Outcome(f"{output or '(no new output)'}\n[job {job_number} {ending}]", not status)

    def _job(self, arguments: Arguments) -> tuple[int, Job]:
        job_number = number(arguments, "job") or len(self._jobs)
        if not 1 <= job_number <= len(self._jobs):
            raise Refusal("There is no such job. Jobs end when their turn ends or is interrupted.")
        return job_number, self._jobs[job_number - 1]


def _brief(command: str) -> str:
    return visible(clip(" ".join(command.split()), 80))
