"""The systemd user units."""

import os
import subprocess
from collections.abc import Sequence

import repomaster
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths

SERVICE, SOCKET = "repomaster-daemon.service", "repomaster-daemon.socket"
_XDG = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
FOLDER_VARIABLES = ("REPOMASTER_HOME", *_XDG)


def location() -> dict[str, str]:
    """The variables by which a daemon finds the same folders as this client."""
    if home := os.environ.get("REPOMASTER_HOME"):
        return {"REPOMASTER_HOME": os.path.realpath(os.path.expanduser(home))}
    return {name: os.environ[name] for name in _XDG if name in os.environ}


def usual_runtime_folder() -> str:
    return f"/run/user/{os.getuid()}"


def unit_path(unit: str) -> str:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(config, "systemd", "user", unit)


def owns(paths: Paths) -> bool:
    """Whether the installed units serve this client's socket."""
    try:
        with open(unit_path(SOCKET), encoding="utf-8", errors="surrogateescape") as file:
            return _listen_line(paths) in file.read().splitlines()
    except OSError:
        return False


def start_socket() -> bool:
    # `restart` also brings back a socket file that was deleted under a running unit.
    return systemctl("restart", SOCKET).returncode == 0


def systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["systemctl", "--user", *arguments]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def require(*arguments: str) -> None:
    if (result := systemctl(*arguments)).returncode:
        raise RepoMasterError(
            f"`systemctl --user {' '.join(arguments)}` failed: {' '.join(result.stderr.split())}"
        )


def socket_state() -> str:
    """Such as `active`; empty when no user manager answers."""
    return systemctl("is-active", SOCKET).stdout.strip()


def has_manager() -> bool:
    return systemctl("show-environment").returncode == 0


def render_units(paths: Paths, command: Sequence[str]) -> dict[str, str]:
    """The shipped units with this installation's command, folders and socket."""
    variables = [f"Environment={_quoted(f'{name}={value}')}" for name, value in location().items()]
    start = "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command)
    replacements = {"ExecStart": "\n".join([*variables, start]), "ListenStream": _listen_line(paths)}
    return {
        unit: "".join(
            replacements.get(line.partition("=")[0], line) + "\n" for line in _shipped(unit).splitlines()
        )
        for unit in (SERVICE, SOCKET)
    }


def _shipped(unit: str) -> str:
    package = os.path.dirname(repomaster.__file__)
    # A wheel holds them in the package, a checkout at its top.
    folder = next(filter(os.path.isdir, (f"{package}/systemd", f"{package}/../../systemd")))
    with open(os.path.join(folder, unit), encoding="utf-8") as file:
        return file.read()


def _listen_line(paths: Paths) -> str:
    return f"ListenStream={paths.socket.replace('%', '%%')}"


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n")
    return f'"{escaped}"'
