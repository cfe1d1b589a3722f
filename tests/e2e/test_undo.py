"""`diff` and `undo` of turns that went through the daemon and the sandbox."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from repomaster.shared.checkpoints.records import EXPIRY_DAYS, Store
from support.checkpoints import GIT, act, listing, sh, stored_bytes
from support.product import wait_for
from support.projects import make_repository
from support.scripted import call, calls, fail, tool_outputs
from support.terminal import Terminal


def kept(result, what="overwritten"):
    return Path(re.search(rf"{what}.* is kept for {EXPIRY_DAYS} days in (.+)", result.stdout)[1])


@pytest.mark.parametrize("in_git", [True, False])
def test_edits_commands_and_deletions_are_shown_and_taken_back_turn_by_turn(app, model, in_git):
    sh(app, "echo one > edited; echo two > deleted; echo three > appended")
    if in_git:
        sh(app, "git init; git add .; git commit -m first; echo uncommitted >> deleted")
    start = listing(app.work)
    model.script(
        call("edit_file", path="edited", old="one", new="uno"),
        call("write_file", path="new/file", content="made\n"),
        call("run_command", command="rm deleted; echo more >> appended"),
        "Done.",
    )
    app.run("ask", "--yes", "First")
    middle, patch = listing(app.work), app.run("diff").stdout
    assert all(f"\n{line}\n" in patch for line in ("-one", "+uno", "+made", "-two", "+more"))
    act(app, model, "echo again > edited")
    app.run("ask", "A plain question")
    app.run("daemon", "stop")

    assert app.run("diff").stdout.endswith("-uno\n+again\n")
    assert "Restored edited" in app.run("undo", "--yes").stdout
    assert listing(app.work) == middle and app.run("diff").stdout == patch
    assert "Removed new/file" in app.run("undo", "--yes").stdout
    assert listing(app.work) == start
    assert "No turn" in app.run("undo", "--yes", status=1).stderr and not app.run("diff").stdout


def test_the_model_is_told_and_what_it_read_before_the_turn_is_true_again(app, model):
    sh(app, "echo old | tee a mine")
    model.script(call("read_file", path="a"), "Read.")
    app.run("ask", "Read it")
    act(app, model, "echo new | tee a mine made")
    sh(app, "echo user > mine")
    app.run("undo", "--yes")
    app.run("ask", "And now?")
    last = model.requests[-1].body["messages"][-1]["content"]
    assert re.search(r"`undo`.*Restored: a, made \(removed\)\. Left as they are: mine\.", last)
    assert "old" in tool_outputs(model.requests[-1])[0]


def test_conflicts_and_what_has_no_copy_are_named_and_no_version_is_lost(app, model):
    sh(app, "echo '*.log' > .gitignore; echo old | tee mine theirs .env run.log; truncate -s 21M huge")
    act(app, model, "echo turn | tee mine theirs run.log; rm huge; echo turn > new.pem")
    sh(app, "echo user >> mine")
    assert "Not shown: run.log (ignored by git)" in app.run("diff").stderr

    result = app.run("undo", "--yes", status=1)

    assert result.stdout.splitlines()[:5] == [
        "Restored theirs",
        "Conflict: mine (changed since)",
        "Cannot restore: huge (over 20 MB)",
        "Cannot restore: new.pem (may hold secrets)",
        "Cannot restore: run.log (ignored by git)",
    ]
    assert sh(app, "cat theirs mine") == "old\nturn\nuser\n"
    assert (kept(result) / "theirs").read_text() == "turn\n"
    assert (kept(result, "before the turn") / "mine").read_text() == "old\n"


def test_undo_asks_first_and_needs_yes_without_a_terminal(app, model):
    act(app, model, "touch made")
    assert "Would remove made" in app.run("undo", status=2).stderr
    for key, status in (("n", 1), ("y", 0)):
        assert (app.work / "made").exists()
        with Terminal([app.executable, "undo"], app.env, app.work) as terminal:
            terminal.see("Undo this turn")
            terminal.type(f"{key}\r")
            assert terminal.finish() == status
    assert not (app.work / "made").exists()


def test_reading_refused_edits_and_no_history_make_no_checkpoint(app, model):
    sh(app, "echo old > a")
    model.script(
        call("read_file", path="a"), call("list_files"), call("write_file", path="a", content=""), "No."
    )
    app.run("ask", "Look", status=None)
    act(app, model, "echo new > a", "--no-history")
    assert sh(app, "cat a") == "new\n" and not Store(app.paths).exists()
    act(app, model, "cat a")
    assert Store(app.paths).turns() == []


def test_each_conversation_undoes_its_own_turns_from_any_folder(app, model):
    act(app, model, "touch first", "-c", "one")
    act(app, model, "touch second", "-c", "two")
    app.run("history", "-c", "one", "rename", "three")
    assert f"Removed {app.work}/first" in app.run("undo", "--yes", "-c", "three", cwd=app.root / "tmp").stdout
    assert os.listdir(app.work) == ["second"]


@pytest.mark.parametrize("ending", ["interrupt", "hangup", "client", "both"])
def test_a_turn_killed_in_a_command_is_undone_and_not_resumed_behind_the_users_back(app, model, ending):
    sh(app, "echo old | tee a b")
    start = listing(app.work)
    commands = ("echo turn > a", "rm b; touch begun; sleep 300", "touch late")
    model.script(calls(*(("run_command", json.dumps({"command": each})) for each in commands)), "Stopped.")
    with app.spawn("ask", "--yes", "q") as process:
        wait_for((app.work / "begun").exists)
        assert "still running" in app.run("undo", "--yes", status=1).stderr
        if ending == "both":
            app.kill_daemon()
        process.send_signal({"interrupt": signal.SIGINT, "hangup": signal.SIGHUP}.get(ending, signal.SIGKILL))

    assert "deleted file" in app.run("diff").stdout
    app.run("undo", "--yes")
    app.run("resume", "--yes")

    assert listing(app.work) == start and "`undo`" in model.requests[-1].text


def test_a_resumed_turn_is_undone_as_one_without_the_users_edit_in_between(app, model):
    model.script(call("run_command", command="echo 1 > a"), fail(400, "no"))
    app.run("ask", "--yes", "q", status=3)
    sh(app, "echo user > mine")
    model.script(call("run_command", command="echo 2 | tee -a a b"), "Done.")
    app.run("resume", "--yes")
    assert re.findall(r"^\+\w+", app.run("diff").stdout, re.MULTILINE) == ["+1", "+2", "+2"]
    app.run("undo", "--yes")
    assert os.listdir(app.work) == ["mine"]


@pytest.mark.parametrize(
    ("start", "command"),
    [
        ("true", "echo new > calc.py; git commit -qam new"),
        ("true", "git switch -q other"),
        ("git switch -q --detach", "git switch -q other"),
    ],
)
def test_the_way_back_from_a_commit_or_a_switch_loses_no_other_commit(app, model, start, command):
    make_repository(app.work)
    sh(app, f"git switch -c other; echo other > calc.py; git commit -am other; git switch -; {start}")
    state = "git status --short --branch; git rev-parse HEAD; git for-each-ref"
    before = sh(app, state)
    model.script(call("run_command", command=command.replace("git ", f"{GIT} "), git_write=True), "Done.")
    app.run("ask", "--yes", "--allow-git", "q")
    assert sh(app, state) != before
    sh(app, re.search("To move it back too: (.*)", app.run("undo", "--yes").stdout)[1])
    assert sh(app, state) == before


@pytest.mark.parametrize("erase", [("forget", "Planted Text"), ("delete", "1"), ("clear",)])
def test_erasing_reaches_the_copies_and_what_undo_kept(app, model, erase):
    model.script(call("write_file", path="a", content="planted text"), fail(400, "no"))
    app.run("ask", "--yes", "q", status=3)
    app.run("undo", "--yes")
    model.script(call("run_command", command="echo planted text > b"), "Done.")
    app.run("resume", "--yes")
    assert stored_bytes(app.paths).count(b"planted text") >= 2
    app.run("history", *erase, "--yes")
    assert b"planted text" not in stored_bytes(app.paths)
    assert "planted" not in app.run("diff").stdout and sh(app, "cat b") == "planted text\n"


def test_the_daemon_removes_expired_checkpoints(app, model):
    sh(app, "for n in {1..60}; do echo planted $n > $n; done")  # enough for a baseline
    act(app, model, "echo planted > a")
    app.run("daemon", "stop")
    store, long_ago = Store(app.paths), time.time() - (EXPIRY_DAYS + 1) * 86_400
    (turn,) = store.turns()
    turn.write_record(turn.read_record()._replace(time=long_ago))
    for baseline in Path(store.baselines).iterdir():
        os.utime(baseline, (long_ago, long_ago))
    assert f"last {EXPIRY_DAYS} days" in app.run("undo", "--yes", status=1).stderr
    assert b"planted" in stored_bytes(app.paths)
    app.run("daemon", "start")
    wait_for(lambda: not os.path.exists(store.objects.git_dir))
    assert b"planted" not in stored_bytes(app.paths)


def test_a_working_copy_and_the_output_folder_are_undone_together(app, model):
    origin = make_repository(app.root / "origin")
    model.script(call("run_command", command=f"rm calc.py; echo 5 > {app.root}/out/sum"), "Done.")
    files = app.json("ask", "--yes", "--json", "--repo", origin.as_uri(), "--output", app.root / "out", "q")
    assert files["deleted"] == ["calc.py"] and app.run("diff").stdout.count("# In ") == 2
    app.run("undo", "--yes")
    assert os.listdir(app.root / "out") == [] and list(Path(app.paths.data).glob("work/**/calc.py"))
