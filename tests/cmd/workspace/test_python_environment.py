import importlib.util
import os
import subprocess
import sys
import zipfile

import pytest

from support.acting import run

pytestmark = pytest.mark.usefixtures("confined")


@pytest.fixture
def wheel(home):
    path = home / "tinydep-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tinydep.py", "VALUE = 42")
        archive.writestr(
            "tinydep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tinydep\nVersion: 1.0"
        )
        archive.writestr("tinydep-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tinydep-1.0.dist-info/RECORD", "")
    return path


def test_an_install_joins_the_active_environment_without_changing_it(workspace, folder, wheel, screen):
    (folder / "test_it.py").write_text("import tinydep\ndef test_it(): assert tinydep.VALUE == 42")
    (folder / "venv.py").write_text("raise SystemExit('the project shadowed the standard library')")
    space = workspace()
    assert run(space, f"pip install --no-index {wheel}").ok
    assert space.changed() == [] and importlib.util.find_spec("tinydep") is None
    next_turn = workspace()
    assert "1 passed" in run(next_turn, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q").text
    space.close()
    next_turn.close()
    assert len(screen.notices) == 1 and screen.notices[0].endswith("yourself: tinydep==1.0")


def test_a_projects_own_environment_is_used_even_if_it_has_no_pip(workspace, folder, wheel):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    (packages / "already.py").write_text("VALUE = 1")
    code = "import already, tinydep; print(already.VALUE + tinydep.VALUE)"
    outcome = run(workspace(), f"pip install -q --no-index {wheel} && python -c '{code}'")
    assert outcome.text == "43\n[exit 0]" and os.listdir(packages) == ["already.py"]


def test_a_projects_interpreter_is_confined_too(workspace, folder, home, screen):
    (folder / ".venv/bin").mkdir(parents=True)
    (folder / ".venv/pyvenv.cfg").touch()
    (folder / ".venv/bin/python3").write_text("#!/bin/sh\ntouch ran ../escaped")
    (folder / ".venv/bin/python3").chmod(0o755)
    assert run(workspace(), "true").ok
    assert (folder / "ran").exists() and not (home / "escaped").exists()
    assert "no Python environment" in screen.notices[0]


def test_an_install_by_a_turn_that_was_killed_is_named_by_the_next(workspace, wheel, screen):
    run(workspace(), f"pip install --no-index {wheel}")  # never closed until the test is over
    resumed = workspace()
    run(resumed, "true")
    resumed.close()
    assert screen.notices[0].endswith("tinydep==1.0")
