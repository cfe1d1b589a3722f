import resource
import shutil
import subprocess
import sys

import psutil
import pytest

from repomaster.daemon.memory import memory
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.recall.index import KeywordIndex
from support.histories import buried, chatter, exchange

SECRET = "The vault code is zebra."
HISTORY = buried(*exchange(SECRET))


@pytest.fixture
def indexed(monkeypatch):
    """Every message that gets indexed."""
    seen = []
    add = KeywordIndex.add
    monkeypatch.setattr(KeywordIndex, "add", lambda self, at, new: (seen.extend(new), add(self, at, new)))
    return seen


def finds_secret(rig, messages=HISTORY):
    return SECRET in rig.context(messages, "vault code?").recalled


def test_a_restart_indexes_only_what_is_new(rig, indexed):
    rig.reindex(HISTORY)
    assert rig.notices == ["Embeddings are off, so only keywords are indexed."]
    rig.restart()
    grown = [dict(message) for message in HISTORY] + chatter(3)
    assert finds_secret(rig, grown)
    assert indexed == grown[:-2]


def test_a_retry_or_a_late_reader_rebuilds_nothing(rig, indexed):
    answered_twice = [*HISTORY, {"role": "assistant", "content": "Again."}]
    rig.reindex(answered_twice)
    rig.restart()
    assert finds_secret(rig, HISTORY[:-2])
    assert not finds_secret(rig, HISTORY[:60])
    assert finds_secret(rig, answered_twice)
    assert indexed == HISTORY[:-2]


@pytest.mark.parametrize("restart", [False, True])
def test_a_rewritten_history_leaves_nothing_of_the_old_one(rig, restart):
    rig.reindex(HISTORY)
    assert b"zebra" in rig.cached_bytes()
    if restart:
        rig.restart()
    edited = [{**m, "content": m["content"].replace("zebra", "okapi")} for m in HISTORY]
    assert "okapi" in rig.context(edited, "okapi").recalled
    assert b"zebra" not in rig.cached_bytes()


def test_the_cache_of_a_history_that_was_cleared_elsewhere_goes_at_the_next_turn(rig):
    rig.reindex(HISTORY)
    rig.restart()
    rig.turn(exchange("Hello"))
    assert b"zebra" not in rig.cached_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192].ljust(len(data)),
    ],
)
def test_a_damaged_cache_is_rebuilt(rig, damage):
    rig.reindex(HISTORY)
    rig.restart()
    (file,) = rig.folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert finds_secret(rig)
    assert b"zebra" in rig.cached_bytes()


def test_a_cache_that_is_deleted_while_in_use_is_rebuilt(rig):
    rig.reindex(HISTORY)
    shutil.rmtree(rig.folder.parent)
    assert finds_secret(rig)
    assert b"zebra" in rig.cached_bytes()


def test_a_cache_folder_that_cannot_be_made_fails_no_question(rig):
    rig.folder.parent.write_text("a file is in the way")
    assert finds_secret(rig)
    rig.reindex(HISTORY)
    assert "Cannot write to" in rig.notices[-1]


def test_a_full_disk_fails_no_question(rig):
    long = HISTORY + chatter(1500)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, before[1]))
    try:
        rig.reindex(long)
        assert finds_secret(rig, long)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Cannot write to" in rig.notices[-1]


def test_what_is_not_yet_indexed_is_skimmed_and_then_indexed_in_the_background(rig, indexed, monkeypatch):
    monkeypatch.setattr(memory, "_INDEXING_SECONDS", 0)
    long = chatter(1500) + HISTORY
    assert finds_secret(rig, long)
    assert len(indexed) < 1000
    rig.until(lambda: not rig.memory.busy)
    assert indexed == long[:-2]


def test_lone_surrogates_and_nul_survive_a_restart(rig, indexed):
    odd = buried(*exchange("zebra \udc80 \0 end", time="\ud800"))
    rig.reindex(odd)
    rig.restart()
    assert "zebra \udc80 \0 end" in rig.context(odd, "zebra \ud800\0").recalled
    assert indexed == odd[:-2]


def test_files_are_private_and_closing_releases_them(rig):
    def held():
        return [file for file in psutil.Process().open_files() if file.path.startswith(str(rig.folder))]

    rig.reindex(HISTORY)
    assert {path.stat().st_mode & 0o777 for path in rig.folder.iterdir()} == {0o600}
    assert rig.folder.stat().st_mode & 0o777 == 0o700
    assert held()
    rig.run(rig.memory.close())
    assert not held()


def test_erasing_takes_one_conversation_or_all_even_in_the_middle_of_indexing(rig):
    other = rig.memories.open(rig.file.with_name("other.pkl"))
    rig.run(other.reindex(chatter(30), rig.settings, rig))
    rig.run(other.close())
    kept = set(rig.folder.iterdir())
    rig.after_turn(HISTORY + chatter(3000), wait=False)
    rig.until(lambda: b"zebra" in rig.cached_bytes())
    rig.run(rig.memory.close())
    rig.run(rig.memories.erase(rig.file))
    with pytest.raises(RepoMasterError, match="ask again"):
        rig.context(HISTORY)
    assert set(rig.folder.iterdir()) == kept
    rig.run(rig.memories.erase_all())
    assert not any(rig.folder.iterdir())


def test_importing_memory_loads_nothing_heavy():
    code = "import sys, repomaster.daemon.memory; print({'numpy', 'onnxruntime', 'tokenizers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
