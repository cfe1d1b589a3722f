"""The place where the files lie: a folder, or an rclone remote. Every method blocks."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from repomaster.daemon.sync.sealing import MAX_FILE_BYTES
from repomaster.shared.disk import remove, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.protocol.sync import RCLONE
from repomaster.shared.store.reading import open_regular

_NOT_FOUND = (3, 4)  # rclone's exit statuses for a folder and a file
_RCLONE_SECONDS = 600
_RCLONE_OPTIONS = (
    *("--ask-password=false", "--use-json-log", "--contimeout=10s", "--timeout=60s"),
    *("--retries=1", "--low-level-retries=2"),
)


class Unreachable(RepoMasterError):
    pass


class Listed(NamedTuple):
    size: int
    modified: str


class Carrier(Protocol):
    """A place that cannot be used raises OSError or Unreachable, and a missing file FileNotFoundError."""

    poll_seconds: float

    def create(self) -> None: ...

    def list(self) -> dict[str, Listed]: ...

    def get(self, name: str) -> bytes: ...

    def put(self, name: str, data: bytes) -> None: ...

    def delete(self, name: str) -> None: ...


def carrier_for(place: str, env: Mapping[str, str]) -> Carrier:
    return _Rclone(place.removeprefix(RCLONE), env) if place.startswith(RCLONE) else _Folder(place)


class _Folder:
    poll_seconds = 0.0

    def __init__(self, path: str) -> None:
        self._path = path

    def create(self) -> None:
        os.makedirs(self._path, 0o700, exist_ok=True)

    def list(self) -> dict[str, Listed]:
        found = {}
        for entry in os.scandir(self._path):
            try:
                if entry.is_file(follow_symlinks=False):
                    found[entry.name] = Listed((info := entry.stat()).st_size, str(info.st_mtime_ns))
            except FileNotFoundError:  # its machine has just replaced it
                continue
        return found

    def get(self, name: str) -> bytes:
        with open(open_regular(f"{self._path}/{name}"), "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES))

    def put(self, name: str, data: bytes) -> None:
        if os.path.islink(
            path := f"{self._path}/{name}"
        ):  # whoever can write there must not choose the target
            remove(path)
        with replacing(path) as file:
            file.write(data)

    def delete(self, name: str) -> None:
        remove(f"{self._path}/{name}")


class _Rclone:
    poll_seconds = 60.0  # a provider may charge for each listing

    def __init__(self, remote: str, env: Mapping[str, str]) -> None:
        self._remote, self._env = remote, {**os.environ, **env}

    def create(self) -> None:
        self._run("mkdir", "")

    def list(self) -> dict[str, Listed]:
        listed = json.loads(self._run("lsjson", "", "--files-only", "--no-mimetype", "--use-server-modtime"))
        return {each["Name"]: Listed(each["Size"], each["ModTime"]) for each in listed}

    def get(self, name: str) -> bytes:
        return self._run("cat", name, f"--count={MAX_FILE_BYTES}")

    def put(self, name: str, data: bytes) -> None:
        self._run("rcat", name, f"--size={len(data)}", data=data)

    def delete(self, name: str) -> None:
        self._run("deletefile", name)

    def _run(self, verb: str, name: str, *options: str, data: bytes = b"") -> bytes:
        if not (program := shutil.which("rclone", path=self._env.get("PATH"))):
            raise Unreachable("rclone is not installed, or not on the PATH.")
        target = f"{self._remote}{'/' * bool(name and self._remote[-1] not in ':/')}{name}"
        command = [program, verb, *_RCLONE_OPTIONS, *options, "--", target]
        try:
            result = subprocess.run(
                command, input=data, capture_output=True, env=self._env, timeout=_RCLONE_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise Unreachable(f"rclone did not answer within {_RCLONE_SECONDS} s.") from None
        if result.returncode in _NOT_FOUND:
            raise FileNotFoundError(2, "No such file or directory", target)
        if result.returncode:
            raise Unreachable(f"rclone failed: {_last_message(result.stderr)}")
        return result.stdout


def _last_message(log: bytes) -> str:
    last = log.decode(errors="replace").strip().rpartition("\n")[2]
    try:
        last = str(json.loads(last)["msg"])
    except (ValueError, KeyError, TypeError):
        last = last.strip()
    return " ".join(last.split())[:300]
