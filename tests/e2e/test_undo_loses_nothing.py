"""Undo never removes the last form of anything, and takes back only what is surely the turn's."""

import os
import resource
import shutil
import subprocess
import sys
import time

import pytest

from repomaster.shared.checkpoints.records import Store
from support.checkpoints import act, listing, sh
from support.product import Product, wait_for
from support.scripted import call
from support.terminal import Terminal


@pytest.fixture
def app(warm_app):
    shutil.rmtree(Store(warm_app.paths).root, ignore_errors=True)
    return warm_app


@pytest.mark.parametrize(
    ("command", "new"),
    [("mv out results", "results/data"), ("mv .env settings.conf", "settings.conf"), ("gzip big", "big.gz")],
)
def test_the_new_form_stays_when_the_old_one_has_no_copy(app, model, command, new):
    sh(app, "echo out/ > .gitignore; mkdir out; echo mine | tee out/data .env edited; truncate -s 25M big")
    model.script(call("edit_file", path="edited", old="mine", new="turn"))
    act(app, model, command)
    content = (app.work / new).read_bytes()
    assert f"Left in place: {new} (may be all that is left of" in app.run("undo", "--yes", status=1).stdout
    assert (app.work / new).read_bytes() == content and sh(app, "cat edited") == "mine\n"
    assert not (app.work / command.split()[1]).exists()


def test_a_file_saved_while_a_dev_server_runs_stays(app, model):
    def user_saves(exchange):
        sh(app, "echo user > page")
        call("run_command", command="echo turn > made")(exchange)

    sh(app, "echo old > page")
    model.script(call("run_command", command="echo up; sleep 300", background=True), user_saves, "Done.")
    app.run("ask", "--yes", "q")
    assert "Conflict: page (changed while a background command ran" in app.run("undo", "--yes").stdout
    assert sh(app, "cat *") == "user\n"


def test_a_folder_moved_in_and_a_commit_after_a_kill_are_the_users(app, model):
    sh(
        app,
        "git init; echo old > a; git add .; git commit -m first; mkdir -p ../photos/old; echo 1 > ../photos/old/1",
    )
    model.script(call("run_command", command="echo turn > a; touch begun; sleep 300"))
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "begun").exists)
        process.kill()
    time.sleep(0.1)
    sh(app, "mv ../photos .; git add photos; git commit -m mine")
    assert "git reset" not in app.run("undo", "--yes").stdout
    assert sh(app, "cat a photos/old/1") == "old\n1\n"


def test_the_users_commit_and_another_turns_file_during_a_command_stay(app, model):
    sh(app, "git init; git commit --allow-empty -m first")
    model.script(call("run_command", command="touch ours; until test -e theirs; do sleep 0.02; done"))
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "ours").exists)
        sh(app, "git commit --allow-empty -m mine")
        model.script(call("write_file", path="theirs", content=""))
        app.run("ask", "--yes", "-c", "other", "q")
        assert process.wait() == 0
    assert "git reset" not in app.run("undo", "--yes").stdout
    assert sh(app, "ls") == "theirs\n"


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))


def test_an_undo_that_lacks_room_can_be_tried_until_it_works(app, model):
    sh(app, "seq 100000 > numbers")
    act(app, model, "touch earlier")
    before = listing(app.work)
    act(app, model, "gzip numbers")
    for _ in range(3):
        assert "Failed: numbers" in app.run("undo", "--yes", status=1, preexec_fn=no_room).stdout
        assert sorted(os.listdir(app.work)) == ["earlier", "numbers.gz"]
    app.run("undo", "--yes")
    assert listing(app.work) == before


def test_force_gets_past_a_file_that_cannot_be_written(app, model):
    sh(app, "seq 100000 > numbers")
    act(app, model, "touch earlier")
    act(app, model, "gzip numbers")
    app.run("undo", "--yes", "--force", status=1, preexec_fn=no_room)
    app.run("undo", "--yes")
    assert os.listdir(app.work) == ["numbers.gz"]


def test_clearing_a_conversation_on_a_full_disk_spares_the_others_checkpoints(tmp_path, model):
    with Product(tmp_path, model.url) as app:
        (app.work / "kept").write_text(old := "".join(f"line {number}\n" for number in range(100_000)))
        model.script(call("edit_file", path="kept", old="line 99999", new="end"), "Done.")
        model.script(call("write_file", path="junk", content="planted"), "Done.")
        script = """
            repomaster ask --yes q
            repomaster ask --yes -c junk q
            ! cat /dev/zero > "$REPOMASTER_HOME/filler"
            repomaster history clear --yes -c junk
            rm "$REPOMASTER_HOME/filler"
            repomaster undo --yes
            ! repomaster undo --yes -c junk
        """
        result = app.run_on_a_small_disk(script)
        assert result.returncode == 0 and "No space left" in result.stderr, result
        assert (app.work / "kept").read_text() == old


@pytest.mark.parametrize(
    "action", [call("run_command", command="rm kept"), call("write_file", path="kept", content="gone")]
)
def test_nothing_starts_when_the_journal_has_room_and_the_checkpoint_has_none(tmp_path, model, action):
    with Product(tmp_path, model.url) as app:
        (app.work / "kept").write_text(old := os.urandom(9_000_000).hex())
        model.script(call("read_file", path="kept"), action, "Done.")
        result = app.run_on_a_small_disk("repomaster ask --yes q")
        assert "no room for the checkpoint" in result.stderr and "cannot take back" not in result.stderr
        assert (app.work / "kept").read_text() == old


def test_undo_asks_in_a_chat_with_yes_and_redo_takes_it_back(app, model):
    act(app, model, "touch made")
    with Terminal([app.executable, "chat", "--yes"], app.env, app.work) as chat:
        chat.see("describe your task")
        for prompts, (verb, report) in enumerate([("Undo", "Removed made"), ("Redo", "Restored made")], 2):
            chat.type(f"/{verb.lower()}\r")
            chat.see(f"{verb} this turn")
            assert (app.work / "made").exists() == (verb == "Undo")
            chat.type("y\r")
            chat.see(report)
            chat.see("describe your task", prompts)
    app.run("ask", "And now?")
    assert "`redo`, which brought back" in model.requests[-1].text
    assert "nothing to redo" in app.run("redo", "--yes", status=1).stderr


STOPS_AT_THE_SECOND_FOLDER = """
import os, signal, sys
from repomaster.cmd.entry import main
def stop(event, arguments):
    if event == "os.mkdir" and str(arguments[0]).endswith("/work/d2"):
        os.kill(os.getpid(), signal.SIGSTOP)
sys.addaudithook(stop)
main()
"""


@pytest.mark.parametrize("overlapping", [False, True])
def test_an_interrupted_undo_is_finished_by_the_next_one(app, model, overlapping):
    sh(app, "mkdir d1 d2; echo old | tee d1/a d2/a")
    start = listing(app.work)
    act(app, model, "touch earlier")
    act(app, model, "rm -r d1 d2")
    command = [sys.executable, "-c", STOPS_AT_THE_SECOND_FOLDER, "undo", "--yes"]
    with subprocess.Popen(command, env=app.env, cwd=app.work) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            if overlapping:
                assert "Another undo" in app.run("undo", "--yes", status=1).stderr
        finally:
            process.kill()
    assert "Conflict" not in app.run("undo", "--yes").stdout
    app.run("undo", "--yes")
    assert listing(app.work) == start


def apply_to_copy(app, start, *options):
    subprocess.run(["git", "apply"], input=app.run("diff", *options).stdout.encode(), cwd=start, check=True)
    return listing(start)


def test_a_patch_with_a_binary_file_applies(app, model, tmp_path):
    sh(app, r"printf '\0\1' > binary; echo a > text")
    start = shutil.copytree(app.work, tmp_path / "start")
    act(app, model, r"printf '\0\377' | tee binary new; echo b > text")
    assert apply_to_copy(app, start) == listing(app.work)


def test_diff_all_is_one_patch_of_the_session_without_what_was_undone(app, model, tmp_path):
    act(app, model, "echo 0 | tee a earlier-session")
    start = shutil.copytree(app.work, tmp_path / "start")
    act(app, model, "echo 1 | tee a b temporary", "--new")
    sh(app, "echo user >> b")
    act(app, model, "echo 2 | tee -a a b; rm temporary")
    act(app, model, "touch undone")
    app.run("undo", "--yes")
    assert apply_to_copy(app, start, "--all") == listing(app.work)
    result = app.run("diff", "--all")
    assert result.stdout.count("diff --git") == 2
    assert result.stderr == "Note: b (also changed outside the session)\n"


@pytest.mark.parametrize(
    ("path", "tracked"), [("env/bin/tool", True), ("env/tool.py", False), ("node_modules/x/a.js", True)]
)
def test_the_users_files_among_installed_packages_are_restored(app, model, path, tracked):
    sh(app, f"git init; mkdir -p env/bin node_modules/x; touch env/pyvenv.cfg; echo old > {path}")
    sh(app, f"git add {path}" if tracked else "true")
    act(app, model, f"echo new > {path}")
    app.run("undo", "--yes")
    assert sh(app, f"cat {path}") == "old\n"
