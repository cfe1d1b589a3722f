import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.environment import clean_environment
from support.product import Product
from support.scripted import ScriptedModel

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


# A shell's background job ignores these, and every command that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGTSTP):
    signal.signal(number, signal.SIG_DFL)

NO_SKIPS = "REPOMASTER_TEST_NO_SKIPS" in os.environ


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and NO_SKIPS:
        report.outcome, report.longrepr = "failed", f"No test may be skipped here: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Code that runs inside the test process sees the allow-listed environment too."""
    env = clean_environment(tmp_path_factory.mktemp("user"))
    for name in set(os.environ) - set(env):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def app(tmp_path, model):
    with Product(tmp_path, model.url) as product:
        yield product


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    with Product(tmp_path_factory.mktemp("product")) as product:
        yield product


@pytest.fixture
def warm_app(warm, model):
    """Empty folders under the module's one daemon, whose start would otherwise be most of each test."""
    for folder in (warm.work, warm.env["HOME"], warm.paths.conversations):
        shutil.rmtree(folder, ignore_errors=True)
    for file in (warm.paths.input_history, warm.paths.config_file):
        Path(file).unlink(missing_ok=True)
    return Product(warm.root, model.url)
