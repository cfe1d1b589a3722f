"""Read-only turns, the git commands that need no question, and commands outside the sandbox."""

import socket
from pathlib import Path

import pytest

from repomaster.cmd.workspace.commands.inspection import only_inspects
from support.acting import run
from support.projects import make_repository
from support.website import Website

EVERYTHING = {"consent": True, "allow_git": True, "accept_edits": True, "rules": ("*",)}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_read_only_changes_nothing_whatever_else_is_given(confined, workspace, folder, home, screen):
    before = contents(make_repository(folder))
    screen.answers = ["once"] * 9
    space = workspace(read_only=True, output=str(home / "out"), **EVERYTHING)
    refused = [
        space.run("write_file", {"path": "new", "content": "x"}),
        space.run("edit_file", {"path": "calc.py", "old": "a - b", "new": "a + b"}),
        space.run("use_repository", {"url": "http://127.0.0.1:9/r.git"}),
        run(space, "git commit --allow-empty -m x", git_write=True),
        run(space, "touch new", outside_sandbox=True),
    ]
    assert all(result.error and "read-only" in result.text for result in refused) and not screen.asked
    assert "The sandbox refused a write" in run(space, "touch new; rm calc.py; git branch b").text
    assert "Read-only file system" in run(space, "touch new", background=True).text
    assert run(space, "cp calc.py /tmp/copy && python -c 'import asyncio; asyncio.run(asyncio.sleep(0))'").ok
    assert not run(space, "ls /tmp/copy").ok
    assert contents(folder) == before and not (home / "out").exists()


def test_a_read_only_command_reaches_no_service_that_could_write_for_it(
    confined, workspace, folder, monkeypatch
):
    monkeypatch.chdir(folder)
    connect = 'python -c "import socket; socket.socket({}).connect({})"'
    with socket.socket(socket.AF_UNIX) as service, Website({}) as site:
        service.bind("service")
        service.listen()
        port = site.url.rpartition(":")[2]
        for command in (
            connect.format("socket.AF_UNIX", "'service'"),
            connect.format("", f"('127.0.0.1', {port})"),
        ):
            assert run(workspace(), command).ok
            assert "The sandbox has no network" in run(workspace(read_only=True), command).text
    assert not run(
        workspace(read_only=True), "python -c 'import socket as s; s.socketpair(type=s.SOCK_DGRAM)'"
    ).ok


def test_without_a_sandbox_read_only_runs_no_command_and_git_is_asked_about(
    unconfined, workspace, folder, screen
):
    (folder / ".git/objects").mkdir(parents=True)
    (folder / ".git/HEAD").touch()
    space = workspace(read_only=True, **EVERYTHING)
    assert run(space, ": > ran").error and run(space, "git status").error and not (folder / "ran").exists()
    assert len(screen.notices) == 1 and "bubblewrap is not installed" in screen.notices[0]
    assert run(workspace(consent=False), "git status").error and "unconfined" in screen.asked[0][0]


def test_git_inspects_without_a_question_and_the_repositorys_programs_change_nothing(
    confined, workspace, folder, git, screen
):
    make_repository(folder)
    (folder / "calc.py").write_text("changed\n")
    (folder / "program").write_text("#!/bin/sh\necho program ran >&2; touch planted\n")
    (folder / "program").chmod(0o755)
    (folder / "--output=planted").touch()
    space = workspace(consent=False)
    assert "+changed" in run(space, "git diff *").text
    for key in ("core.fsmonitor", "diff.external"):
        git(folder, "config", key, str(folder / "program"))
    before = contents(folder)
    said = run(space, "git status -s && git --no-pager log --oneline 2>&1 | head -3; git diff").text
    assert " M calc.py" in said and "first" in said and "program ran" in said
    assert contents(folder) == before and not screen.asked


def test_outside_a_repository_git_diff_needs_a_question(confined, workspace, screen):
    assert run(workspace(consent=False), "git diff .env other").error and screen.asked


@pytest.mark.parametrize(
    "command",
    [
        *("git diff --no-index a .env", "git diff .env /dev/null", "git diff a ../b", "git diff ~/a b"),
        *("git log --output=x", "git log > x", "git -c alias.log=x log", "git -C .. log", "git stash", "git"),
        *("git status; rm x", "git log | head .env", "git log $(rm x)", "GIT_DIR=x git log", "head -1"),
    ],
)
def test_any_other_command_is_no_inspection(command):
    assert not only_inspects(command)


def test_a_command_outside_the_sandbox_is_asked_about_each_time(
    confined, workspace, home, screen, monkeypatch
):
    monkeypatch.setenv("SSH_AUTH_SOCK", "/agent")
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    space, command = workspace(**EVERYTHING), "env > ~/made"
    assert "No option allows it" in run(space, command, outside_sandbox=True).text
    assert not (home / "made").exists()
    screen.answers = ["turn", "no"]
    assert run(space, command, outside_sandbox=True).record.endswith("outside the sandbox")
    assert run(space, command, outside_sandbox=True).error
    assert "OUTSIDE THE SANDBOX" in screen.asked[0][0] and screen.groups == screen.offered == [""] * 3
    assert "SSH_AUTH_SOCK=/agent" in (env := (home / "made").read_text()) and "hunter2" not in env


@pytest.mark.parametrize("wish", [{"no_network": True}, {"network": False}, {"require_confinement": True}])
def test_no_command_leaves_a_sandbox_that_the_user_insisted_on(confined, workspace, screen, wish):
    screen.answers = ["once"]
    assert run(workspace(**wish), "true", outside_sandbox=True).error and not screen.asked


def test_a_failure_that_the_sandbox_caused_says_so_and_no_other_does(confined, workspace, home, screen):
    (home / ".aws").mkdir()
    (home / ".aws/config").write_text("x")
    space = workspace()
    for command, cause in {
        "touch ~/x": "The sandbox refused a write",
        "cat ~/.aws/config | tail": f"The sandbox hides {Path.home()}/.aws/config",
    }.items():
        said = run(space, command).text
        assert cause in said and "outside_sandbox=true" in said and cause in screen.shown[-1][0]
    for command in (
        "false",
        "cat ~/.aws/absent",
        "cat /tmp/absent",
        "python -m pip nonsense",
        "cat $PWD/absent",
    ):
        assert "sandbox" not in run(space, command).text.replace(str(home), "")


def test_a_push_that_the_sandbox_stops_says_so_and_works_outside_it(
    confined, workspace, folder, home, git, screen
):
    git(home, "clone", "--bare", make_repository(folder), "origin.git")
    git(folder, "commit", "--allow-empty", "-m", "second")
    space, screen.answers = workspace(), ["once"]
    assert "The sandbox refused a write" in run(space, "git push ../origin.git HEAD").text
    assert run(space, "git push ../origin.git HEAD", outside_sandbox=True).ok
    assert "second" in git(home / "origin.git", "log")


def test_git_failing_without_a_word_points_to_the_sandbox(confined, workspace, folder):
    make_repository(folder)
    (folder / "calc.py").write_text("changed\n")
    space = workspace()
    assert "git_write=true" in run(space, "git stash -q").text
    assert run(space, "git diff --quiet").text == "(no output)\n[exit 1]"


def test_a_bubblewrap_that_does_not_work_is_no_sandbox(unconfined, workspace, folder, tmp_path):
    (tmp_path / "tools/bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "tools/bwrap").chmod(0o755)
    assert "bubblewrap does not work" in run(workspace(read_only=True), ": > ran").text
    assert not (folder / "ran").exists() and "all the user's rights" in run(workspace(), ":").text
