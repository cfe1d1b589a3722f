import resource
import shutil
import subprocess
import sys

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.daemon.memory import files, indexer
from repomaster.shared.ids import identified
from repomaster.shared.phrase import Phrase
from support.histories import buried, chatter, exchange, prose

SECRET = "The vault code is zebra."
HISTORY = buried(*exchange(SECRET))


def texts(messages):
    return [message["content"] for message in messages]


def finds_secret(rig, messages=HISTORY):
    return SECRET in rig.recalled("vault code?", messages, 2000)


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(indexer, "_AWAITED_BYTES", 0)
    monkeypatch.setattr(indexer, "_AWAITED_AGAIN_BYTES", 0)


def test_a_restart_indexes_only_what_is_new(rig, indexed):
    rig.reindex(HISTORY)
    assert rig.notices == ["Embeddings are off, so only keywords are indexed."]
    rig.restart()
    grown = HISTORY + chatter(3)
    assert finds_secret(rig, grown)
    rig.after_turn(grown)
    assert indexed == texts(grown)


@pytest.mark.parametrize("syncing", [False, True])
def test_a_question_waits_for_a_long_new_conversation_unless_a_sync_is_indexing(rig, monkeypatch, syncing):
    monkeypatch.setattr(indexer, "_AWAITED_AGAIN_BYTES", 0)
    monkeypatch.setattr(indexer, "_BULK_PAUSE_SECONDS", 3600 if syncing else 0)
    rig.write("first", chatter(2))
    rig.run(rig.indexer.searchable(rig))
    rig.settle()
    rig.write("second", HISTORY)
    assert finds_secret(rig, []) != syncing


def test_a_deletion_or_an_import_indexes_nothing_again_and_numbers_follow(rig, indexed):
    rig.reindex(history := list(identified(HISTORY, rig.address)))
    edited = exchange("Imported.", "Early.") + history[10:]
    context = rig.context(edited, "vault code?")
    assert indexed == texts(HISTORY + edited[:2])
    assert SECRET in [edited[source["number"] - 1]["content"] for source in context.sources]
    assert all(edited[source["number"] - 1]["content"] in context.recalled for source in context.sources)


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_that_another_program_rewrote_leaves_nothing_of_the_old_text(rig, restart):
    rig.write("other", HISTORY)
    rig.reindex()
    assert b"zebra" in rig.cached_bytes()
    if restart:
        rig.restart()
    rig.write("other", [{**m, "content": m["content"].replace("zebra", "okapi")} for m in HISTORY])
    assert "okapi" in rig.recalled("vault code?")
    rig.after_turn(exchange("Hello"))
    assert b"zebra" not in rig.cached_bytes()


def test_among_many_files_a_new_one_is_seen_and_a_removed_one_is_not_recalled(rig, monkeypatch):
    monkeypatch.setattr(files, "_FEW_FILES", 0)
    rig.write("first", chatter(1))
    assert rig.recalled("vault code?") == ""
    file = rig.write("second", exchange(SECRET))
    assert SECRET in rig.recalled("vault code?")
    file.unlink()
    assert rig.recalled("vault code?") == ""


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
    rig.hold(long)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, before[1]))
    try:
        rig.reindex(long)
        assert finds_secret(rig, long)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Cannot write to" in rig.notices[-1]


def test_a_daemon_that_finds_the_index_in_use_leaves_it_whole_and_takes_it_over_later(rig, indexed):
    rig.reindex(HISTORY)
    successor = rig.new_memory()

    def search():
        return rig.search("vault", 1, successor)[0]["text"]

    assert SECRET in search()
    rig.restart()
    rig.run(successor.indexer.sweep())
    indexed.clear()
    assert SECRET in search()
    assert indexed == []
    assert successor.catalog.cache.on_disk
    rig.run(successor.indexer.close())


def test_a_question_skims_a_long_history_that_is_then_indexed_in_the_background(rig, indexed):
    long = HISTORY + chatter(5000)
    assert finds_secret(rig, long)
    assert indexed == []
    rig.after_turn(long)
    assert indexed == texts(long)


def test_a_question_after_a_huge_message_waits_for_no_index_and_finds_its_middle(rig, indexed):
    filler = prose(8000) * 40
    huge = exchange(f"{filler}\n\n{SECRET}\n\n{filler}")
    assert SECRET in rig.recalled("vault code?", huge, 8000)
    assert indexed == []


def test_indexing_goes_on_where_a_stopped_daemon_left_it(rig, indexed, no_waiting):
    long = chatter(5000) + HISTORY
    rig.context(long)
    rig.after_turn(long, wait=False)
    rig.until(lambda: indexed)
    rig.restart()
    assert finds_secret(rig, long)
    rig.reindex()
    assert indexed == texts(long)


def test_lone_surrogates_and_nul_survive_a_restart(rig, indexed):
    odd = buried(*exchange("zebra \udc80 \0 end", time="\ud800"))
    rig.reindex(odd)
    rig.restart()
    assert "zebra \udc80 \0 end" in rig.context(odd, "zebra \ud800\0").recalled
    assert indexed == texts(odd)


def test_files_are_private_and_closing_releases_them(rig):
    def held():
        return [file for file in psutil.Process().open_files() if file.path.startswith(str(rig.folder))]

    rig.reindex(HISTORY)
    assert {path.stat().st_mode & 0o777 for path in rig.folder.iterdir()} == {0o600}
    assert rig.folder.stat().st_mode & 0o777 == 0o700
    assert held()
    rig.restart()
    assert not held()


def test_forgetting_in_the_middle_of_indexing_leaves_no_trace_and_a_whole_index(rig, indexed, no_waiting):
    long = HISTORY + chatter(3000) + exchange("A second zebra.", "An okapi.")
    rig.context(long)
    rig.after_turn(long, wait=False)
    rig.until(lambda: SECRET in indexed)
    rig.hold([{**m, "content": m["content"].replace("zebra", "[…]")} for m in long])
    rig.run(rig.indexer.forget(Phrase("zebra")))
    assert b"ebra" not in rig.cached_bytes()
    assert "An okapi." in indexed
    rig.settle()
    assert b"ebra" not in rig.cached_bytes()


@pytest.mark.parametrize("by_erasure", [False, True])
def test_the_first_releases_indexes_are_removed(rig, by_erasure):
    rig.folder.mkdir(parents=True)
    for name in ("0123abcd.sqlite", "0123abcd.sqlite-wal"):
        (rig.folder / name).write_text("quagga")
    rig.run(rig.indexer.erase(rig.address, [], [])) if by_erasure else rig.reindex(HISTORY)
    assert b"quagga" not in rig.cached_bytes()


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from(["ant", "bee", "cod", "doe"]), max_size=6), max_size=5))
def test_after_any_edits_the_index_holds_just_the_messages(rig, versions):
    for words in versions:
        rig.hold([{"role": "user", "content": word} for word in words])
        for word in ("ant", "bee", "cod", "doe"):
            hits = rig.search(word)
            assert [words[hit["number"] - 1] for hit in hits] == [word] * (word in words)


def test_importing_memory_loads_nothing_heavy():
    heavy = "{'numpy', 'onnxruntime', 'tokenizers'}"
    code = f"import sys, repomaster.daemon.recollection; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
