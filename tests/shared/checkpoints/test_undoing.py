import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from repomaster.shared.checkpoints import attribution, plan, review, scan, states
from support.checkpoints import ADDRESS, die, forked, from_write_number, listing, stored_bytes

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
    assert (after := listing(project.work)) != before
    result = project.undo()
    assert listing(project.work) == before
    assert not (result.plan.conflicts or result.plan.unrestorable or result.failures or project.notices)
    assert project.last() is None
    project.redo()
    assert listing(project.work) == after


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
    done = project.undo().plan
    assert project.relative(list(done.steps)) == ["out/b", "src/a"]
    assert project.relative(done.unrestorable) == {"src/a.log": states.IGNORED}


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
        "mine": plan.CHANGED_SINCE,
        "new": plan.NOT_EMPTY,
        "gone/file": plan.NO_FOLDER,
    }
    assert project.sh("cat mine theirs; ls new ../outside").split() == b"user old ../outside: new: b".split()
    assert not (project.work / "package").exists()
    assert Path(result.kept_in, "theirs").read_text() == "turn\n"


def test_a_resumed_turn_is_one_turn_and_spares_what_the_user_did_in_between(project):
    project.sh("echo old | tee a b both")
    project.turn("echo first | tee a both", turn="same")
    project.sh("echo user | tee b both")
    assert project.turn("echo second | tee a both", turn="same") == (["a", "both"], [])
    assert project.relative(project.undo().plan.conflicts) == {"both": plan.CHANGED_MEANWHILE}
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


def test_beside_a_background_command_only_what_the_turn_names_is_taken_back(project):
    project.sh("echo old | tee edited saved named unnamed")
    folders = [str(project.work)]
    with contextlib.closing(project.recorder()) as recorder:
        recorder.before_command(folders, background=True)
        project.sh("echo user > saved")
        recorder.after(still_running=True)
        project.sh("echo user > edited")
        recorder.before_write(str(project.work), f"{project.work}/edited")
        project.sh("echo turn > edited")
        recorder.after(still_running=True)
        recorder.before_command(folders, command := "echo turn > named; mkdir -p new/deep; touch new/deep/a")
        project.sh(f"{command}; echo user > unnamed")
        recorder.after(still_running=True)
        project.sh("touch by-the-server")
        assert project.store.turns(ADDRESS)[0].is_running()
    assert project.relative(project.undo().plan.conflicts) == {
        "edited": plan.CHANGED_MEANWHILE,
        **dict.fromkeys(["saved", "unnamed", "by-the-server"], attribution.IN_BACKGROUND),
    }
    assert (
        project.sh("cat edited saved unnamed named; ls").split()[:5]
        == b"user user user old by-the-server".split()
    )
    assert not (project.work / "new").exists()

    project.redo()
    project.undo(force=True)
    assert project.sh("cat *") == b"old\n" * 4


@pytest.mark.parametrize("first_to_end", ["ours", "theirs"])
def test_turns_that_overlap_in_a_folder_leave_each_others_files(project, first_to_end):
    other = ADDRESS._replace(name="other")
    recorders = {"ours": project.recorder(), "theirs": project.recorder(address=other)}
    for name, recorder in recorders.items():
        recorder.before_command([str(project.work)], f"touch {name}")
    project.sh("touch ours theirs unnamed")
    recorders.pop(first_to_end).close()
    recorders.popitem()[1].close()
    conflicts = project.relative(project.undo().plan.conflicts)
    assert conflicts == dict.fromkeys(["theirs", "unnamed"], attribution.OTHER_TURN)
    project.undo(other)
    assert os.listdir(project.work) == ["unnamed"]


def test_what_another_conversation_undoes_during_a_command_is_not_the_commands(project):
    project.sh("echo user > a")
    project.turn("rm a", address=(other := ADDRESS._replace(name="other")))
    with contextlib.closing(project.recorder()) as recorder:
        recorder.before_command([str(project.work)])
        project.undo(other)
        project.sh("touch ours")
    project.undo()
    assert os.listdir(project.work) == ["a"]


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


@pytest.mark.parametrize(
    ("cut", "then"), [("undo", "undo"), ("undo", "redo"), ("redo", "redo"), ("redo", "undo")]
)
def test_undo_and_redo_can_be_killed_at_any_point_and_then_finished_or_reversed(project, cut, then):
    project.sh("mkdir -p d/e; chmod 750 d; echo 1 > d/e/a; echo 2 > swap; echo 3 > edited")
    expected = {"undo": listing(project.work)}
    project.turn("mv d/e/a moved; rm -r d swap; mkdir swap; echo 4 | tee swap/in edited d")
    expected["redo"] = listing(project.work)
    for number in itertools.count():
        turns = project.turns()
        if cut == "redo" and review.to_undo(turns):
            project.undo()
        elif cut == "undo" and review.to_redo(turns):
            project.redo()
        killed = forked(lambda number=number: (from_write_number(number, die), getattr(project, cut)()))
        if getattr(review, f"to_{then}")(project.turns()):
            result = getattr(project, then)()
            assert not (result.plan.conflicts or result.failures)
        assert listing(project.work) == expected[then]
        if not killed:
            break
    assert number > 15


def test_redo_goes_forward_turn_by_turn_and_spares_what_was_done_since_the_undo(project):
    project.sh("echo old | tee a mine reverted")
    project.turn("echo one | tee a mine reverted")
    project.turn("echo two > a")
    project.sh("echo old > reverted")
    project.undo()
    project.undo()
    project.sh("echo user > mine")
    result = project.redo()
    assert project.relative(result.plan.conflicts) == {"mine": plan.CHANGED_SINCE}
    assert Path(result.originals_in, "mine").read_text() == "one\n"
    assert project.sh("cat a mine reverted") == b"one\nuser\nold\n"
    project.redo()
    assert project.sh("cat a") == b"two\n" and not review.to_redo(project.turns())
    project.undo()
    assert not project.undo().plan.conflicts and project.sh("cat a mine") == b"old\nuser\n"


@pytest.mark.parametrize(
    ("turn", "user", "stays"),
    [
        ("mv a b", "echo other > a", "b"),
        ("mv d/a b", "rm -r d", "b"),
        ("mv a b; mv .env a", "true", "a b"),
        ("cp .env b; echo KEY=other > .env", "true", "b"),
        ("gzip -c .env > b; echo KEY=other > .env", "true", "b"),
        ("cat .env >> a; rm .env", "true", "a"),
        ("tar cf b d", "rm -r d", "b"),
        ("mv node_modules b", "true", "b/a"),
    ],
)
def test_a_file_stays_if_it_may_be_the_last_form_of_another(project, turn, user, stays):
    project.sh("mkdir d node_modules; echo mine | tee a d/a node_modules/a; echo KEY=secret > .env")
    project.turn(turn)
    project.sh(user)
    before = project.sh(f"cat {stays}")
    assert sorted(project.relative(project.undo().plan.last_forms)) == stays.split()
    assert project.sh(f"cat {stays}") == before


def test_a_loss_that_is_accounted_for_does_not_keep_the_rest_from_being_undone(project):
    project.sh(
        "echo '*.log' > .gitignore; echo old | tee a run.log; echo KEY=secret > .env; mkdir node_modules"
    )
    project.turn("mv .env conf; seq 20 | tee a made >> run.log; rmdir node_modules")
    assert project.relative(list(project.undo().plan.last_forms)) == ["conf"]
    assert project.sh("cat a; ls") == b"old\na\nconf\nrun.log\n"


def test_an_archive_stays_when_a_later_turn_deleted_what_it_holds(project):
    project.sh("echo KEY=secret > .env")
    project.turn("tar cf all.tar .en?")
    project.turn("rm .env")
    project.undo()
    assert project.relative(list(project.undo().plan.last_forms)) == ["all.tar"]


def test_the_way_back_does_not_pass_the_users_own_commit(project):
    project.sh("git init -q; git commit -qm start --allow-empty")
    project.turn("git commit -qm first --allow-empty", turn="same")
    mine = project.sh("git commit -qm mine --allow-empty; git rev-parse HEAD").decode()
    project.turn("git commit -qm second --allow-empty", turn="same")
    assert project.last().record.heads[str(project.work)][0] == f"main@{mine[:10]}"


def test_a_file_whose_place_a_folder_still_holds_is_named_and_saved(project):
    project.sh("echo old > a")
    project.turn("rm a; mkdir a; touch a/b")
    project.sh("echo user > a/b")
    result = project.undo()
    assert project.relative(result.plan.conflicts) == {"a": plan.NOT_EMPTY, "a/b": plan.CHANGED_SINCE}
    assert Path(result.originals_in, "a").read_text() == "old\n"
