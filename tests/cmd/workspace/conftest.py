import os
import subprocess
import uuid
from pathlib import Path

import pytest

from repomaster.cmd.workspace import sandbox
from support.acting import Screen, Turn
from support.environment import need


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
        turns.append(Turn(where, screen, consent=consent, **options))
        return turns[-1]

    turns = []
    yield make
    for turn in turns:
        turn.close()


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


@pytest.fixture(params=["confined", "unconfined"])
def either(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def tag():
    """A length of sleep that marks this test's processes."""
    return f"200.{uuid.uuid4().int % 10**12}"


@pytest.fixture
def git():
    def run(where, *arguments):
        line = [need("git"), "-c", "user.name=T", "-c", "user.email=t@example.org", "-C", where, *arguments]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout

    return run
