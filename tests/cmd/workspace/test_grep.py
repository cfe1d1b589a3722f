import pytest

from repomaster.cmd.workspace.files import grep


def plant(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def search(space, pattern, **options):
    return space.run("grep", {"pattern": pattern, **options}).text


def test_matches_are_listed_by_file_and_line_without_a_question(workspace, folder, git, screen):
    git(folder, "init")
    files = {"a.py": b"\xef\xbb\xbfdef one():\r\n\r\n  def two():\r\n", "src/b.js": b"def caf\xe9():"}
    others = dict.fromkeys(("build/c.py", "node_modules/d.py"), b"def skipped():")
    plant(folder, files | others | {".gitignore": b"build/", "binary": b"def x():\n\0"})
    space = workspace(consent=False)
    expected = ["a.py:1:def one():", "a.py:3:  def two():", "src/b.js:1:def caf\ufffd():"]
    assert search(space, r"^\s*def .*:$").split("\n") == expected
    assert search(space, "DEF", glob="**/*.{js,ts}", ignore_case=True) == expected[2]
    assert search(space, "^[[:space:]]+def") == expected[1]
    assert search(space, "skipped(", path="build").endswith("]\nbuild/c.py:1:def skipped():")
    assert not screen.asked and screen.steps[1] == "Searched for DEF"


def test_nothing_hidden_is_searched(workspace, home):
    hidden = (".bashrc", ".zsh_history", ".ssh/id", ".newtool/key", "a/.env", "a/key.pem", "a/.git/config")
    plant(home, dict.fromkeys((*hidden, "a/plain"), b"API_TOKEN=sesame"))
    (home / "a/link").symlink_to(home / ".bashrc")
    (home / "a/folder").symlink_to(home / ".ssh")
    assert search(workspace(home), "API_TOKEN") == "a/plain:1:API_TOKEN=sesame"
    for path in (*hidden, "a/link", "a/folder", ".."):
        assert "sesame" not in search(workspace(home), "API_TOKEN", path=path)


@pytest.mark.timeout(60)
def test_a_pattern_that_never_finishes_is_stopped(workspace, folder, monkeypatch):
    monkeypatch.setattr(grep, "SECONDS", 1)
    plant(folder, {"a": b"a" * 100 + b"!"})
    assert "was stopped" in search(workspace(), "(a+)+$")


def test_long_lines_and_many_matches_are_cut(workspace, folder):
    plant(folder, {"a": b"x" * 5000 + b"needle" + b"x" * 5000, "b": b"needle\n" * 1000})
    rows = search(workspace(), "needle").split("\n")
    assert "needle" in rows[0] and len(rows[0]) < 320 and len(rows) == 201 and "more matches" in rows[-1]


def test_context_lines_are_merged_as_grep_merges_them_and_files_can_be_listed_alone(workspace, folder):
    plant(folder, {"a": b"hit\r\n2\r\nhit\r\n4\r\n5\r\n6\r\n7\r\nhit\r\n", "b": b"hit", "c": b"miss"})
    space = workspace()
    rows = ["a:1:hit", "a-2-2", "a:3:hit", "a-4-4", "--", "a-7-7", "a:8:hit", "b:1:hit"]
    assert search(space, "hit", context=1).split("\n") == rows
    assert search(space, "hit", files_only=True, context=3) == "a\nb"
    assert search(space, "hit", context=-1, path="b") == "b:1:hit"
