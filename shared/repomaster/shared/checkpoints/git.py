"""Running git without any of the user's configuration, so none of their hooks or filters can run."""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repomaster.shared.errors import RepoMasterError

_SETTINGS = ("core.protectNTFS=false", "core.quotePath=false")


class GitFailed(RepoMasterError):
    pass


@contextlib.contextmanager
def started(
    git_dir: str, arguments: Sequence[str], env: Mapping[str, str] | None = None, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Git with pipes to talk through. It is killed when the block fails, and must otherwise succeed."""
    clean = {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C",
        "GIT_DIR": git_dir,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DEFAULT_HASH": "sha1",
    }
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    try:
        process = subprocess.Popen(
            command,
            env={**clean, **(env or {})},
            start_new_session=True,
            umask=0o077,
            **{"cwd": "/", **pipes, **options},
        )
    except FileNotFoundError as error:
        raise GitFailed("git is not installed" if error.filename == "git" else str(error)) from None
    with process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise GitFailed(f"git {arguments[0]} ended with status {process.returncode}")


def run(
    git_dir: str,
    *arguments: str,
    given: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: str = "/",
    seconds: float | None = None,
) -> bytes:
    with started(git_dir, arguments, env, cwd=cwd, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate(given, seconds)
        if process.returncode and errors.strip():
            raise GitFailed(f"git {arguments[0]} said: {os.fsdecode(errors).strip().splitlines()[-1]}")
    return output
