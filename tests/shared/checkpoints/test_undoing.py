import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from repomaster.shared.checkpoints import restore, review, scan, states
from support.checkpoints import ADDRESS, listing, stored_bytes

ODD_FILES = r"""
    printf 'one\r\ntwo\r\n' > crlf.txt; printf '\0\377\376' > binary; printf 'no end' > $'new\nline'
    echo x > $'latin\xe9'; echo x > ':(glob)*'; echo x > -rf; echo x > '"quoted" \ name'; echo x > 'git~1'
    echo private > mode; chmod 600 mode; echo run > script; chmod 750 script; ln -s nowhere link
    mkdir -p empty/inner deep/er; chmod 710 empty; echo x > deep/er/file; echo x > swap; : > nothing
"""


@pytest.mark.parametrize(
    "command",
    [
        "find . -mindepth 1 -delete",
        'find . -type f -exec sh -c \'echo more >> "$0"; chmod 644 "$0"\' {} \\;; ln -sfn deep link',
        "rm swap; mkdir -p swap/in; echo y > swap/in/file; rm -r deep; echo y > deep; chmod 755 empty",
        "rm -r deep; ln -s deep deep",
        "mv deep ../outside; ln -s ../outside deep; rm link; mkdir link; mv mode moved; ln -s moved mode",
    ],
)
def test_undo_gives_back_every_byte_mode_link_and_folder(project, command):
    project.sh(ODD_FILES)
    before = listing(project.work)
    project.turn(command)
    assert listing(project.work) != before
    result = project.undo()
    assert listing(project.work) == before
    assert not (result.plan.conflicts or result.plan.unrestorable or result.failures or project.notices)
    assert project.last() is None


def test_the_diff_is_a_patch_that_git_can_apply(project):
    project.sh(r"printf 'a\r\nb\r\n' > crlf; seq 20 > old; echo x > 'gone file'; echo x > run; ln -s a link")
    shutil.copytree(project.work, project.work.parent / "copy", symlinks=True)
    changed = project.turn(
        r"printf 'a\r\nc' > crlf; mv old renamed; rm 'gone file'",
        r"chmod +x run; ln -sfn b link; mkdir sub; printf 'caf\xe9\n' > sub/é",
    )
    assert changed == (["crlf", "link", "renamed", "run", "sub/é"], ["gone file", "old"])
    subprocess.run(["git", "apply"], input=project.diff(), cwd=project.work.parent / "copy", check=True)
    assert listing(project.work.parent / "copy") == listing(project.work)


def test_the_users_git_is_neither_changed_nor_obeyed(project):
    trap = f"touch {project.work.parent}/ran"
    settings = f'[core]\nfsmonitor = {trap}\nautocrlf = true\n[filter "f"]\nclean = {trap}\nsmudge = {trap}\n'
    project.sh(r"git init; printf 'a\r\n$Id$\n' > file; git add .; git commit -m first")
    (project.work / ".gitattributes").write_text("* text eol=lf ident filter=f -diff\n")
    for config in (project.work / ".git/config", Path.home() / ".gitconfig"):
        with config.open("a") as file:
            file.write(settings)
    before = listing(project.work)
    project.turn("echo b >> file")
    assert b" a\r\n $Id$\n+b\n" in project.diff()
    project.undo()
    assert listing(project.work) == before
    assert not (project.work.parent / "ran").exists()


def test_files_of_nested_repositories_and_tracked_but_ignored_ones_are_restored(project):
    project.sh("""
        git init; echo '*.log' > .gitignore; echo kept > forced.log; git add -f forced.log
        for name in nested module; do
            git init $name; (cd $name; echo '*.o' > .gitignore; echo a > file; git add .; git commit -m a)
        done
        git add module; git commit -m first
    """)
    before = listing(project.work)
    project.turn("rm forced.log; echo b | tee nested/file module/file nested/x.o")
    assert project.relative(project.undo().plan.unrestorable) == {"nested/x.o": states.IGNORED}
    project.sh("rm nested/x.o")
    assert listing(project.work) == before


def test_a_subfolder_obeys_its_projects_ignore_rules_unless_it_is_itself_ignored(project):
    project.sh("git init; printf '*.log\nout/\n' > .gitignore; mkdir src out")
    project.turn("touch src/a src/a.log out/b", folders=[project.work / "src", project.work / "out"])
    plan = project.undo().plan
    assert project.relative([step.path for step in plan.steps]) == ["out/b", "src/a"]
    assert project.relative(plan.unrestorable) == {"src/a.log": states.IGNORED}


def test_secret_ignored_and_huge_files_are_named_and_never_copied(project):
    project.sh(
        "echo build/ > .gitignore; mkdir build; echo PLANTED | tee .env build/out huge; truncate -s 21M huge"
    )
    project.turn(
        "echo PLANTED >> .env; rm build/out huge; echo PLANTED > new.pem; mkfifo pipe; mkdir node_modules"
    )
    assert project.relative(project.undo().plan.unrestorable) == {
        ".env": states.SECRET,
        "new.pem": states.SECRET,
        "build/out": states.IGNORED,
        "huge": states.HUGE,
        "pipe": states.SPECIAL,
        "node_modules": states.PACKAGES,
    }
    assert b"PLANTED" not in stored_bytes(project.paths)
    assert (project.work / "new.pem").exists()


def test_the_home_folders_dotfiles_are_never_copied(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.work))
    project.sh("mkdir .ssh .tool; echo PLANTED | tee .ssh/id .tool/auth .bashrc .toolrc; echo a > file")
    project.turn("echo b > file")
    assert b"-a\n+b\n" in project.diff()
    assert b"PLANTED" not in stored_bytes(project.paths)


def test_what_the_user_changed_since_stays_and_what_is_overwritten_is_kept(project):
    project.sh("echo old | tee mine theirs; mkdir gone; echo old > gone/file")
    project.turn("echo turn | tee mine theirs; rm gone/file; mkdir -p new package/__pycache__; touch new/a")
    project.sh("echo user > mine; touch new/b; mkdir ../outside; rmdir gone; ln -s ../outside gone")
    result = project.undo()
    assert project.relative(result.plan.conflicts) == {
        "mine": restore.CHANGED_SINCE,
        "new": restore.NOT_EMPTY,
        "gone/file": restore.NO_FOLDER,
    }
    assert project.sh("cat mine theirs; ls new ../outside").split() == b"user old ../outside: new: b".split()
    assert not (project.work / "package").exists()
    assert Path(result.kept_in, "theirs").read_text() == "turn\n"


def test_a_resumed_turn_is_one_turn_and_spares_what_the_user_did_in_between(project):
    project.sh("echo old | tee a b both")
    project.turn("echo first | tee a both", turn="same")
    project.sh("echo user | tee b both")
    assert project.turn("echo second | tee a both", turn="same") == (["a", "both"], [])
    assert project.relative(project.undo().plan.conflicts) == {"both": restore.CHANGED_MEANWHILE}
    assert project.sh("cat a b both") == b"old\nuser\nuser\n"
    assert project.last() is None


def test_a_turn_that_changes_nothing_makes_no_checkpoint(project):
    project.sh("echo a > file")
    project.recorder().close()
    assert not project.store.exists()
    assert project.turn("cat file; touch file; mkdir __pycache__", "echo b > file", "echo a > file") == (
        [],
        [],
    )
    assert project.store.turns() == []


def test_a_background_command_is_followed_until_it_stops(project):
    with contextlib.closing(project.recorder()) as recorder:
        recorder.before_command([str(project.work)])
        recorder.after(still_running=True)
        recorder.before_write(str(project.work), f"{project.work}/edited")
        project.sh("touch edited")
        recorder.after(still_running=True)
        project.sh("touch by-the-server")
        assert review.is_running(project.store.turns(ADDRESS)[0])
    project.undo()
    assert listing(project.work) == {}


def test_a_killed_turn_is_undone_without_what_the_user_did_afterwards(project):
    project.sh("echo old | tee changed deleted later")
    script = f"""if True:
        import os
        from repomaster.shared.checkpoints.recorder import *
        recorder = Recorder({project.paths!r}, {ADDRESS!r}, "killed", print)
        recorder.before_command([os.getcwd()])
        os.system("echo turn > changed; rm deleted; sleep 0.2; kill -9 $PPID")
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=project.work).returncode == -9
    time.sleep(0.1)
    project.sh("echo user | tee later new")
    assert project.relative(project.undo().plan.conflicts) == {"later": states.LATER, "new": states.LATER}
    assert project.sh("cat changed deleted later new") == b"old\nold\nuser\nuser\n"


def test_a_turns_commit_is_reported_and_left_in_place(project):
    first = project.sh("git init -q; echo a > file; git add .; git commit -qm a; git rev-parse HEAD")
    project.turn("echo b > file", "git commit -am b")
    second = project.sh("git rev-parse HEAD")
    heads = [f"main@{commit.decode()[:10]}" for commit in (first, second)]
    assert project.last().record.heads == {str(project.work): heads}
    project.undo()
    assert project.sh("cat file; git rev-parse HEAD") == b"a\n" + second


def test_undo_follows_a_folder_that_was_moved(project):
    project.sh("echo a > file")
    project.turn("echo b > file")
    project.work = project.work.rename(project.work.with_name("moved"))
    project.undo()
    assert project.sh("cat file") == b"a\n"


def test_in_a_folder_that_is_too_big_commands_are_only_listed_and_edits_can_be_undone(project, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ENTRIES", 4)
    project.sh("mkdir deep; echo old | tee a b deep/{1..9}")
    with contextlib.closing(project.recorder()) as recorder:
        recorder.before_command([str(project.work)])
        project.sh("echo turn > a")
        recorder.after()
        recorder.before_write(str(project.work), f"{project.work}/b")
        project.sh("echo turn > b")
    assert len(project.notices) == 1 and "too big" in project.notices[0]
    assert project.relative(project.undo().plan.unrestorable) == {"a": states.UNCOPIED}
    assert project.sh("cat a b") == b"turn\nold\n"


def test_without_git_the_turn_goes_on_and_says_so_once(project, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with contextlib.closing(project.recorder()) as recorder:
        for name in "ab":
            recorder.before_write(str(project.work), f"{project.work}/{name}")
            (project.work / name).touch()
            recorder.after()
        assert project.relative(recorder.changed()[0]) == ["a", "b"]
    assert len(project.notices) == 1 and "git is not installed" in project.notices[0]


def test_without_a_conversation_changes_are_named_and_nothing_is_stored(project):
    assert project.turn("touch a; git init sub", address=None) == (["a", "sub/.git"], [])
    assert not os.path.exists(project.paths.data)


def test_after_a_failure_undo_can_be_run_again(project):
    project.sh("echo a > file")
    project.turn("echo b > file")
    obstacle = Path(project.last().folder.path, "kept-2")
    obstacle.touch()
    assert project.relative(list(project.undo().failures)) == ["file"]
    assert project.sh("cat file") == b"b\n"  # since it could not be kept
    obstacle.unlink()
    assert not project.undo().failures
    assert project.sh("cat file") == b"a\n"


def test_a_file_whose_place_a_folder_still_holds_is_named_and_saved(project):
    project.sh("echo old > a")
    project.turn("rm a; mkdir a; touch a/b")
    project.sh("echo user > a/b")
    result = project.undo()
    assert project.relative(result.plan.conflicts) == {"a": restore.NOT_EMPTY, "a/b": restore.CHANGED_SINCE}
    assert Path(result.originals_in, "a").read_text() == "old\n"
