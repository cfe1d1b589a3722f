"""Commands in one work folder: in a container, under bubblewrap or, failing that, unconfined."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence

from repomaster.cmd.workspace import docker, environment, mounts, process, sandbox, scratch
from repomaster.cmd.workspace.boundary import Boundary, within
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.report import Reporter


class Shell:
    def __init__(
        self,
        boundary: Boundary,
        paths: Paths,
        repositories: Iterable[str],
        image: str | None,
        reporter: Reporter,
    ) -> None:
        self._boundary = boundary
        self._repositories = tuple(repositories)
        self._image = image
        self._confined = bool(image) or not sandbox.problem()
        # Only a folder that exists can be hidden; a missing one a command could make and fill.
        for folder in paths:
            make_private(folder)
        self._scratch = scratch.prepare(paths, boundary.folder)
        self._env = dict(environment.UNATTENDED)
        if image:
            self._env |= docker.container_environment(self._scratch)
            return
        self._env = {"PATH": os.defpath} | environment.inherited(os.environ) | self._env
        if self._confined:
            self._env |= environment.writable_places(self._scratch.cache, "/tmp")
            # Version managers put links in /run, which the sandbox empties.
            search = self._env["PATH"].split(":")
            self._env["PATH"] = ":".join(os.path.realpath(p) if within(p, "/run") else p for p in search)
        self._env |= self._python_environment(reporter)

    def run(self, command: str, seconds: float) -> process.Finished:
        if self._image:
            plan = mounts.plan(self._boundary, self._scratch, self._repositories)
            return docker.run(self._image, plan, self._boundary.folder, self._env, command, seconds)
        shell = shutil.which("bash") or "/bin/sh"
        return self._start([shell, "-c", "--", command], self._env, seconds)

    def _start(self, argv: Sequence[str], env: Mapping[str, str], seconds: float) -> process.Finished:
        folder = self._boundary.folder
        if not self._confined:
            return process.run(argv, env=env, seconds=seconds, cwd=folder)
        base = sandbox.system_mounts(self._boundary, os.environ)
        plan = mounts.plan(self._boundary, self._scratch, self._repositories, base)
        return sandbox.run(sandbox.command_line(plan, folder, argv), env, seconds)

    def _python_environment(self, reporter: Reporter) -> dict[str, str]:
        """Make the task's environment over the active Python, or else over the project's own."""
        search = self._env["PATH"]
        if "VIRTUAL_ENV" not in self._env:
            own = [f"{self._boundary.folder}/{name}" for name in (".venv", "venv")]
            search = ":".join(
                [*(f"{path}/bin" for path in own if os.path.isfile(f"{path}/pyvenv.cfg")), search]
            )
        python = shutil.which("python3", path=search) or shutil.which("python", path=search)
        if not python:
            return {}
        with open(os.path.join(os.path.dirname(__file__), "overlay.py"), encoding="utf-8") as file:
            source = file.read()
        # The interpreter may be the project's, so it is trusted no more than a command is.
        status, output = self._start([python, "-c", source, self._scratch.python], self._env, 60)
        made = output.rpartition("\n")[2]
        if status != 0 or not within(made, self._scratch.python):
            reporter.notice(f"The task has no Python environment of its own, so pip will refuse: {made!a}")
            return {"PIP_REQUIRE_VIRTUALENV": "1"}
        return {"PATH": f"{made}/bin:{search}", "VIRTUAL_ENV": made, "UV_PROJECT_ENVIRONMENT": f"{made}-uv"}
