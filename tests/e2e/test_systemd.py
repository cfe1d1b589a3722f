"""The user units, as far as they can be tested without a running user manager."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import pytest

from repomaster.cmd.launch import DAEMON
from repomaster.cmd.service import SERVICE, SOCKET
from support.environment import need
from support.product import Product, wait_for
from support.scripted import Hold


@pytest.fixture
def app(tmp_path_factory, model):
    with Product(tmp_path_factory.mktemp("s") / "100% $odd", model.url) as product:
        product.units = product.root / "user/.config/systemd/user"
        yield product


@pytest.fixture
def systemctl(app):
    """A stand-in that agrees to everything; returns what it was asked."""
    script = app.root / "bin/systemctl"
    script.parent.mkdir()
    script.write_text('#!/bin/sh\necho "$@" >> "$0.log"\n')
    script.chmod(0o755)
    app.env["PATH"] = f"{script.parent}:{app.env['PATH']}"
    return lambda: script.with_suffix(".log").read_text().splitlines()


def verify(app, folder):
    command = [
        need("systemd-analyze"),
        "--user",
        "--recursive-errors=no",
        "verify",
        folder / SERVICE,
        folder / SOCKET,
    ]
    env = {**app.env, "XDG_RUNTIME_DIR": str(app.root / "tmp")}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_shipped_units_are_valid(app):
    verify(app, Path(__file__).parents[2] / "systemd")


def test_install_writes_real_paths_and_uninstall_removes_them(app, systemctl):
    app.run("ask", "q")
    app.run("daemon", "install")

    verify(app, app.units)
    assert f'ExecStart="{DAEMON[0]}"' in (app.units / SERVICE).read_text()
    assert f"ListenStream={app.paths.socket.replace('%', '%%')}\n" in (app.units / SOCKET).read_text()
    assert systemctl()[-3:] == ["--user daemon-reload", f"--user enable {SOCKET}", f"--user restart {SOCKET}"]
    assert app.pid is None

    app.run("daemon", "uninstall")
    assert not list(app.units.iterdir()) and app.contents() == ["q", "ok"]


def test_without_a_user_manager_install_says_so(app):
    assert "No systemd user manager" in app.run("daemon", "install", status=1).stderr
    assert not app.units.exists()


def test_a_client_asks_systemd_for_a_missing_socket_before_it_starts_its_own(app, systemctl):
    app.run("daemon", "install")
    app.run("ask", "q")
    assert systemctl().count(f"--user restart {SOCKET}") == 2


@contextlib.contextmanager
def activated(app, **env):
    """The process that becomes the daemon when the first client connects."""
    app.run("daemon", "install")
    os.makedirs(os.path.dirname(app.paths.socket), 0o700, exist_ok=True)
    passed = [f"--setenv={name}={value}" for name, value in {"REPOMASTER_HOME": app.home, **env}.items()]
    command = [need("systemd-socket-activate"), "--listen", app.paths.socket, *passed, *DAEMON]
    with subprocess.Popen(command, env=app.env, stderr=subprocess.DEVNULL) as service:
        try:
            wait_for(lambda: os.path.exists(app.paths.socket))
            yield service
        finally:
            service.kill()


def test_socket_activation_and_notification(app, systemctl):
    address = f"repomaster-test-{os.getpid()}"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        activated(app, NOTIFY_SOCKET=f"@{address}") as service,
    ):
        manager.bind(f"\0{address}")
        manager.settimeout(30)
        app.run("daemon", "status", status=3)
        assert app.pid is None

        assert app.run("ask", "q").stdout == "ok\n"
        assert manager.recv(100) == b"READY=1"
        assert app.json("daemon", "status", "--json")["pid"] == service.pid

        app.run("daemon", "stop")
        assert (manager.recv(100), service.wait()) == (b"STOPPING=1", 0)
    assert os.path.exists(app.paths.socket)  # systemd's, so not ours to remove


def test_after_an_upgrade_a_new_question_waits_for_the_services_running_turn(app, model, systemctl):
    version_file = app.run_from_a_copy()
    model.script(hold := Hold())
    with activated(app, PYTHONPATH=app.env["PYTHONPATH"]) as service, app.spawn("ask", "old") as running:
        assert hold.started.wait(60)
        version_file.write_text('VERSION = "99.0.0"\n')
        with app.spawn("ask", "new") as waiting:
            wait_for(lambda: "upgraded" in Path(app.paths.log_file).read_text())
            hold.release.set()
            assert (running.wait(), service.wait(), waiting.wait()) == (0, 0, 0)
    assert app.contents() == ["old", "done", "new", "ok"]
