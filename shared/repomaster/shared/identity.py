"""Who asks: the user id that names a person's conversation files, and the terminal."""

import contextlib
import os
import stat

from repomaster.shared.naming import stored_addresses
from repomaster.shared.paths import Paths, locate, make_private, private_file

_FILE_NAME = "repomaster_cli_user_id"
_SHELLS = {"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh", "nu", "xonsh", "pwsh"}
_PSEUDO_TERMINAL_MAJOR = 136


def get_user_id_for_cli() -> str:
    """The id in the temp folder, restored from the data folder after a reboot, or made now."""
    import tempfile

    try:
        shared = [os.path.join(tempfile.gettempdir(), _FILE_NAME)]
    except OSError:
        shared = []
    places = [*shared, _copy()]
    user_id = next(filter(None, map(_read, places)), None)
    # The copy goes first: there, first commands that run at the same moment agree on one id.
    user_id = user_id or next(
        filter(None, (_claim(place, os.urandom(4).hex()) for place in places[::-1])), None
    )
    if user_id is None:
        return f"cli_user_{_calling_shell()}"
    _hand_over(_read(places[-1]), user_id)
    for place in places:
        if _read(place) != user_id:
            _claim(place, user_id, overwrite=place not in shared)
    return user_id


def current_user_id() -> str:
    """The same id, without importing tempfile when both files already agree."""
    user_id = _read(os.path.join(os.environ.get("TMPDIR") or "/tmp", _FILE_NAME))
    return user_id if user_id and user_id == _read(_copy()) else get_user_id_for_cli()


def folder_user_id(paths: Paths) -> str:
    """The id that the latest command with this data folder had."""
    return _read(f"{paths.data}/user_id") or ""


def earlier_ids_file(paths: Paths) -> str:
    """Lists the ids whose conversations the daemon is to take over."""
    return f"{paths.data}/earlier_user_ids"


def _hand_over(earlier: str | None, user_id: str) -> None:
    """The data folder may be from another machine, or another program made up a new id after a reboot."""
    paths = locate()
    if earlier not in (None, user_id) and any(
        a.user_id == earlier for a in stored_addresses(paths.conversations)
    ):
        with (
            contextlib.suppress(OSError),
            open(earlier_ids_file(paths), "a", encoding="utf-8", opener=private_file) as file,
        ):
            print(earlier, file=file)


def _copy() -> str:
    return os.path.join(locate().data, "user_id")


def _is_ours(info: os.stat_result) -> bool:
    return stat.S_ISREG(info.st_mode) and info.st_uid == os.getuid()


def _read(path: str) -> str | None:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not _is_ours(os.fstat(file.fileno())):
                return None
            text = file.read(256).decode("utf-8-sig", "replace").strip()
    except OSError:
        return None
    return text if 0 < len(text) <= 64 and all(char.isalnum() or char in "-_.@" for char in text) else None


def _claim(path: str, user_id: str, overwrite: bool = False) -> str | None:
    """Put the id there unless a valid one is; return what the file then holds."""
    from repomaster.shared.disk import sync  # a warm command writes nothing

    draft = f"{path}.{os.urandom(6).hex()}"
    with contextlib.suppress(OSError):
        make_private(os.path.dirname(path))
        with open(draft, "x", encoding="utf-8", opener=private_file) as file:
            file.write(user_id)
            file.flush()
            sync(file.fileno())
        try:
            os.link(draft, path)
        except FileExistsError:
            if _is_ours(os.lstat(path)) and (overwrite or not _read(path)):
                os.replace(draft, path)
    with contextlib.suppress(OSError):
        os.unlink(draft)
    return _read(path)


def _calling_shell() -> int:
    import psutil

    with contextlib.suppress(psutil.Error):
        parents = psutil.Process().parents()
        for process, parent in zip(parents, [*parents[1:], None], strict=True):
            # A subshell, as in $(...), has its parent's command line and lives for one command only.
            if process.name().lstrip("-") in _SHELLS and not (
                parent and parent.cmdline() == process.cmdline()
            ):
                return process.pid
    return os.getppid()


def current_terminal() -> str:
    """A name for it, or nothing. It holds the device's age, as a new window may get a closed one's device."""
    for descriptor in (2, 0, 1):
        if os.isatty(descriptor):
            return _terminal_name(os.fstat(descriptor))
    # Every stream is redirected. Linux still tells.
    with contextlib.suppress(OSError, ValueError, IndexError), open("/proc/self/stat", "rb") as file:
        device = int(file.read().rpartition(b")")[2].split()[4])
        if os.major(device) == _PSEUDO_TERMINAL_MAJOR:
            return _terminal_name(os.stat(f"/dev/pts/{os.minor(device)}"))
    return ""


def _terminal_name(device: os.stat_result) -> str:
    return f"{device.st_rdev:x}-{device.st_ctime_ns:x}"
