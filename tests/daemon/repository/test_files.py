"""Which files are indexed, and how they are read."""

import os
import subprocess

import pytest

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate
from repomaster.shared.secrets import is_secret
from repomaster.shared.tree import walk
from support.environment import need

TREE = [
    *(
        "a.log",
        "keep.log",
        "a.txt",
        "#odd",
        "top",
        "build/a.txt",
        "build/keep.txt",
        "logs/a.log",
        "logs/b.txt",
    ),
    *(
        "src/top",
        "src/a.log",
        "src/a.py",
        "src/build",
        "src/deep/a.py",
        "src/deep/a.txt",
        "src/deep/keep.log",
    ),
]


def git(root, *arguments):
    return subprocess.run(
        [need("git"), *arguments], cwd=root, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("*.log\n!keep.log", ""),
        ("/top\nbuild/", "deep/*.txt"),
        ("build/\n!build/keep.txt", ""),
        ("build/*\n!build/keep.txt", ""),
        ("build/**\n!build/keep.txt", ""),
        ("*\n!*/\n!*.py", ""),
        ("*.log\n!logs/", "!a.log"),
        ("*.log", "!deep/"),
        ("*.log", "!deep"),
        ("src/*\n!src/deep", ""),
        ("de*/", "!deep/"),
        ("**/deep/**\n\\#odd\n# a.txt", ""),
        ("\ufeffa.txt  \r\n*.log\r\n", ""),
        ("!\n[\nbad\\\n[z-a]\n*.py", "/a.log"),
    ],
)
def test_ignore_files_mean_what_they_mean_to_git(project, outer, inner):
    project.write(dict.fromkeys(TREE, "needle") | {".gitignore": outer.encode(), "src/.gitignore": inner})
    without_git = set(project.found("needle"))
    git(project.root, "init")
    expected = set(git(project.root, "ls-files", "--others", "--exclude-standard").split()) & set(TREE)
    assert without_git == set(project.found("needle")) == expected


def test_a_subfolder_inherits_the_rules_of_its_work_tree(project):
    project.write({".gitignore": "*.log\nout/", ".git/info/exclude": "mine.txt"})
    project.write(dict.fromkeys(["src/a.log", "src/mine.txt", "src/a.txt", "out/b.log"], "needle"))
    top = project.root
    project.root = top / "src"
    assert project.found("needle") == ["a.txt"]
    project.root = top / "out"
    assert project.found("needle") == ["b.log"]


def test_a_change_to_the_rules_is_seen(project):
    project.write({"a.txt": "needle", "b.txt": "needle", ".gitignore": "a.txt"})
    assert project.found("needle") == ["b.txt"]
    project.write({".gitignore": "b.txt"})
    assert project.found("needle") == ["a.txt"]


def test_no_command_in_the_git_configuration_is_run(project, tmp_path):
    project.write({"a.txt": "needle"})
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "config", "core.fsmonitor", f"touch {tmp_path}/ran; true")
    assert project.found("needle") == ["a.txt"]
    assert not (tmp_path / "ran").exists()
    git(project.root, "status")
    assert (tmp_path / "ran").exists()


def test_secret_binary_huge_and_installed_files_are_left_out(project):
    project.write(
        {
            "kept.txt": "needle",
            ".env": "needle",
            "notes.txt": "needle\n-----BEGIN RSA " + "PRIVATE KEY-----\n" + "A" * 64,
            "data.bin": b"needle\0",
            "huge.txt": "needle\n" * 200_000,
            "bundle.js": "needle();" * 5000,
            "node_modules/a/index.js": "needle",
            "sandbox/pyvenv.cfg": "",
            "sandbox/lib/a.py": "needle",
        }
    )
    assert project.found("needle") == ["kept.txt"]
    with pytest.raises(RepoMasterError, match="not an indexed file"):
        project.outline(".env")


@pytest.mark.parametrize("home", ["", "state"])
def test_our_own_files_are_left_out_when_they_lie_in_the_tree(project, home):
    project.paths = locate({"REPOMASTER_HOME": str(project.root / home)})
    ours = [os.path.join(home, name) for name in ("keys.json", "config.toml", "data/input_history.jsonl")]
    project.write(dict.fromkeys([*ours, "kept.txt"], "needle"))
    assert project.found("needle") == ["kept.txt"]


def test_links_and_fifos_are_not_read(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.py").write_text("def needle(): pass")
    project.write({"kept.py": "def needle(): pass"})
    (project.root / "folder").symlink_to(tmp_path / "outside")
    (project.root / "file.py").symlink_to(tmp_path / "outside/a.py")
    (project.root / "loop").symlink_to(".")
    os.mkfifo(project.root / "pipe.py")
    os.mkfifo(project.root / ".gitignore")
    assert project.found("needle") == ["kept.py"]
    assert project.outline("loop/kept.py").path == "kept.py"
    for path in (
        "file.py",
        "folder/a.py",
        "../outside/a.py",
        str(tmp_path / "outside/a.py"),
        "pipe.py",
        "a\0",
    ):
        with pytest.raises(RepoMasterError, match="not an indexed file"):
            project.outline(path)


def test_a_file_swapped_for_a_link_after_opening_is_not_read(project, tmp_path):
    project.write({"a.txt": "needle"})
    repository = project.open()
    (tmp_path / "private.txt").write_text("needle and more")
    (project.root / "a.txt").unlink()
    (project.root / "a.txt").symlink_to(tmp_path / "private.txt")
    assert project.run(repository.search("needle", 5)) == []
    assert project.run(repository.references("needle", 5)) == []


def test_odd_names_are_indexed_unless_they_cannot_be_shown(project):
    odd = ["with space.txt", "-rf", "ünï/日本語.md", "[a]*?.txt", 'it\'s "so".txt', "back\\slash"]
    project.write(dict.fromkeys([*odd, "new\nline.txt", os.fsdecode(b"latin\xe9.txt")], "needle"))
    assert sorted(project.found("needle")) == sorted(odd)


def test_line_numbers_match_an_editor_whatever_the_bytes(project):
    project.write(
        {"a.py": b"\xef\xbb\xbfA = 1\r\n\x0c\r\nB = '\xe9 \xe2\x80\xa8 \x0b'\r\ndef needle():\r\n    pass"}
    )
    assert [(d.name, d.start) for d in project.outline("a.py").definitions] == [
        ("A", 1),
        ("B", 3),
        ("needle", 4),
    ]
    passage = project.search("needle")[0].passages[0]
    assert (passage.start, passage.end, passage.text) == (4, 5, "def needle():\n    pass")
    assert project.references("needle") == [("a.py", 4, "def needle():")]


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_ENTRIES", "MAX_TREE_BYTES"])
def test_a_tree_past_a_limit_is_refused_and_nothing_is_cached(project, monkeypatch, limit):
    monkeypatch.setattr(walk, limit, 3)
    project.write(dict.fromkeys("abcd", "x"))
    with pytest.raises(RepoMasterError, match=r"too much to index.*--repo"):
        project.open()
    assert not os.path.exists(project.paths.cache)


@pytest.mark.parametrize(
    "path",
    [
        *(".env", "app/.env.production", "prod.env", ".ENV.bak", "tls/server.key", "cert.pem", "id_ed25519"),
        *(
            ".ssh/config",
            ".aws/config",
            ".npmrc",
            "config/secrets.yml",
            "client_secret_1.json",
            ".git/config",
        ),
    ],
)
def test_names_that_are_secret(path):
    assert is_secret(path)


@pytest.mark.parametrize(
    "path",
    [".env.example", "secrets.py", "credentials.go", "docs/secrets.md", "id_rsa.pub", "keyboard.c", "env.ts"],
)
def test_names_that_are_not_secret(path):
    assert not is_secret(path)
