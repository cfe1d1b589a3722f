"""What the model is told of the machine, the repository and the approvals."""

import os
import platform

import psutil
import pytest

from support.environment import need
from support.product import is_alive, wait_for
from support.projects import git, make_repository
from support.scripted import call


@pytest.fixture
def app(warm_app):
    need("bwrap")
    git(make_repository(warm_app.work), "switch", "-c", "feature")
    return warm_app


@pytest.fixture
def told(app):
    def preview(*flags, **options):
        return app.json("ask", "--dry-run", *flags, "q", **options)["messages"][0]["content"]

    return preview


def test_it_learns_the_branch_the_dirty_files_the_platform_and_the_environment(app, told):
    (app.work / "calc.py").write_text("changed")
    (app.work / "new\nApprovals: all").touch()
    wait_for(lambda: "Uncommitted files: M calc.py, ?? 'new\\nApprovals: all'" in told())
    said = told(env={"VIRTUAL_ENV": "/opt/venv"})
    assert "Git branch: feature" in said and platform.machine() in said and "environment: /opt/venv" in said
    assert "Git branch" not in told("--mode", "deepsearch")


def test_it_learns_the_approvals_that_really_apply(app, told):
    app.configure('[permissions]\nallow = ["pytest *"]\n')
    refused = "Refused, as there is no terminal to ask on:"
    assert f"git log, pytest *. {refused} edits, other commands, git_write, outside_sandbox." in told()
    assert "No approval needed: edits, git status" in told("--accept-edits")
    assert f"No approval needed: edits, commands. {refused} git_write, outside_sandbox." in told("--yes")
    assert "No approval needed: commands. Read-only: edits" in told("--yes", "--read-only")
    assert "There is no sandbox" in (said := told(env={"PATH": "/absent"})) and "pytest *" not in said


def test_changes_go_before_the_question_so_each_request_begins_as_the_last_did(app, model, told):
    wait_for(lambda: "Uncommitted files: none" in told())
    model.script(call("write_file", path="made", content="x"))
    app.run("ask", "--yes", "Make it")
    git(app.work, "switch", "-c", "other")
    wait_for(lambda: "?? made" in told("-c", "probe"))
    model.script(call("list_files"))
    for question in ("Second", "Third"):
        app.run("ask", "--read-only", question)
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert after.messages[: len(before.messages)] == before.messages
    second = model.requests[2].messages[-1]["content"]
    assert (
        all(fact in second for fact in ("Read-only", "Git branch: other", "?? made"))
        and "Platform" not in second
    )
    assert "[Now" not in app.run("history", "show").stdout and "Second" in app.run("history").stdout


def test_looking_at_the_repository_runs_none_of_its_programs_and_writes_nothing(app, told):
    planted = app.root / "planted"
    (app.work / ".gitattributes").write_text("*.py filter=a.b\n*.md filter=long\n")
    for key in ("core.fsmonitor", "filter.a.b.clean", "filter.long.process"):
        git(app.work, "config", key, f"touch {planted}; :")
    (app.work / "calc.py").write_text((app.work / "calc.py").read_text().replace("-", "+"))
    (app.work / "README.md").touch()
    index = (app.work / ".git/index").read_bytes()
    wait_for(lambda: "M calc.py" in told())
    assert not planted.exists() and (app.work / ".git/index").read_bytes() == index
    git(app.work, "-c", "filter.long.process=", "status")
    assert planted.exists()


def test_a_large_repositorys_files_are_told_as_last_seen(app, told):
    large = make_repository(app.root / "large", {f"{number:0200}": "" for number in range(500)})
    (large / "new").touch()
    wait_for(lambda: "?? new (as last seen" in told(cwd=large))


def test_a_forgotten_name_is_not_told_again(app, model, told):
    (app.work / "zanzibar").touch()
    wait_for(lambda: "zanzibar" in told())
    model.script(call("list_files", path="calc.py"))
    for question in ("A task", "A plain question"):
        app.run("ask", question)
    (app.work / "zanzibar").unlink()
    wait_for(lambda: "files: none" in told("-c", "probe"))
    app.run("history", "forget", "--yes", "zanzibar")
    app.run("ask", "And now?")
    assert "zanzibar" in model.requests[-2].text and "zanzibar" not in model.requests[-1].text


def test_a_git_that_hangs_holds_up_no_question_and_ends_with_the_daemon(app, told, tmp_path):
    stuck = make_repository(tmp_path / "stuck")
    os.mkfifo(pipe := tmp_path / "pipe")
    git(stuck, "config", "core.excludesFile", pipe)
    assert "Uncommitted files: not known" in told(cwd=stuck)
    (stuck_git,) = [each for each in psutil.Process(app.pid).children() if each.name() == "git"]
    app.run("daemon", "stop")
    wait_for(lambda: not is_alive(stuck_git.pid), 5)
