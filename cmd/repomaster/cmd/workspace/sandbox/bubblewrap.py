"""Confinement by bubblewrap."""

import functools
import glob
import os
import shutil
import stat
import sys
from collections.abc import Mapping, Sequence

from repomaster.cmd import process
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.sandbox import landlock, seccomp
from repomaster.cmd.workspace.sandbox.mounts import Mount
from repomaster.cmd.workspace.sandbox.network import PrivateNetwork
from repomaster.shared.hidden import within

# Without --cap-drop, a command that root starts could unmount what hides the keys.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_KERNEL_FOLDERS = ("--dev", "/dev", "--proc", "/proc")
# A read-only socket still accepts connections, so the folders where services keep theirs are emptied.
_SOCKET_FOLDERS = ("/run", "/var/run", "/var/tmp", "/var/snap", "/var/lib/lxd", "/var/lib/incus")
_NEEDED_FROM_RUN = ("/run/current-system", "/run/opengl-driver")  # NixOS keeps its programs there
_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR_CAUSE = "AppArmor keeps bubblewrap from using user namespaces, as on Ubuntu 24.04"
_APPARMOR_FIX = (
    "sudo apt install apparmor-profiles"
    " && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)


def executable() -> str:
    return shutil.which("bwrap") or "bwrap"


def problem() -> str:
    """Why commands cannot be confined here, or nothing if they can."""
    if found := shutil.which("bwrap"):
        return _trial_failure(found)
    return "bubblewrap is not installed" if sys.platform == "linux" else "bubblewrap exists only on Linux"


def read_only_problem() -> str:
    """Why a command cannot be kept from changing anything here, or nothing if it can."""
    if reason := problem():
        return reason
    if _is_setuid(executable()):
        return "a setuid bubblewrap cannot be kept from Unix sockets"
    return "" if seccomp.bar_unix_sockets() else "Unix sockets cannot be barred on this processor"


def describe() -> str:
    if reason := problem():
        fix = f". To allow it: {_APPARMOR_FIX}" if reason == _APPARMOR_CAUSE else ""
        return f"commands run unconfined: {reason}{fix}"
    return "commands run under bubblewrap: writes stay in the work folder; keys and history are hidden"


def program(
    line: Sequence[str],
    env: Mapping[str, str],
    network: PrivateNetwork | None = None,
    read_only: bool = False,
) -> process.Program:
    restrict = None if _is_setuid(line[0]) else landlock.bar_abstract_sockets()
    if read_only:
        restrict = seccomp.bar_unix_sockets()

    def before_exec() -> None:
        if network:
            network.join()
        if restrict:
            restrict()

    return process.Program(line, env, contained=True, before_exec=before_exec)


def _is_setuid(path: str) -> bool:
    """Then it has to gain privileges, which Landlock and seccomp forbid."""
    return bool(os.stat(path).st_mode & stat.S_ISUID)


@functools.cache
def _trial_failure(bubblewrap: str) -> str:
    try:
        trial = [bubblewrap, *_ISOLATION, "--share-net", "--ro-bind", "/", "/", *_KERNEL_FOLDERS]
        trial += ["/bin/sh", "-c", ":"]
        finished = process.run(program(trial, {}), 20)
    except OSError as error:
        return f"bubblewrap does not start ({error.strerror})"
    if finished.status == 0:
        return ""
    message = " ".join(finished.output.split())[:200]
    if "setting up uid map: Permission denied" in message or (
        "permi" in message.lower() and _apparmor_is_on()
    ):
        return _APPARMOR_CAUSE
    return f"bubblewrap does not work here ({message})"


def _apparmor_is_on() -> bool:
    try:
        with open(_APPARMOR_SWITCH, encoding="ascii") as file:
            return file.read().strip() == "1"
    except OSError:
        return False


def system_mounts(boundary: Boundary, env: Mapping[str, str]) -> list[Mount]:
    """The whole machine, read-only, less its sockets."""
    emptied = {os.path.realpath(path) for path in (*_SOCKET_FOLDERS, env.get("XDG_RUNTIME_DIR") or "/run")}
    mounts = [Mount("/", "read", "/"), *(Mount(path, "empty") for path in emptied if os.path.isdir(path))]

    # Name resolution, the home folder or the active toolchain can lie in a folder that was just emptied.
    search = [*env.get("PATH", "").split(":"), *env.get("PYTHONPATH", "").split(":")]
    prefixes = [os.path.dirname(path) for path in search if path.endswith("/bin")]
    settings = [env.get(name, "") for name in ("SSL_CERT_FILE", "PIP_FIND_LINKS", "PIP_CONFIG_FILE")]
    wanted = ["/etc/resolv.conf", boundary.hidden.home, *search, *prefixes, *settings]
    for path in [*(os.path.realpath(path) for path in wanted if os.path.isabs(path)), *_NEEDED_FROM_RUN]:
        covered = any(within(path, folder) and path != folder for folder in (*emptied, "/tmp"))
        has_own_rule = path in emptied or boundary.writable_root(path) or boundary.hidden.is_hidden(path)
        if covered and not has_own_rule and os.path.exists(path):
            mounts.append(Mount(path, "read", path))
    return mounts


def command_line(
    mounts: Sequence[Mount], folder: str, argv: Sequence[str], network: bool = True
) -> list[str]:
    line = [executable(), *_ISOLATION, *(["--share-net"] if network else [])]
    for mount in mounts:
        match mount.access:
            case "read":
                # What has vanished need not be shown, but what hides a file must be there.
                option = "--ro-bind-try" if mount.source == mount.target else "--ro-bind"
                line += [option, mount.source, mount.target]
            case "write":
                line += ["--bind", mount.source, mount.target]
            case "empty" | "temporary":
                line += ["--tmpfs", mount.target]
        if mount.target == "/":
            line += _KERNEL_FOLDERS
            # To root, these are writable with no capability, and they set what the kernel runs.
            for path in ("/proc/sys", "/proc/sysrq-trigger"):
                line += ["--ro-bind-try", path, path]
    for device in (*glob.glob("/dev/nvidia*"), *glob.glob("/dev/dri/render*"), *glob.glob("/dev/kfd")):
        line += ["--dev-bind-try", device, device]
    # A write into an emptied folder should fail, not seem to work and then vanish.
    for mount in mounts:
        if mount.access == "empty" and mount.target != "/var/tmp":
            line += ["--remount-ro", mount.target]
    return [*line, "--chdir", folder, "--", *argv]
