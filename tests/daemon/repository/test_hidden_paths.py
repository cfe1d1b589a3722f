"""The index obeys the one list of hidden paths."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from repomaster.daemon.repository.index.cache import prune
from repomaster.shared.errors import RepoMasterError

PRIVATE = [".bashrc", ".zsh_history", ".config/gh/hosts.yml", ".codex/auth.json", ".unheard-of/keys.py"]


def test_a_search_of_the_home_folder_finds_no_start_up_file_history_or_key(app):
    home = Path(app.env["HOME"])
    for name in (*PRIVATE, "notes/todo.txt"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("API_TOKEN = 'hunter2'\n")
    hits = app.json("repo", "search", "--json", "API_TOKEN", cwd=home)
    assert [hit["path"] for hit in hits] == ["notes/todo.txt"]
    refused = app.run("repo", "map", "--repo", home / ".codex", status=1)
    assert "hidden paths" in refused.stderr


def test_a_file_is_dropped_once_a_hidden_name_links_to_it(project):
    project.write({"dotfiles/shell.py": "API_TOKEN = 'hunter2'", "kept.py": "API_TOKEN = None"})
    assert len(project.found("API_TOKEN")) == 2
    Path.home().joinpath(".bashrc").symlink_to(project.root / "dotfiles/shell.py")
    assert project.found("API_TOKEN") == ["kept.py"]
    with pytest.raises(RepoMasterError, match="not an indexed file"):
        project.outline("dotfiles/shell.py")
    (cache,) = Path(project.paths.cache).rglob("*.sqlite")
    assert b"hunter2" not in cache.read_bytes()


def test_a_cache_of_the_first_release_is_deleted_even_if_its_folder_is_never_searched(project):
    folder = Path(project.paths.cache, "indexes/0123")
    folder.mkdir(parents=True)
    (folder / "root").write_bytes(os.fsencode(project.root))
    with closing(sqlite3.connect(folder / "index-4.sqlite")) as database:
        database.execute("CREATE TABLE files (path, stamp, record, checksum)")
    prune(project.paths)
    assert not folder.exists()
