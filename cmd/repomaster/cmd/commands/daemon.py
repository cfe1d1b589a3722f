"""`repomaster daemon`."""

import contextlib
import time
from datetime import timedelta
from pathlib import Path

import click

from repomaster.cmd import control, launch, render, service
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import Group
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate, make_private

_NOT_RUNNING = 3  # as systemctl and init scripts have it


@click.group(cls=Group)
def daemon() -> None:
    """Manage the daemon. Any command that needs it starts it."""


@daemon.command()
def start() -> None:
    """Start the daemon, unless it runs already."""
    render.echo(f"The daemon is running (pid {control.start(locate())['pid']}).")


@daemon.command()
def stop() -> None:
    """Stop the daemon. Answers that do not finish within two seconds are stored as interrupted."""
    render.echo("The daemon has stopped." if _stop() else "The daemon is not running.")


@daemon.command()
@click.pass_context
def restart(ctx: click.Context) -> None:
    """Stop the daemon and start it again."""
    _stop()
    ctx.invoke(start)


@daemon.command()
@options.json_option
@click.pass_context
def status(ctx: click.Context, as_json: bool) -> None:
    """Show what the daemon holds. Exits with 3 when none runs."""
    found = control.status(locate())
    if as_json:
        render.print_json(found or {"running": False, "pid": None})
    elif found:
        rows = {
            "Running": f"pid {found['pid']}, version {found['version']}",
            "Uptime": timedelta(seconds=round(found["uptime_seconds"])),
            "Memory": render.byte_size(found["memory_bytes"]),
            "Conversations": f"{found['conversations']} loaded, with {render.count(found['messages'], 'message')}",
            "Model": found["model"] or "none used yet",
            "Embedded model": found["embedded_model"] or "not loaded",
            "Socket": found["socket"],
        }
        render.echo("\n".join(f"{label:<16}{value}" for label, value in rows.items()))
    else:
        render.echo("The daemon is not running.")
    ctx.exit(0 if found else _NOT_RUNNING)


@daemon.command()
@click.option("-n", "--lines", type=click.IntRange(1), default=50, show_default=True, help="How many lines.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
def logs(lines: int, follow: bool) -> None:
    """Print the end of the log. It holds no keys and no message text."""
    path = Path(locate().log_file)

    def read() -> list[str]:
        return path.read_text("utf-8", "replace").splitlines() if path.exists() else []

    seen = read()
    render.echo("\n".join(seen[-lines:]) or "The log is empty.", err=not seen)
    while follow:
        time.sleep(0.5)
        now = read()
        for line in now[len(seen) :] if now[:1] == seen[:1] else now:  # else the file was rotated
            render.echo(line)
        seen = now


@daemon.command()
def install() -> None:
    """Install and enable the systemd user units, which start the daemon on first use."""
    paths = locate()
    if not service.has_manager():
        raise RepoMasterError(
            "No systemd user manager answers here, so nothing was installed. The daemon starts on demand without it."
        )
    _stop()
    for unit, text in service.render_units(paths, launch.DAEMON).items():
        file = Path(service.unit_path(unit))
        make_private(file.parent)
        file.write_text(text, "utf-8", "surrogateescape")
    service.require("daemon-reload")
    service.require("enable", service.SOCKET)
    service.require("restart", service.SOCKET)
    render.echo(f"Installed {service.SERVICE} and {service.SOCKET} in {file.parent}.")


@daemon.command()
def uninstall() -> None:
    """Stop and remove the systemd user units. Conversations stay."""
    files = [Path(service.unit_path(unit)) for unit in (service.SERVICE, service.SOCKET)]
    if not any(file.exists() for file in files):
        render.echo("The units are not installed.")
        return
    # Without a manager these fail, and removing the files is all there is to do.
    service.systemctl("disable", "--now", service.SOCKET, service.SERVICE)
    for file in (*files, Path(service.unit_path(f"sockets.target.wants/{service.SOCKET}"))):
        file.unlink(missing_ok=True)
    service.systemctl("daemon-reload")
    render.echo("Removed the units. The daemon starts on demand again.")


def _stop() -> bool:
    with contextlib.closing(render.open_display()) as display:
        return control.stop(locate(), display)
