"""Commands in one work folder: in a container, under bubblewrap or, failing that, unconfined."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence

from repomaster.cmd import process
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.commands.background import Job
from repomaster.cmd.workspace.sandbox import bubblewrap, docker, environment, mounts, scratch
from repomaster.cmd.workspace.sandbox.git_access import GitAccess
from repomaster.cmd.workspace.sandbox.network import PrivateNetwork
from repomaster.shared.hidden import within
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.protocol.turn import Permissions
from repomaster.shared.report import Reporter


def run_outside(command: str, folder: str, seconds: float, watch: process.Watch) -> process.Finished:
    """With the user's rights and logins, and none of the task's packages, which commands can alter."""
    env = {"PATH": os.defpath} | environment.with_logins(os.environ) | environment.UNATTENDED
    return process.run(process.Program(_in_shell(command), env, folder), seconds, watch)


def _in_shell(command: str) -> list[str]:
    return [shutil.which("bash") or "/bin/sh", "-c", "--", _as_argument(command)]


def _as_argument(command: str) -> str:
    return os.fsdecode(command.encode())  # it arrives as UTF-8 in any locale


class Shell:
    """`git_entries` are the `.git` entries and bare repositories in the writable folders.

    With `permissions.read_only`, the caller has made sure that commands can be confined.
    """

    def __init__(
        self,
        boundary: Boundary,
        paths: Paths,
        git_entries: Iterable[str],
        permissions: Permissions,
        network: PrivateNetwork | None,
        reporter: Reporter,
        python: bool = True,
    ) -> None:
        self.boundary = boundary
        self.permissions = permissions
        self._mounts: list[mounts.Mount] = []  # of the latest command under bubblewrap
        self._image = permissions.docker_image
        self._read_only = permissions.read_only
        self._no_network = permissions.no_network or permissions.read_only
        self._network = None if permissions.read_only else network
        self._reporter = reporter
        self.confined = bool(self._image) or not bubblewrap.problem()
        self._containers: list[str] = []  # those that are running
        # Only a folder that exists can be hidden; a missing one a command could make and fill.
        for folder in paths:
            make_private(folder)
        self.scratch = scratch.prepare(paths, boundary.folder)
        self._git = GitAccess(boundary, git_entries)
        self._env = self._environment()
        if python and not self._image:
            self._env |= self._python_environment()

    def run(self, command: str, seconds: float, watch: process.Watch, *, git_write: bool) -> process.Finished:
        with contextlib.ExitStack() as cleanup:
            return process.run(self._program(command, cleanup, git_write), seconds, watch)

    def start(self, command: str) -> Job:
        with contextlib.ExitStack() as cleanup:
            # A command that ends in `&` would otherwise end at once, and its server with it.
            child = process.Child(self._program(f"trap wait EXIT; {command}", cleanup, git_write=False))
            return Job(command, child, cleanup.pop_all())

    def hides(self, path: str) -> bool:
        """Whether the machine has a file that the latest command did not see."""
        return bool(self._mounts) and os.path.lexists(path) and not mounts.shows(self._mounts, path)

    def _program(self, command: str, cleanup: contextlib.ExitStack, git_write: bool) -> process.Program:
        git, env, if_orphaned = self._git.read_only, self._env, []
        if git_write and self.confined:
            grant = cleanup.enter_context(self._git.writable(self._reporter))
            git, env = grant.paths, env | environment.git_settings(grant.settings)
            if_orphaned.append(grant.cleanup_command)
        if self._image:
            program = self._in_container(self._image, _as_argument(command), env, git, cleanup)
        else:
            program = self._on_host(_in_shell(command), env, git)
        return program._replace(if_orphaned=[*program.if_orphaned, *if_orphaned])

    def _in_container(
        self,
        image: str,
        command: str,
        env: Mapping[str, str],
        git: mounts.GitPaths,
        cleanup: contextlib.ExitStack,
    ) -> process.Program:
        name = f"repomaster-{os.urandom(6).hex()}"
        # Sharing a background command's network makes its server reachable on localhost.
        shared = next((f"container:{running}" for running in self._containers.copy()), "")
        network = shared or ("none" if self._no_network else "")
        plan = mounts.plan(self.boundary, self.scratch, git)
        if self._read_only:
            plan, network = mounts.read_only(plan), "none"
        user = f"{os.getuid()}:{os.getgid()}"
        line = docker.command_line(image, name, user, plan, self.boundary.folder, env, command, network)
        self._containers.append(name)
        cleanup.callback(docker.remove, name)
        cleanup.callback(self._containers.remove, name)
        return docker.program(line, name)

    def _on_host(
        self, argv: Sequence[str], env: Mapping[str, str], git: mounts.GitPaths, writable: str = ""
    ) -> process.Program:
        """`writable` stays so in a read-only shell."""
        folder = self.boundary.folder
        if not self.confined:
            return process.Program(argv, env, folder)
        base = bubblewrap.system_mounts(self.boundary, os.environ)
        plan = mounts.plan(self.boundary, self.scratch, git, base)
        if self._read_only:
            plan = mounts.read_only(plan, but=writable)
        self._mounts = plan
        line = bubblewrap.command_line(plan, folder, argv, network=not self._read_only)
        return bubblewrap.program(line, env, self._network, self._read_only)

    def _environment(self) -> dict[str, str]:
        if self._image:
            return environment.UNATTENDED | docker.container_environment(self.scratch)
        env = {"PATH": os.defpath} | environment.inherited(os.environ) | environment.UNATTENDED
        if self.confined:
            env |= environment.writable_places(
                "/tmp/cache" if self._read_only else self.scratch.cache, "/tmp"
            )
            # Version managers put links in /run, which the sandbox empties.
            search = env["PATH"].split(":")
            env["PATH"] = ":".join(
                os.path.realpath(path) if within(path, "/run") else path for path in search
            )
        else:
            env |= environment.git_settings_locations(os.environ)
        return environment.offline(env) if self._no_network else env

    def _python_environment(self) -> dict[str, str]:
        """Make the task's environment over the active Python, or else over the project's own."""
        search = self._env["PATH"]
        if "VIRTUAL_ENV" not in self._env:
            own = [f"{self.boundary.folder}/{name}" for name in (".venv", "venv")]
            search = ":".join(
                [*(f"{path}/bin" for path in own if os.path.isfile(f"{path}/pyvenv.cfg")), search]
            )
        python = shutil.which("python3", path=search) or shutil.which("python", path=search)
        if not python:
            return {}
        with open(os.path.join(os.path.dirname(scratch.__file__), "overlay.py"), encoding="utf-8") as file:
            source = file.read()
        # The interpreter may be the project's, so it is trusted no more than a command is.
        argv = [python, "-c", source, self.scratch.python]
        finished = process.run(self._on_host(argv, self._env, self._git.read_only, self.scratch.python), 60)
        made = finished.output.rpartition("\n")[2][:1000]
        if finished.status != 0 or not within(made, self.scratch.python):
            self._reporter.notice(
                f"The task has no Python environment of its own, so pip will refuse: {made!a}"
            )
            return {"PIP_REQUIRE_VIRTUALENV": "1"}
        return {"PATH": f"{made}/bin:{search}", "VIRTUAL_ENV": made, "UV_PROJECT_ENVIRONMENT": f"{made}-uv"}
