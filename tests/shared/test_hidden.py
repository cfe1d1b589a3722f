import os
from pathlib import Path

import pytest

from repomaster.shared.hidden import HiddenPaths
from repomaster.shared.paths import locate


@pytest.fixture
def home():
    return Path(os.environ["HOME"]).resolve()


def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return str(path)


@pytest.mark.parametrize(
    "name", [".bashrc", ".bash_aliases", ".mysql_history", ".zshrc.local", ".config/gh/hosts.yml", ".ssh/a/b"]
)
def test_start_up_files_histories_and_key_files_are_hidden(home, name):
    path = plant(home / name)
    assert HiddenPaths(locate(), [str(home)]).is_hidden(path)
    assert not HiddenPaths(locate(), [str(home)]).is_hidden(plant(home / "project" / name))


def test_a_walk_skips_secrets_and_the_dotfiles_of_home_unless_one_was_chosen(home):
    setting, secret, plain = (plant(home / name) for name in (".tool/key", "a/.env", "secrets/main.py"))
    hidden = HiddenPaths(locate(), [str(home)])
    assert [hidden.skips(path) for path in (setting, secret, plain)] == [True, True, False]
    assert not hidden.skips(str(home / "secrets"))
    assert not HiddenPaths(locate(), [str(home / ".tool")]).skips(setting)
    assert HiddenPaths(locate(), [str(home / ".ssh")]).skips(plant(home / ".ssh/config"))


def test_a_link_hides_its_target_unless_that_is_dev_null(home):
    (home / ".zshrc").symlink_to(target := plant(home / "dotfiles/zshrc"))
    (home / ".bash_history").symlink_to(os.devnull)
    places = HiddenPaths(locate(), [str(home)]).places()
    assert target in places and os.devnull not in places


def test_of_the_data_folder_only_the_tasks_own_working_copy_shows():
    paths = locate()
    hidden = HiddenPaths(paths, [f"{paths.data}/work/mine"])
    assert not hidden.skips(f"{paths.data}/work/mine/a.py")
    assert hidden.is_hidden(f"{paths.data}/work/other/a.py") and hidden.is_hidden(paths.conversations)
