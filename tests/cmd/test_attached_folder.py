import json
import os
import re
from pathlib import Path

import pytest

from repomaster.cmd.attachments import compose
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.report import Silent


class Notices(Silent, list):
    notice = list.append


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def attach(folder, notices=None):
    return compose(["q"], [str(folder)], False, Silent() if notices is None else notices)


def test_a_folder_gives_its_text_but_nothing_ignored_secret_or_linked(tmp_path, monkeypatch):
    plot = {"output_type": "display_data", "data": {"image/png": "PLOT" * 600_000}}
    notebook = {"cells": [{"cell_type": "code", "source": ["cell = 1"], "outputs": [plot]}]}
    fill(tmp_path, {"outside.txt": b"LEAK", "p/.gitignore": b"*.log\nbuild/\n", "p/src/a.py": b"a = 1"})
    fill(tmp_path / "p", dict.fromkeys(["x.log", "build/b.py", ".env", "src/id_rsa"], b"LEAK"))
    fill(
        tmp_path / "p", {"old.txt": b"caf\xe9", "data.bin": b"\0\1", "n.ipynb": json.dumps(notebook).encode()}
    )
    (tmp_path / "p/link.txt").symlink_to(tmp_path / "outside.txt")
    monkeypatch.chdir(tmp_path)
    message = attach("p/", notices := Notices())
    assert re.findall("^File (.*):", message, re.M) == [
        "p/.gitignore",
        "p/n.ipynb",
        "p/old.txt",
        "p/src/a.py",
    ]
    assert "cell = 1" in message and "LEAK" not in message and "PLOT" not in message
    assert len(notices) == 2 and "p/data.bin" in notices[0] and "p/old.txt is not UTF-8" in notices[1]


def test_the_home_folders_hidden_paths_stay_out():
    home = Path(os.environ["HOME"])
    fill(home, {".bashrc": b"LEAK", ".aws/config": b"LEAK", "notes.txt": b"milk"})
    assert attach(home) == f"q\n\nFile {home}/notes.txt:\n```\nmilk\n```"
    with pytest.raises(RepoMasterError, match=r"\.aws"):
        attach(home / ".aws")


@pytest.mark.parametrize(
    ("count", "size", "cause"),
    [(501, 1, "501 files"), (3, 900_000, "more than 2 MiB"), (0, 0, "no text file")],
)
def test_a_folder_past_a_limit_is_refused_whole(tmp_path, count, size, cause):
    fill(tmp_path, {f"{n}.txt": b"x" * size for n in range(count)})
    with pytest.raises(UsageError, match=cause):
        attach(tmp_path)
