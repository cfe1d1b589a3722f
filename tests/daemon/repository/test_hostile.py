"""What a repository controls costs at most the questions about it."""

import asyncio
import signal
import subprocess

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.daemon.repository import process
from repomaster.daemon.repository.parsing import syntax
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Silent
from repomaster.shared.tree import ignore
from repomaster.shared.tree.walk import list_files
from support.environment import need

DEEP = "a/" * 40 + "a" * 60


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "pattern",
    [
        "*a" * 12 + "*b",
        "*[a]?" * 15 + "*b",
        "**/a/" * 20 + "b",
        "**/*a*/" * 20 + "b",
        "[" * 4000,
        "[[:" * 1300,
    ],
    ids=range(6),
)
def test_no_ignore_pattern_backtracks_for_ever(project, pattern):
    project.write({".gitignore": f"{pattern}\n*.log", DEEP: "needle", "a.log": "needle"})
    assert project.found("needle") == [DEEP]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_ignore_file_may_have_any_line_ends(project, end):
    project.write({".gitignore": f"*.log{end}!b.log{end}".encode(), "a.log": "needle", "b.log": "needle"})
    assert project.found("needle") == ["b.log"]


def test_plain_paths_are_unlimited_and_too_many_wildcards_are_refused(project):
    project.write({".gitignore": "".join(f"out/{n}.txt\n" for n in range(30_000))})
    project.write({"out/7.txt": "needle", "out/kept.txt": "needle"})
    assert project.found("needle") == ["out/kept.txt"]
    project.write({"out/.gitignore": "*x\n" * (ignore.MAX_WILDCARD_PATTERNS + 1)})
    with pytest.raises(RepoMasterError, match=r"ignore patterns with wildcards apply to .*/out/"):
        project.open()


def test_generated_patterns_mean_what_they_mean_to_git(project):
    names = ["a", "b", "ab", "b.c", "1", "[a]", "a b"]
    files = [*names[2:], *(f"{folder}/{name}" for folder in ("a", "b", "a/a", "a/a/b") for name in names[2:])]
    project.write(dict.fromkeys(files, "x"))
    subprocess.run([need("git"), "init", "-q"], cwd=project.root, check=True)
    pieces = [
        "*",
        "?",
        "a",
        "b",
        ".c",
        "[ab]",
        "[!a]",
        "[^b]",
        "[0-9]",
        "[[:digit:]]",
        "\\[",
        "]",
        " ",
        "\\ ",
    ]
    segment = st.just("**") | st.lists(st.sampled_from(pieces), min_size=1, max_size=3).map("".join).filter(
        lambda text: "**" not in text
    )
    glob = st.lists(segment, min_size=1, max_size=3).map("/".join)
    line = st.tuples(st.sampled_from(["", "", "/", "!"]), glob, st.sampled_from(["", "/"])).map("".join)

    @settings(max_examples=150)
    @given(st.lists(line, min_size=1, max_size=4))
    def compare(lines):
        (project.root / ".gitignore").write_text("\n".join(lines))
        command = ["git", "ls-files", "--others", "--exclude-standard"]
        expected = subprocess.check_output(command, cwd=project.root, text=True).splitlines()
        assert list_files(project.root, project.paths) == sorted(expected)

    compare()


@pytest.mark.timeout(60)
def test_a_file_that_takes_too_long_to_query_is_still_searched(project, monkeypatch):
    monkeypatch.setattr(syntax, "MAX_PARSE_SECONDS", 0.3)
    project.write({"a.js": "needle\n" + "[\n" * 400_000})
    assert project.found("needle") == ["a.js"]


def test_a_stuck_index_is_stopped_and_delays_no_other(served, monkeypatch):
    served.write({"stuck/a.txt": "needle", "other/b.txt": "needle"})
    before = set(psutil.Process().children())
    stuck = served.run(served.repositories.open(served.root / "stuck", Silent()))
    (host,) = set(psutil.Process().children()) - before
    other = served.run(served.repositories.open(served.root / "other", Silent()))
    host.send_signal(signal.SIGSTOP)

    async def both():
        with monkeypatch.context() as patch:
            patch.setattr(process, "SILENCE_SECONDS", 0.5)
            waiting = asyncio.create_task(stuck.search("needle", 5))
            await asyncio.sleep(0)
        assert [hit.path for hit in await other.search("needle", 5)] == ["b.txt"]
        await waiting

    with pytest.raises(RepoMasterError, match="made no progress"):
        served.run(both())
    assert not host.is_running()
    assert [hit.path for hit in served.run(stuck.search("needle \ud800", 10**30))] == ["a.txt"]
