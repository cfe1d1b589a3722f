import base64
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from repomaster.cmd.workspace.checkout import checkout, is_remote, is_url, redact
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate
from support.website import Reply, Website


@pytest.fixture
def origin(tmp_path, git):
    source = tmp_path / "source"
    source.mkdir()
    (source / "convert.py").write_text("import sys; print(open(sys.argv[1]).read().upper())")
    git(source, "init")
    git(source, "add", ".")
    git(source, "commit", "-m", "Begin")
    git(tmp_path, "clone", "--bare", "source", "tool.git")
    git(tmp_path / "tool.git", "update-server-info")
    return tmp_path / "tool.git"


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/a/b",
        "https://u:p@example.org:8443/a.git",
        "ssh://git@example.org:22/a",
        "git@example.org:a/b.git",
        "git@work:a",
        "example.org:a/b",
    ],
)
def test_remote_urls(url):
    assert is_url(url) and is_remote(url)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "src/app",
        "notes:today",
        "--upload-pack=touch x",
        "-u@example.org:a",
        "ext::sh -c x",
        "a.b::address",
        "ssh://-oProxyCommand=x/a",
        "git@-oProxyCommand=x:a",
        "git@example.org:-a",
        "https://example.org/a\nb",
    ],
)
def test_options_and_helpers_are_not_urls(text, screen):
    assert not is_url(text)
    with pytest.raises(RepoMasterError, match="not a git URL"):
        checkout(text, locate(), "task", screen)


def test_a_bare_repository_is_cloned_and_a_work_tree_is_not(origin):
    assert is_url(str(origin)) and is_url(origin.as_uri()) and not is_url(str(origin.parent / "source"))


def test_a_task_keeps_its_copy_and_another_task_gets_a_clean_one(origin, screen):
    first = Path(checkout(origin.as_uri(), locate(), "one", screen))
    (first / "result").touch()
    shutil.rmtree(origin)
    assert checkout(origin.as_uri(), locate(), "one", screen) == str(first)
    second = Path(checkout(origin.as_uri(), locate(), "two", screen))
    assert sorted(os.listdir(second)) == [".git", "convert.py"] and (first / "result").exists()
    assert first.parent == Path(locate().data) / "work" and "cached clone" in screen.notices[-1]


def test_a_new_task_sees_new_commits_and_a_copy_outlives_the_cache(origin, screen, git):
    checkout(str(origin), locate(), "one", screen)
    git(origin.parent / "source", "commit", "--allow-empty", "-m", "Later")
    git(origin.parent / "source", "push", origin, "HEAD")
    copy = checkout(str(origin), locate(), "two", screen)
    shutil.rmtree(locate().cache)
    assert git(copy, "log", "--format=%s") == "Later\nBegin\n"


def test_callers_at_once_share_one_clone(origin, screen):
    with ThreadPoolExecutor(6) as pool:
        copies = set(pool.map(lambda task: checkout(origin.as_uri(), locate(), task, screen), "aabbcc"))
    assert len(copies) == 3 and all(os.path.exists(f"{copy}/convert.py") for copy in copies)
    assert sum(notice.startswith("Cloning") for notice in screen.notices) == 1


def test_an_interrupted_clone_leaves_nothing_in_the_way(origin, screen, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(screen, "progress", interrupt)
        checkout(origin.as_uri(), locate(), "task", screen)
    assert [path.suffix for path in Path(locate().cache, "clones").iterdir()] == [".lock"]
    assert os.path.exists(checkout(origin.as_uri(), locate(), "task", screen) + "/convert.py")


class Locked(Website):
    def answer(self, request):
        if request.headers.get("authorization") != f"Basic {base64.b64encode(b'me:sesame').decode()}":
            return Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        return super().answer(request)


def test_credentials_are_used_and_neither_shown_nor_stored(origin, screen, home):
    with Locked(folder=origin.parent) as site:
        for login in ("", "opensesame@", "me:opensesame@"):
            with pytest.raises(RepoMasterError, match="Cannot clone") as failure:
                checkout(f"http://{login}{site.address}/tool.git", locate(), "task", screen)
            assert "sesame" not in str(failure.value) and "\n" not in str(failure.value)
        copy = checkout(f"http://me:sesame@{site.address}/tool.git", locate(), "task", screen)
    assert os.path.exists(f"{copy}/convert.py") and "sesame" not in str(screen.notices)
    assert not [path for path in home.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()]
    assert redact("ssh://git:sesame@example.org/a") == "ssh://git@example.org/a"


def test_a_model_moves_to_a_repository_and_runs_it_on_the_users_file(confined, origin, workspace, folder):
    (folder / "in.txt").write_text("quiet")
    space = workspace()
    space.run("write_file", {"path": "plan", "content": "1"})
    with Website(folder=origin.parent) as site:
        assert not workspace(consent=False).run("use_repository", {"url": f"{site.url}/tool.git"}).ok
        assert not site.requests
        assert "convert.py" in space.run("use_repository", {"url": f"{site.url}/tool.git"}).text
    assert space.run("run_command", {"command": f"python convert.py {folder}/in.txt > out.txt"}).ok
    assert space.run("read_file", {"path": "out.txt"}).text == "1\tQUIET"
    assert not space.run("run_command", {"command": f"touch {folder}/more"}).ok
    assert space.changed() == [f"{folder}/plan", "out.txt"]


def test_a_model_cannot_clone_a_local_repository(origin, workspace):
    for url in (str(origin), origin.as_uri()):
        assert "remote git URL" in workspace().run("use_repository", {"url": url}).text


def test_a_copy_that_is_behind_its_origin_says_so_and_one_that_is_ahead_does_not(origin, screen, git):
    copy = checkout(str(origin), locate(), "task", screen)
    git(copy, "commit", "--allow-empty", "-m", "Ours")
    checkout(str(origin), locate(), "task", screen)
    assert not any("is behind" in notice for notice in screen.notices)
    git(origin.parent / "source", "commit", "--allow-empty", "-m", "Theirs")
    git(origin.parent / "source", "push", origin, "HEAD")
    checkout(str(origin), locate(), "task", screen)
    assert "is behind" in screen.notices[-1] and screen.notices[-1].endswith(f"git -C {copy} pull")


@pytest.mark.parametrize(
    ("made", "copied"),
    [
        (["out/it's here.txt", "x.egg-info/PKG-INFO"], ["it's here.txt"]),
        (["a/same", "b/same"], ["a", "b"]),
        ([f"frames/{number}" for number in range(9)], ["frames"]),
    ],
)
def test_results_in_a_working_copy_come_with_a_command_that_brings_them_out(
    origin, workspace, screen, folder, made, copied
):
    space = workspace(checkout(str(origin), locate(), "task", screen))
    for path in made:
        space.run("write_file", {"path": path, "content": "result"})
    space.close()
    subprocess.run(screen.notices[-1].partition("now: ")[2], shell=True, cwd=folder, check=True)
    assert sorted(path.name for path in folder.iterdir()) == copied
