"""The installed product in a home of its own, driven as a user drives it."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import joblib
import psutil

import repomaster
from repomaster.cmd import client
from repomaster.shared.config import load_settings
from repomaster.shared.naming import Address
from repomaster.shared.paths import locate
from repomaster.shared.protocol.turn import Ask, Place
from repomaster.shared.report import Silent
from support.environment import BIN, clean_environment, need

USER_ID = "a1b2c3d4"


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Product:
    """With a `model_url`, that server is its model, and embeddings and summaries are off."""

    def __init__(self, root, model_url=None, **env):
        self.root = Path(root)
        self.home, self.work = self.root / "repomaster", self.root / "work"
        for folder in ("work", "tmp", "user"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        (self.root / "tmp/repomaster_cli_user_id").write_text(USER_ID)
        own = {"REPOMASTER_HOME": str(self.home), "TMPDIR": str(self.root / "tmp")}
        # Nothing listens there: a search that a test did not plan must not reach a real engine.
        own["REPOMASTER_SEARXNG_URL"] = "http://127.0.0.1:9"
        if model_url:
            own |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "sk-test-key", "OPENAI_MODEL": "scripted"}
            own |= {"REPOMASTER_EMBEDDINGS": "off", "REPOMASTER_SUMMARIES": "off"}
        self.env = clean_environment(self.root / "user", **{**own, **env})
        self.paths = locate(self.env)
        self.executable = str(BIN / "repomaster")

    def spawn(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.work, "start_new_session": True, **pipes, **options}
        return subprocess.Popen(
            [self.executable, *map(str, arguments)], env={**self.env, **(env or {})}, **options
        )

    def run(self, *arguments, input=None, status=0, timeout=120, **options):
        """Run a command to its end and check its exit status, unless that is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.spawn(*arguments, **options) as process:
            try:
                out, err = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(arguments, process.returncode, out.decode(), err.decode())
        assert status is None or result.returncode == status, result
        assert "\nTraceback" not in f"\n{result.stderr}", result.stderr  # a command's own is indented
        return result

    def run_on_a_small_disk(self, script):
        """A shell script, with a home folder of 8 MB. Its daemon ends with it."""
        self.home.mkdir()
        small_disk = ["--size", str(8 * 2**20), "--tmpfs", self.home]
        own_processes = ["--unshare-pid", "--proc", "/proc", "--die-with-parent"]
        command = [need("bwrap"), "--dev-bind", "/", "/", *small_disk, *own_processes, "sh", "-ec", script]
        return subprocess.run(command, env=self.env, cwd=self.work, capture_output=True, text=True)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, **options).stdout)

    def request(self, message, listener=lambda event: None, **options):
        """One request to the running daemon, without the cost of a process."""
        return client.request(self.paths, message, Silent(), listener, start=False, **options)

    def question(self, text, name="", mode="unified", **options):
        settings = load_settings(self.paths, env=self.env)
        return Ask(
            Address(USER_ID, mode, name), text, settings, Place(str(self.work), str(self.work)), **options
        )

    def file(self, name="", mode="unified"):
        return Path(self.paths.conversations, Address(USER_ID, mode, name).relative_path)

    def stored(self, name="", mode="unified"):
        return joblib.load(self.file(name, mode))

    def contents(self, name="", mode="unified"):
        return [message["content"] for message in self.stored(name, mode)]

    def seed(self, messages, name="", mode="unified"):
        """Write a history as the original RepoMaster does. Strings become alternating turns."""
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": message}
            if isinstance(message, str)
            else message
            for n, message in enumerate(messages)
        ]
        self.file(name, mode).parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(messages, self.file(name, mode))

    def run_from_a_copy(self):
        """So that a test can upgrade it. Returns the copy's version file."""
        copy = self.root / "site/repomaster"
        for root in repomaster.__path__:
            shutil.copytree(root, copy, dirs_exist_ok=True)
        shutil.copytree(Path(__file__).parents[2] / "systemd", copy / "systemd", dirs_exist_ok=True)
        self.env["PYTHONPATH"] = str(copy.parent)
        return copy / "shared/version.py"

    def configure(self, text):
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(text)

    @property
    def pid(self):
        with contextlib.suppress(OSError, ValueError):
            return int(Path(self.paths.pid_file).read_text())
        return None

    def kill_daemon(self, number=signal.SIGKILL):
        if (pid := self.pid) and is_alive(pid):
            os.kill(pid, number)
            wait_for(lambda: not is_alive(pid))
        Path(self.paths.pid_file).unlink(missing_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.kill_daemon()
