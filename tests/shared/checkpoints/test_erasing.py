import contextlib
import fcntl
import os
import time
from pathlib import Path

from repomaster.shared.checkpoints import erasing, records, review
from repomaster.shared.phrase import Phrase
from support.checkpoints import ADDRESS, stored_bytes

OTHER = ADDRESS._replace(name="other")


def test_forget_drops_whole_copies_so_that_undo_never_writes_a_mark(project):
    project.sh("echo 'the Planted  text' | tee untouched edited; echo old > plain")
    project.turn("echo planted text | tee kept 'planted text.md'")
    project.diff()
    project.undo()
    project.turn("echo new | tee edited plain; touch 'Planted Text'; echo planted text > made")
    assert b"planted" in stored_bytes(project.paths)
    erasing.forget(project.store, Phrase("planted text"))
    assert b"planted" not in stored_bytes(project.paths).lower()
    assert project.relative(project.undo().plan.unrestorable) == {"edited": review.ERASED}
    assert project.sh("cat edited plain") == b"new\nold\n"
    assert not (project.work / "made").exists()


def test_forget_during_a_command_leaves_the_rest_of_its_checkpoint_whole(project):
    project.sh("echo planted > a; echo old > b")
    recorder = project.recorder()
    recorder.before_command([str(project.work)])
    erasing.forget(project.store, Phrase("planted"))
    project.sh("echo new | tee a b")
    recorder.close()
    assert b"planted" not in stored_bytes(project.paths)
    project.undo()
    assert project.sh("cat a b") == b"new\nold\n"


def test_erasing_a_turn_removes_its_copies_and_no_others(project):
    project.sh("echo old | tee a b")
    project.turn("echo one > a", turn="kept")
    project.turn("echo two > b", address=OTHER)
    project.turn("echo planted > c", turn="erased")
    erasing.erase(project.store, ADDRESS, {"kept"})
    assert b"planted" not in stored_bytes(project.paths)
    project.undo()
    erasing.rename(project.store, OTHER, ADDRESS)
    project.undo()
    assert project.sh("cat a b") == b"old\nold\n"


def test_erasing_holds_without_git(project, monkeypatch):
    project.turn("echo planted > a; echo other > b")
    with monkeypatch.context() as patched:
        patched.setenv("PATH", "/nowhere")
        erasing.forget(project.store, Phrase("planted"))
    assert b"planted" not in stored_bytes(project.paths)


def test_checkpoints_and_kept_files_expire(project, monkeypatch):
    project.turn("echo planted > a")
    project.turn("echo planted > b")
    project.undo()
    start = time.time()
    for days, is_there in ((records.EXPIRY_DAYS - 1, True), (records.EXPIRY_DAYS + 1, False)):
        monkeypatch.setattr(time, "time", lambda days=days: start + days * 86_400)
        assert bool(project.last()) == is_there
        erasing.expire(project.store)
        assert (b"planted" in stored_bytes(project.paths)) == is_there
    assert project.store.turns() == []


def test_the_oldest_turns_go_when_the_cap_is_reached(project, monkeypatch):
    monkeypatch.setattr(erasing, "MAX_TURN_BYTES", 500_000)
    for number in range(12):
        project.turn("head -c 100000 /dev/urandom > binary", turn=str(number))
    assert [turn.record.turn for turn in project.turns()] == ["8", "9", "10", "11"]
    assert (
        sum(file.stat().st_size for file in Path(project.store.root).rglob("*") if file.is_file()) < 600_000
    )
    assert "can no longer be undone" in project.notices[-1]
    assert all(project.undo().plan.steps for _ in range(4))


def test_the_latest_turn_stays_however_big_it_is(project, monkeypatch):
    monkeypatch.setattr(erasing, "MAX_TURN_BYTES", 1000)
    project.sh("head -c 100000 /dev/urandom > binary")
    project.turn("rm binary")
    project.undo()
    assert os.path.getsize(project.work / "binary") == 100_000


def test_forget_reads_the_copies_without_a_lock_and_misses_none_that_come_meanwhile(project, monkeypatch):
    project.turn("echo one > a; echo two > b")
    holds, unlocked = erasing._holds, []

    def watched(data, phrase):
        with (
            contextlib.suppress(BlockingIOError),
            records.flocked(project.store.root, fcntl.LOCK_EX | fcntl.LOCK_NB),
        ):
            unlocked.append(data)
        if unlocked == [data]:
            project.turn("echo planted > c")
        return holds(data, phrase)

    monkeypatch.setattr(erasing, "_holds", watched)
    erasing.forget(project.store, Phrase("planted"))
    assert sorted(unlocked) == [b"one\n", b"two\n"] and b"planted" not in stored_bytes(project.paths)


def test_the_packs_of_earlier_releases_are_undone_and_erased(project):
    project.sh("echo old > a; echo planted > b")
    project.turn("rm a b")
    project.sh(f"""
        export GIT_DIR={project.store.objects.git_dir}
        git cat-file --batch-all-objects --batch-check='%(objectname)' | git pack-objects $GIT_DIR/objects/pack/pack
        rm -r $GIT_DIR/objects/??
    """)
    erasing.forget(project.store, Phrase("planted"))
    assert b"planted" not in stored_bytes(project.paths)
    project.undo()
    assert project.sh("cat *") == b"old\n"
