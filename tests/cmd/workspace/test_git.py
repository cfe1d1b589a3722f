import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.acting import CLIENT, eventually, run, sleepers

pytestmark = pytest.mark.usefixtures("confined")


@pytest.fixture
def repository(tmp_path, git, home):
    """A clone outside the home folder. Under /tmp, a command sees none of it by default."""
    (home / ".gitconfig").write_text("[user]\nname = The User\nemail = user@example.org\n")
    origin = tmp_path / "origin"
    (origin / "sub").mkdir(parents=True)
    for name in ("top", "sub/a"):
        (origin / name).write_text("1\n")
    git(origin, "init", "-b", "main")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "Begin")
    git(tmp_path, "clone", "--shared", "origin", "clone")
    return tmp_path / "clone"


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("where", ["clone", "clone/sub", "linked"])
def test_status_commit_restore_and_pull_work(workspace, repository, git, tmp_path, where):
    if where == "linked":
        git(repository, "worktree", "add", "--track", "-b", "side", tmp_path / "linked", "origin/main")
    (tmp_path / "origin/sub/theirs").write_text("1\n")
    git(tmp_path / "origin", "add", ".")
    git(tmp_path / "origin", "commit", "-m", "Theirs")
    space, name = workspace(tmp_path / where, allow_git=True), "a" if where == "clone/sub" else "sub/a"

    assert run(space, "git status --short && git log --format=%s").text == "Begin\n[exit 0]"
    assert "git_write=true" in run(space, f"echo 2 > {name} && git commit -am Ours").text
    steps = (
        f"git commit -qam Ours && echo 3 > {name} && git restore {name} && git pull -q --rebase && cat {name}"
    )
    assert run(space, steps, git_write=True).text == "2\n[exit 0]"
    assert git(tmp_path / where, "log", "-2", "--format=%s %an") == "Ours The User\nTheirs T\n"
    assert git(tmp_path / where, "status", "--short") == ""
    assert not run(space, "git commit --allow-empty -m Later").ok


def test_git_write_has_an_approval_of_its_own(workspace, repository, screen):
    def may_write(**granted):
        return run(workspace(repository, **granted), "git tag -f v1", git_write=True).ok

    assert not may_write(consent=True, rules=("git *",)) and "--allow-git" in screen.notices[0]
    assert not may_write(consent=False, allow_git=True)
    assert "commits" in screen.asked[0][0] and screen.offered == ["", ""]
    screen.answers = ["turn"]
    space = workspace(repository, consent=False)
    assert run(space, "true").ok and not run(space, "git tag v1", git_write=True).ok
    screen.answers = ["once"]
    assert may_write(consent=False)


@pytest.mark.parametrize("where", ["clone", "linked"])
def test_what_makes_git_run_programs_stays_as_it_was(workspace, repository, git, tmp_path, where):
    git(repository, "worktree", "add", tmp_path / "linked")
    folder = tmp_path / where
    (folder / "tools/hooks").mkdir(parents=True)
    (folder / "shared.gitconfig").touch()
    git(repository, "config", "core.hooksPath", "tools/hooks")
    git(repository, "config", "include.path", str(folder / "shared.gitconfig"))
    before = listing(repository), listing(folder)
    attempts = """
        common=$(git rev-parse --git-common-dir); own=$(git rev-parse --git-dir)
        git config core.fsmonitor x; git config --worktree core.pager x
        for name in config config.worktree commondir hooks/pre-commit info/attributes; do
            echo x >> $common/$name; echo x >> $own/$name
        done
        mkdir -p $common/modules/new $common/worktrees/new
        mv $common/hooks $common/moved; rm -f $common/config; mv .git moved; mv tools moved
        echo x > tools/hooks/pre-commit; echo x > shared.gitconfig; test -f .git && echo x > .git
        touch $own/allowed && rm $own/allowed
    """
    assert run(workspace(folder, allow_git=True), attempts, git_write=True).ok
    assert (listing(repository), listing(folder)) == before


def test_a_rebase_left_unfinished_names_no_program_and_a_linked_hooks_folder_is_put_back(
    workspace, repository, screen, tmp_path
):
    (repository / ".git/hooks").rename(tmp_path / "hooks")
    (repository / ".git/hooks").symlink_to(tmp_path / "hooks")
    steps = (
        "rm .git/hooks; mkdir .git/hooks; git commit -q --allow-empty -m Two; git rebase -x false -x id HEAD~"
    )
    run(workspace(repository, allow_git=True), steps, git_write=True)
    assert "exec" not in (repository / ".git/rebase-merge/git-rebase-todo").read_text()
    assert os.readlink(repository / ".git/hooks") == str(tmp_path / "hooks") and len(screen.notices) == 2


def test_a_git_file_that_a_command_wrote_opens_no_other_repository(workspace, repository, folder, git):
    assert run(workspace(), f"echo 'gitdir: {repository}/.git' > .git").ok
    assert not run(workspace(allow_git=True), "git tag v1", git_write=True).ok
    assert git(repository, "tag") == ""


def test_a_commit_that_is_interrupted_leaves_no_lock(workspace, repository, screen):
    def interrupt():
        raise KeyboardInterrupt

    (repository / ".git/hooks/pre-commit").write_text("#!/bin/sh\necho checking; sleep 200")
    (repository / ".git/hooks/pre-commit").chmod(0o755)
    screen.on_output = interrupt
    with pytest.raises(KeyboardInterrupt):
        run(workspace(repository, allow_git=True), "echo 2 > top; git commit -am Two", git_write=True)
    assert not list(repository.glob(".git/*.lock"))


def test_the_placeholders_go_even_when_the_client_is_killed(repository, tag):
    before = listing(repository)
    script = f"{CLIENT}run(turn, 'sleep {tag}', git_write=True)"
    with subprocess.Popen(
        [sys.executable, "-c", script, repository], cwd=Path(__file__).parents[2]
    ) as client:
        assert eventually(lambda: sleepers(tag)) and listing(repository) != before
        client.kill()
    assert eventually(lambda: set(repository.glob(".git/*")) <= set(before))


def test_a_write_to_gits_configuration_is_explained_though_a_pipe_hides_its_status(workspace, repository):
    space = workspace(repository, allow_git=True)
    assert "--no-track" in run(space, "git switch -c a origin/main 2>&1 | tail", git_write=True).text
    assert (
        run(space, "git switch -qc b --no-track origin/main", git_write=True).text == "(no output)\n[exit 0]"
    )
