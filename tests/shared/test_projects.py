import os
import shutil
import subprocess

import pytest

from repomaster.shared.naming import completed_names, derived_name
from repomaster.shared.projects import conversation_name, project_id, project_label


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *map(str, arguments)], check=True, capture_output=True)


def repository(folder, *options, commit=True):
    (folder / "src").mkdir(parents=True)
    git(folder, "init", *options)
    if commit:
        git(folder, "commit", "--allow-empty", "-m", os.urandom(4).hex())
    return folder


def seen(folder):
    return project_id(str(folder)), conversation_name(str(folder))


def test_worktrees_and_clones_share_the_project_but_not_the_conversation(tmp_path):
    main = repository(tmp_path / "ledger")
    git(main, "worktree", "add", tmp_path / "fix")
    git(tmp_path, "clone", main, "copy")
    git(tmp_path / "copy", "remote", "remove", "origin")
    git(main, "commit", "--allow-empty", "-m", "second")
    git(tmp_path, "clone", "--depth=1", f"file://{main}", "shallow")
    folders = [tmp_path / name for name in ("fix", "ledger/src", "copy", "shallow")]
    projects, names = zip(*map(seen, folders), strict=True)
    assert [project_label(project) for project in set(projects)] == ["ledger"] and len(set(names)) == 4
    assert seen(repository(tmp_path / "other/ledger"))[0] not in projects
    assert seen(tmp_path) == ("", "")


def test_the_addresses_of_one_origin_are_one_project(tmp_path):
    urls = [
        "git@host.example:Org/x.git",
        "https://me:hunter2@host.example/org/x/",
        "https://host.example/org/y",
    ]
    for number, url in enumerate(urls):
        git(repository(tmp_path / str(number), commit=False), "remote", "add", "origin", url)
    ssh, https, other = (seen(tmp_path / str(number))[0] for number in range(3))
    assert ssh == https != other


@pytest.mark.parametrize("options", [[], ["--template="]])
@pytest.mark.parametrize("commit", [True, False])
def test_a_moved_folder_keeps_both_and_its_successor_gets_neither(tmp_path, commit, options):
    before = seen(old := repository(tmp_path / "old", *options, commit=commit))
    assert before[1] == derived_name("old", str(old))
    old.rename(tmp_path / "new")
    assert set(seen(repository(old, *options))).isdisjoint(before)
    assert seen(tmp_path / "new") == before


def test_a_first_commit_or_a_fresh_clone_in_place_changes_nothing(tmp_path):
    before = seen(main := repository(tmp_path / "a", commit=False))
    git(main, "commit", "--allow-empty", "-m", "first")
    git(tmp_path, "clone", main, "b")
    clone = seen(tmp_path / "b")
    shutil.rmtree(tmp_path / "b")
    git(tmp_path, "clone", main, "b")
    assert seen(main) == before and seen(tmp_path / "b") == clone and clone[0] == before[0]


def test_a_known_checkout_runs_no_program(tmp_path, monkeypatch):
    before = seen(main := repository(tmp_path / "a"))
    monkeypatch.delattr(subprocess, "Popen")
    assert seen(main / "src") == before


def test_copied_conversations_complete_once_their_prefix_is_typed(tmp_path):
    for name in ("@codex-a-1", "@home", "cooking", ".hidden"):
        (tmp_path / name).mkdir()
    assert completed_names(str(tmp_path), "") == ["@home", "cooking"]
    assert completed_names(str(tmp_path), "@") == ["@codex-a-1", "@home"]
