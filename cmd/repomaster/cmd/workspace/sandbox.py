"""Confinement by bubblewrap."""

import functools
import glob
import os
import shutil
import stat
from collections.abc import Mapping, Sequence

from repomaster.cmd.workspace import landlock, process
from repomaster.cmd.workspace.boundary import Boundary, within
from repomaster.cmd.workspace.mounts import Mount, hidden

# Without --cap-drop, a command that root starts could unmount what hides the keys.
_ISOLATION = ("--unshare-all", "--share-net", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_KERNEL_FOLDERS = ("--dev", "/dev", "--proc", "/proc")
# A read-only socket still accepts connections, so the folders where services keep theirs are emptied.
_SOCKET_FOLDERS = ("/run", "/var/run", "/var/tmp", "/var/snap", "/var/lib/lxd", "/var/lib/incus")
_NEEDED_FROM_RUN = ("/run/current-system", "/run/opengl-driver")  # NixOS keeps its programs there


def problem() -> str:
    """Why commands cannot be confined here, or nothing if they can."""
    program = shutil.which("bwrap")
    return _try(program) if program else "bubblewrap is not installed"


def describe() -> str:
    if reason := problem():
        return f"commands run unconfined: {reason}"
    return "commands run under bubblewrap: writes stay in the work folder; keys and history are hidden"


def run(line: Sequence[str], env: Mapping[str, str], seconds: float) -> process.Finished:
    # Landlock forbids gaining privileges, which a setuid bubblewrap has to do.
    prepare = None if os.stat(line[0]).st_mode & stat.S_ISUID else landlock.bar_abstract_sockets()
    return process.run(line, env=env, seconds=seconds, contained=True, prepare=prepare)


@functools.cache
def _try(program: str) -> str:
    try:
        trial = [program, *_ISOLATION, "--ro-bind", "/", "/", *_KERNEL_FOLDERS, "/bin/sh", "-c", ":"]
        status, output = run(trial, {}, 20)
    except OSError as error:
        return f"bubblewrap does not start ({error.strerror})"
    return "" if status == 0 else f"bubblewrap does not work here ({' '.join(output.split())[:200]})"


def system_mounts(boundary: Boundary, env: Mapping[str, str]) -> list[Mount]:
    """The whole machine, read-only, less its sockets."""
    emptied = {os.path.realpath(path) for path in (*_SOCKET_FOLDERS, env.get("XDG_RUNTIME_DIR") or "/run")}
    mounts = [Mount("/", "read", "/"), *(hidden(path) for path in emptied if os.path.isdir(path))]

    # Name resolution, the home folder or the active toolchain can lie in a folder that was just emptied.
    search = [*env.get("PATH", "").split(":"), *env.get("PYTHONPATH", "").split(":")]
    prefixes = [os.path.dirname(path) for path in search if path.endswith("/bin")]
    settings = [env.get(name, "") for name in ("SSL_CERT_FILE", "PIP_FIND_LINKS", "PIP_CONFIG_FILE")]
    wanted = ["/etc/resolv.conf", boundary.home, *search, *prefixes, *settings]
    for path in [*(os.path.realpath(path) for path in wanted if os.path.isabs(path)), *_NEEDED_FROM_RUN]:
        covered = any(within(path, folder) and path != folder for folder in (*emptied, "/tmp"))
        settled = path in emptied or within(path, boundary.folder) or boundary.is_private(path)
        if covered and not settled and os.path.exists(path):
            mounts.append(Mount(path, "read", path))
    return mounts


def command_line(mounts: Sequence[Mount], folder: str, argv: Sequence[str]) -> list[str]:
    line = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
    for mount in mounts:
        match mount.access:
            case "read":
                line += ["--ro-bind-try", mount.source, mount.target]
            case "write":
                line += ["--bind", mount.source, mount.target]
            case "hide folder":
                line += ["--tmpfs", mount.target]
            case "hide file":
                line += ["--ro-bind", os.devnull, mount.target]
        if mount.target == "/":
            line += _KERNEL_FOLDERS
            # To root, these are writable with no capability, and they set what the kernel runs.
            for path in ("/proc/sys", "/proc/sysrq-trigger"):
                line += ["--ro-bind-try", path, path]
    for device in (*glob.glob("/dev/nvidia*"), *glob.glob("/dev/dri/render*"), *glob.glob("/dev/kfd")):
        line += ["--dev-bind-try", device, device]
    # A write into an emptied folder should fail, not seem to work and then vanish.
    for mount in mounts:
        if mount.access == "hide folder" and mount.target != "/var/tmp":
            line += ["--remount-ro", mount.target]
    return [*line, "--chdir", folder, "--", *argv]
