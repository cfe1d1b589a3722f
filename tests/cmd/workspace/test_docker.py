import csv

import pytest

from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.sandbox import docker, mounts, scratch
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate
from support.environment import need


def test_without_an_engine_a_command_fails_and_does_not_run_here(
    workspace, folder, home, screen, monkeypatch
):
    need("docker")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/absent.sock")
    outcome = workspace(docker_image="python:3-slim").run("run_command", {"command": "touch ran"})
    assert not outcome.ok and "engine cannot be reached" in outcome.text and "\n" not in outcome.text
    assert screen.notices == [outcome.text] and not (folder / "ran").exists()


def test_without_docker_the_check_says_so(unconfined):
    with pytest.raises(RepoMasterError, match="not installed"):
        docker.require_engine()


def test_a_container_gets_the_work_folder_and_inputs_and_nothing_private(home):
    odd = home / 'a,b "c".csv'
    odd.touch()
    (home / "project/.git").mkdir(parents=True)
    own = scratch.prepare(locate(), str(home))
    boundary = Boundary(str(home), [str(odd)], locate())
    plan = mounts.plan(boundary, own, mounts.GitPaths(protected=[f"{home}/project/.git"]))
    line = docker.command_line(
        "--privileged", "name", "1:1", plan, str(home), {"A": "b c"}, "make test", "none"
    )

    options = [
        next(csv.reader([word.removeprefix("--mount=")])) for word in line if word.startswith("--mount=")
    ]
    assert ["type=bind", f"source={home}", f"target={home}"] in options
    for path in (odd, home / "project/.git"):
        assert ["type=bind", f"source={path}", f"target={path}", "readonly"] in options
    assert ["type=tmpfs", f"target={locate().cache}"] in options
    assert not any("source=/" in option for option in options)
    assert line[-4:-1] == ["--", "--privileged", "-c"] and line[-1].endswith("make test")
    assert {"--cap-drop=ALL", "--user=1:1", "--env=A=b c", "--network=none"} <= set(line)
