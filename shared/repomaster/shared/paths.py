"""Where things live. Plain strings, because importing pathlib would slow every command."""

import os
import pwd
import stat
from collections.abc import Mapping
from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.version import VERSION

_MAX_SOCKET_PATH = 100  # sun_path holds 107 bytes on Linux and 103 on macOS


class Paths(NamedTuple):
    config: str
    data: str
    cache: str
    run: str

    @property
    def config_file(self) -> str:
        return f"{self.config}/config.toml"

    @property
    def keys_file(self) -> str:
        return f"{self.config}/keys.json"

    @property
    def conversations(self) -> str:
        return f"{self.data}/cli_conversations"

    @property
    def projects(self) -> str:
        return f"{self.data}/projects"

    @property
    def marks(self) -> str:
        return f"{self.data}/marks.pkl"

    @property
    def input_history(self) -> str:
        return f"{self.data}/input_history.jsonl"

    @property
    def log_file(self) -> str:
        return f"{self.cache}/daemon.log"

    @property
    def pid_file(self) -> str:
        return f"{self.run}/daemon.pid"

    @property
    def socket(self) -> str:
        """Where systemd listens, and where a client of any version finds some daemon."""
        return socket_path(self.run, "daemon")

    @property
    def version_socket(self) -> str:
        """Where this version's daemon listens. The name is no longer than that of `socket`."""
        folder, name = os.path.split(self.socket)
        return f"{folder}/{short_hash(f'{self.run} {VERSION}')[: len(name) - len('.sock')]}.sock"


def locate(env: Mapping[str, str] = os.environ) -> Paths:
    """The folders under `REPOMASTER_HOME`, or else the XDG ones."""
    if root := env.get("REPOMASTER_HOME"):
        root = os.path.realpath(os.path.expanduser(root))
        return Paths(root, f"{root}/data", f"{root}/cache", f"{root}/run")

    home = env.get("HOME") or os.path.expanduser("~")

    def xdg(variable: str, default: str) -> str:
        value = env.get(variable, "")
        return os.path.join(value if os.path.isabs(value) else default, "repomaster")

    data = xdg("XDG_DATA_HOME", f"{home}/.local/share")
    run = xdg("XDG_RUNTIME_DIR", f"{home}/.local/state")
    # A daemon serves one data folder, so a shell with another HOME or XDG_DATA_HOME must not reach it.
    if data != f"{_account_home()}/.local/share/repomaster":
        run = f"{run}/{short_hash(data)}"
    return Paths(
        xdg("XDG_CONFIG_HOME", f"{home}/.config"), data, xdg("XDG_CACHE_HOME", f"{home}/.cache"), run
    )


def _account_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # a container can run under a uid that has no account
        return ""


def short_hash(text: str) -> str:
    """Twelve hex digits that tell paths apart (FNV-1a: hashlib would load OpenSSL into the client)."""
    value = 0xCBF29CE484222325
    for byte in os.fsencode(text):
        value = ((value ^ byte) * 0x100000001B3) % 2**64
    return f"{(value ^ value >> 48) % 2**48:012x}"


def socket_path(run: str, name: str) -> str:
    """A socket in the run folder, or in a private folder of /tmp when that path is too long to bind."""
    path = f"{run}/{name}.sock"
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        return path
    return f"/tmp/repomaster-{os.getuid()}/{short_hash(path)}.sock"


def make_private(folder: str | os.PathLike[str]) -> None:
    """Create a folder, and any missing parents, with mode 0700."""
    if not os.path.isdir(folder):
        make_private(os.path.dirname(os.path.abspath(folder)))
        os.makedirs(folder, 0o700, exist_ok=True)


def private_file(path: str, flags: int) -> int:
    """An opener for `open`: a file that it creates has mode 0600."""
    return os.open(path, flags, 0o600)


def guard_socket_folder(socket: str) -> None:
    """Make sure that nobody else can have put a socket there: keys travel over it."""
    folder = os.path.dirname(socket)
    try:
        make_private(folder)
    except OSError as error:
        cause = f"Cannot create {folder} ({error.strerror})"
        raise RepoMasterError(f"{cause}; set REPOMASTER_HOME to a folder that you can write to.") from error
    info = os.lstat(folder)
    if info.st_uid != os.getuid() or not stat.S_ISDIR(info.st_mode):
        raise RepoMasterError(f"{folder} is not a folder of yours; remove it or set REPOMASTER_HOME.")
    if info.st_mode & 0o077:
        os.chmod(folder, 0o700)
