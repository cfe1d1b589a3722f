"""Confinement by a Docker container, for callers that ask for one."""

import csv
import io
import os
import shutil
from collections.abc import Mapping, Sequence

from repomaster.cmd import process
from repomaster.cmd.workspace.sandbox.mounts import Mount
from repomaster.cmd.workspace.sandbox.scratch import Scratch
from repomaster.shared.errors import RepoMasterError

DEFAULT_IMAGE = "python:3-slim"
_SECONDS = 20


def require_engine() -> None:
    advice = "Start Docker, or pass use_docker=False to run commands on this machine."
    if not shutil.which("docker"):
        raise RepoMasterError(f"Docker was asked for but is not installed. {advice}")
    finished = process.run(program(["docker", "version", "--format", "{{.Server.Version}}"]), _SECONDS)
    if finished.status != 0:
        reason = " ".join(finished.output.split())[:200].rstrip(".") or "no answer"
        raise RepoMasterError(f"Docker was asked for but its engine cannot be reached: {reason}. {advice}")


def container_environment(scratch: Scratch) -> dict[str, str]:
    """The image has its own toolchain. Pip installs into the task's folder, which outlives the container."""
    return {"HOME": scratch.cache, "PYTHONUSERBASE": f"{scratch.python}/container", "PIP_USER": "1"}


def command_line(
    image: str,
    name: str,
    user: str,
    mounts: Sequence[Mount],
    folder: str,
    env: Mapping[str, str],
    command: str,
    network: str = "",
) -> list[str]:
    line = ["docker", "run", "--rm", "--init", f"--name={name}", f"--user={user}", f"--workdir={folder}"]
    line += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--entrypoint=/bin/sh"]
    line += [f"--network={network}"] if network else []
    line += [f"--mount={_mount_option(mount)}" for mount in mounts]
    line += [f"--env={variable}={value}" for variable, value in env.items()]
    return [*line, "--", image, "-c", f'PATH="$PYTHONUSERBASE/bin:$PATH"; {command}']


def program(line: Sequence[str], container: str = "") -> process.Program:
    names = ("PATH", "HOME", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK")
    env = {name: value for name, value in os.environ.items() if name in names or name.startswith("DOCKER_")}
    return process.Program(line, env, contained=True, if_orphaned=[_removal(container)] if container else [])


def remove(container: str) -> None:
    """Killing `docker run` leaves its container running."""
    process.run(program(_removal(container)), _SECONDS)


def _removal(container: str) -> list[str]:
    return ["docker", "rm", "--force", container]


def _mount_option(mount: Mount) -> str:
    if mount.access in ("empty", "temporary"):
        fields = ["type=tmpfs", f"target={mount.target}"]
    else:
        fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
        fields += [] if mount.access == "write" else ["readonly"]
    # Docker reads the option as a CSV row, so a comma in a path has to be quoted.
    row = io.StringIO()
    csv.writer(row).writerow(fields)
    return row.getvalue().removesuffix("\r\n")
