"""Confinement by a Docker container, for callers that ask for one."""

import csv
import io
import os
import shutil
from collections.abc import Mapping, Sequence

from repomaster.cmd.workspace import process
from repomaster.cmd.workspace.mounts import Mount
from repomaster.cmd.workspace.scratch import Scratch
from repomaster.shared.errors import RepoMasterError

DEFAULT_IMAGE = "python:3-slim"


def require_engine() -> None:
    advice = "Start Docker, or pass use_docker=False to run commands on this machine."
    if not shutil.which("docker"):
        raise RepoMasterError(f"Docker was asked for but is not installed. {advice}")
    status, output = _docker(["version", "--format", "{{.Server.Version}}"])
    if status != 0:
        reason = " ".join(output.split())[:200].rstrip(".") or "no answer"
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
) -> list[str]:
    line = ["docker", "run", "--rm", "--init", f"--name={name}", f"--user={user}", f"--workdir={folder}"]
    line += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--entrypoint=/bin/sh"]
    line += [f"--mount={_mount_option(mount)}" for mount in mounts]
    line += [f"--env={variable}={value}" for variable, value in env.items()]
    return [*line, "--", image, "-c", f'PATH="$PYTHONUSERBASE/bin:$PATH"; {command}']


def run(
    image: str, mounts: Sequence[Mount], folder: str, env: Mapping[str, str], command: str, seconds: float
) -> process.Finished:
    name = f"repomaster-{os.urandom(6).hex()}"
    line = command_line(image, name, f"{os.getuid()}:{os.getgid()}", mounts, folder, env, command)
    try:
        return _docker(line[1:], seconds)
    finally:
        _docker(["rm", "--force", name])  # killing the client leaves the container running


def _docker(arguments: Sequence[str], seconds: float = 20) -> process.Finished:
    names = ("PATH", "HOME", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK")
    env = {name: value for name, value in os.environ.items() if name in names or name.startswith("DOCKER_")}
    return process.run(["docker", *arguments], env=env, seconds=seconds, contained=True)


def _mount_option(mount: Mount) -> str:
    if mount.access == "hide folder":
        fields = ["type=tmpfs", f"target={mount.target}"]
    else:
        fields = ["type=bind", f"source={mount.source or os.devnull}", f"target={mount.target}"]
        fields += [] if mount.access == "write" else ["readonly"]
    # Docker reads the option as a CSV row, so a comma in a path has to be quoted.
    row = io.StringIO()
    csv.writer(row).writerow(fields)
    return row.getvalue().removesuffix("\r\n")
