"""Two real Syncthings that share one folder, in a network namespace that has nothing but loopback."""

import contextlib
import subprocess
from xml.etree import ElementTree

from support.environment import clean_environment, need

OFF = (
    "globalAnnounceEnabled",
    "localAnnounceEnabled",
    "relaysEnabled",
    "natEnabled",
    "crashReportingEnabled",
)
PORTS = (22001, 22002)


@contextlib.contextmanager
def syncthing(root):
    """Yields each one's copy of the folder."""
    program, homes, folders = need("syncthing"), [root / "a", root / "b"], [root / "here", root / "there"]
    confined = [need("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent"]
    env, ids = clean_environment(root), []
    for home, folder in zip(homes, folders, strict=True):
        (folder / ".stfolder").mkdir(parents=True)
        generate = [program, "generate", "--home", home, "--no-default-folder", "--skip-port-probing"]
        subprocess.run([*confined, *generate], env=env, check=True, capture_output=True)
        ids.append(ElementTree.parse(home / "config.xml").find("device").get("id"))
    for home, folder, port in zip(homes, folders, PORTS, strict=True):
        _configure(home / "config.xml", folder, port, ids)
    both = (
        '"$0" serve --no-browser --no-restart --home "$1" & "$0" serve --no-browser --no-restart --home "$2"'
    )
    with (
        open(root / "log", "wb") as log,
        subprocess.Popen(
            [*confined, "sh", "-c", both, program, *homes], env=env, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield folders
        finally:
            process.kill()


def _configure(file, folder, port, ids):
    devices = "".join(
        f'<device id="{id}"><address>tcp://127.0.0.1:{their}</address></device>'
        for id, their in zip(ids, PORTS, strict=True)
    )
    members = "".join(f'<device id="{id}"/>' for id in ids)
    file.write_text(
        f'<configuration version="{ElementTree.parse(file).getroot().get("version")}">'
        f'<folder id="history" path="{folder}" rescanIntervalS="1" fsWatcherEnabled="false">{members}</folder>'
        f'{devices}<gui enabled="false"/><options><listenAddress>tcp://127.0.0.1:{port}</listenAddress>'
        f"{''.join(f'<{name}>false</{name}>' for name in OFF)}<urAccepted>-1</urAccepted>"
        "<autoUpgradeIntervalH>0</autoUpgradeIntervalH><stunKeepaliveStartS>0</stunKeepaliveStartS>"
        "<reconnectionIntervalS>5</reconnectionIntervalS></options></configuration>"
    )
