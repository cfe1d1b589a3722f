"""Freshness, the cache, the workers and the daemon's side of the index."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from repomaster.daemon.repository import repositories
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Silent

MANY = 600  # more than are parsed without workers


@pytest.fixture
def project(served):
    return served


class Progress(Silent):
    def __init__(self, react=lambda done: None):
        self.steps = []
        self.react = react

    def progress(self, label, done=0, total=0):
        if total:
            self.steps.append((done, total))
            self.react(done)


def write_many(project, count=MANY):
    project.write({f"m{number}.py": f"def job_{number}():\n    return 'needle'\n" for number in range(count)})
    # A file written within the clock's last tick is parsed again, which would blur the counts.
    project.run(asyncio.sleep(0.05))


def running(module):
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if f"repomaster.daemon.repository.{module}" in child.cmdline():
                found.append(child)
    return found


def cache_files(project):
    return list(Path(project.paths.cache).rglob("*.sqlite"))


def test_edits_additions_and_removals_are_seen_at_once(project):
    project.write({"a.txt": "apple", "b.txt": "berry"})
    assert project.found("apple") == ["a.txt"]
    (project.root / "b.txt").rename(project.root / "c.txt")
    assert project.found("berry") == ["c.txt"]
    before = (project.root / "a.txt").stat()
    for word in ("grape", "lemon", "melon"):  # of one size, and with the old time put back
        project.write({"a.txt": word})
        os.utime(project.root / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert project.found(word) == ["a.txt"]
    assert project.found("apple grape lemon") == []


def test_a_restart_parses_only_what_changed_meanwhile(project):
    write_many(project)
    first = Progress()
    project.open(first)
    assert first.steps[-1] == (MANY, MANY)
    assert not running("index.worker")
    project.restart()
    project.write({"m7.py": "def changed(): pass"})
    (project.root / "m8.py").unlink()
    second = Progress()
    project.open(second)
    assert second.steps == [(1, 1)]
    assert project.found("changed") == ["m7.py"]
    assert len(project.found("needle")) == MANY - 2


def test_the_cache_is_private_and_outside_the_repository(project):
    project.write({"a.py": "needle = 1"})
    project.open()
    assert os.listdir(project.root) == ["a.py"]
    (file,) = cache_files(project)
    assert {path.stat().st_mode & 0o077 for path in (file.parent, *file.parent.iterdir())} == {0}


def alter_records(file):
    with closing(sqlite3.connect(file)) as database, database:
        (record,) = database.execute("SELECT record FROM files").fetchone()
        database.execute("UPDATE files SET record = ?", [record.replace(b"needle", b"noodle")])


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b"not a database" * 500),
        lambda file: os.truncate(file, 5000),
        lambda file: shutil.rmtree(file.parent),
        alter_records,
    ],
    ids=["overwritten", "cut", "deleted", "altered"],
)
def test_a_damaged_cache_is_rebuilt(project, damage):
    project.write({"a.py": "def needle(): pass"})
    project.run(asyncio.sleep(0.05))
    project.open()
    project.restart()
    damage(*cache_files(project))
    assert [path for path, _ in project.symbol("needle")] == ["a.py"]
    with closing(sqlite3.connect(*cache_files(project))) as database:
        assert b"needle" in database.execute("SELECT record FROM files").fetchone()[0]


def test_search_works_when_the_cache_cannot_be_written(project):
    Path(project.paths.config).mkdir()
    Path(project.paths.cache).write_text("a file, where a folder should be")
    project.write({"a.txt": "needle"})
    assert project.found("needle") == ["a.txt"]


def test_concurrent_callers_share_one_indexing(project):
    write_many(project)
    reporters = [Progress() for _ in range(5)]

    async def ask(reporter):
        repository = await project.repositories.open(project.root, reporter)
        await project.repositories.sweep()
        return len(await repository.search("needle", 1000))

    async def together():
        return await asyncio.gather(*map(ask, reporters))

    assert project.run(together()) == [MANY] * 5
    assert sum(bool(reporter.steps) for reporter in reporters) == 1


def test_cancelling_ends_the_workers_and_keeps_their_work(project):
    write_many(project)

    async def interrupted():
        reporter = Progress(lambda done: done and task.cancel())
        task = asyncio.create_task(project.repositories.open(project.root, reporter))
        await asyncio.wait([task])
        return task.cancelled()

    assert project.run(interrupted())
    assert not running("index.worker") + running("host")
    resumed = Progress()
    project.open(resumed)
    assert all(total < MANY for _, total in resumed.steps)
    assert len(project.found("needle")) == MANY


@pytest.mark.parametrize("module", ["host", "index.worker"])
def test_a_process_that_dies_is_reported_and_the_next_question_works(project, module):
    write_many(project)

    async def killed():
        task = asyncio.create_task(project.repositories.open(project.root, Silent()))
        while not (found := running(module)):
            await asyncio.sleep(0.005)
        found[0].kill()
        await task

    with pytest.raises(RepoMasterError, match=r"stopped \(it was killed"):
        project.run(killed())
    assert len(project.found("needle")) == MANY


def test_an_idle_index_leaves_memory_and_comes_back(project, monkeypatch):
    project.write({"a.txt": "needle"})
    project.run(asyncio.sleep(0.05))
    project.open()
    project.run(project.repositories.sweep())
    shutil.rmtree(project.paths.cache)
    project.open()
    assert not cache_files(project)  # answered from memory
    monkeypatch.setattr(repositories, "IDLE_SECONDS", 0)
    project.run(project.repositories.sweep())
    assert project.found("needle") == ["a.txt"]
    assert cache_files(project)


def test_only_the_cache_of_a_vanished_root_is_deleted(project, monkeypatch):
    project.write({"kept/a.txt": "needle", "gone/a.txt": "needle"})
    for name in ("kept", "gone"):
        project.run(project.repositories.open(project.root / name, Silent()))
    shutil.rmtree(project.root / "gone")
    monkeypatch.setattr(repositories, "PRUNE_SECONDS", 0)
    project.run(project.repositories.sweep())
    (file,) = cache_files(project)
    assert (file.parent / "root").read_text().endswith("/kept")
    with pytest.raises(RepoMasterError, match="is not a folder"):
        project.run(project.repositories.open(project.root / "gone", Silent()))


def test_importing_the_package_loads_no_parser():
    code = "import sys, repomaster.daemon.repository; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "repomaster.daemon.repository.repositories" in loaded
    assert not {"numpy", "tree_sitter", "snowballstemmer"} & set(loaded)


def test_search_works_without_the_compiled_stemmer(project):
    project.write({"a.py": "def parse_headers(): pass"})
    code = """if True:
        import sys
        sys.modules["Stemmer"] = None
        from repomaster.daemon.repository.host import Host
        from repomaster.shared.paths import locate
        print(Host(sys.argv[1], locate(), lambda *_: None).answer("search", "parsing a header", 1)[0].path)
    """
    assert subprocess.check_output([sys.executable, "-c", code, project.root], text=True) == "a.py\n"
