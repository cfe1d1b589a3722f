import os
import subprocess
from pathlib import Path

import pytest

from repomaster.cmd.workspace import Workspace, sandbox
from repomaster.shared.paths import locate
from support.environment import need


class Screen:
    """A display that gives prepared answers and keeps what it was shown."""

    def __init__(self):
        self.answers = []
        self.asked = []
        self.shown = []
        self.notices = []

    def approve(self, title, detail, syntax):
        self.asked.append((title, detail, syntax))
        answer = self.answers.pop(0) if self.answers else "unattended"
        return answer() if callable(answer) else answer

    def show(self, title, detail, syntax):
        self.shown.append((title, detail, syntax))

    def notice(self, text):
        self.notices.append(text)

    def progress(self, label, done=0, total=0):
        pass


@pytest.fixture
def screen():
    return Screen()


@pytest.fixture
def home(isolated):
    return Path(os.environ["HOME"])


@pytest.fixture
def folder(home):
    (home / "project").mkdir()
    return home / "project"


@pytest.fixture
def workspace(folder, screen):
    def make(where=folder, consent=True, **options):
        return Workspace(str(where), paths=locate(), display=screen, consent=consent, **options)

    return make


@pytest.fixture
def confined():
    need("bwrap")
    if reason := sandbox.problem():
        pytest.skip(reason)


@pytest.fixture
def unconfined(tmp_path, monkeypatch):
    """A machine whose PATH has a few tools and no bubblewrap."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("bash", "sleep", "setsid", "env"):
        (tools / name).symlink_to(need(name))
    monkeypatch.setenv("PATH", str(tools))


@pytest.fixture
def git():
    def run(where, *arguments):
        line = [need("git"), "-c", "user.name=T", "-c", "user.email=t@example.org", "-C", where, *arguments]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout

    return run
