"""Lay a virtual environment over the Python that runs this file, and print where it is.

What that Python can import stays importable, and what pip installs lands in the new environment. The source
runs inside the sandbox under the user's interpreter, so it keeps to the standard library of Python 3.8.
"""

import sys

# With -c, the project's folder comes first, and a module of its own could stand in for one of those below.
if __name__ == "__main__" and sys.path[0] == "":
    del sys.path[0]

import fcntl
import glob
import os
import shlex
import site
import sysconfig
import venv
import zlib
from importlib.util import find_spec


def build(root: str) -> str:
    target = f"{root}/{zlib.crc32(os.fsencode(sys.prefix + sys.version)):08x}"
    packages = sysconfig.get_path("purelib", "posix_prefix", {"base": target})
    link = f"{packages}/zz_underlying.pth"  # last, so that what the task installs comes first
    if not os.path.exists(link):
        venv.EnvBuilder(symlinks=True).create(target)
        folders = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        folders += site.getsitepackages()
        if not find_spec("pip"):
            folders += _pip_wheels()[-1:]
        _write(link, "".join(f"import site; site.addsitedir({folder!a})\n" for folder in folders))

    # A script such as pytest names its interpreter, which would not see what the task installs.
    python = shlex.quote(f"{target}/bin/python")
    launchers = dict.fromkeys(("pip", "pip3", f"pip3.{sys.version_info[1]}"), "-m pip")
    for script in _scripts():
        launchers.setdefault(os.path.basename(script), shlex.quote(script))
    for name, arguments in launchers.items():
        if not os.path.lexists(path := f"{target}/bin/{name}"):
            _write(path, f'#!/bin/sh\nexec {python} {arguments} "$@"\n')
            os.chmod(path, 0o755)
    return target


def _pip_wheels() -> "list[str]":
    """Pip runs straight from the wheel that Python, or its distributor, ships for ensurepip."""
    folders = [
        sysconfig.get_config_var("WHEEL_PKG_DIR"),
        sysconfig.get_path("stdlib") + "/ensurepip/_bundled",
    ]
    return sorted(wheel for folder in folders if folder for wheel in glob.glob(f"{folder}/pip-*.whl"))


def _scripts() -> "list[str]":
    """The commands that were installed for this interpreter."""
    folders = [f"{site.getuserbase()}/bin"] if site.ENABLE_USER_SITE else []
    folders.append(sysconfig.get_path("scripts"))
    interpreter = os.fsencode(os.path.dirname(sys.executable) + "/python")
    found = []
    for path in (path for folder in folders for path in glob.glob(glob.escape(folder) + "/*")):
        if os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
            with open(path, "rb") as file:
                start = file.read(512)
            # Where a path is too long for a #! line, installers put it in a second line for sh to run.
            if start.startswith((b"#!" + interpreter, b"#!/bin/sh\n'''exec'")) and interpreter in start:
                found.append(path)
    return found


def _write(path: str, text: str) -> None:
    with open(path + ".new", "wb") as file:
        file.write(os.fsencode(text))
    os.replace(path + ".new", path)


if __name__ == "__main__":
    fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
    print(build(sys.argv[1]))
