import pytest

from repomaster.cmd.render.display import Approval
from repomaster.shared.protocol.events import RunTool


def write(space, name):
    return space.run("write_file", {"path": name, "content": "text\n"})


def test_without_a_terminal_nothing_happens_and_the_user_learns_of_the_flag_once(workspace, folder, screen):
    space = workspace(consent=False)
    outcomes = [write(space, "a"), write(space, "c"), space.run("run_command", {"command": "touch b"})]
    assert all(not outcome.ok and "--yes" in outcome.text and not outcome.record for outcome in outcomes)
    assert list(folder.iterdir()) == []
    assert len(screen.notices) == 2 and "--accept-edits" in screen.notices[0] and "--yes" in screen.notices[1]


def test_once_covers_one_action_and_turn_covers_the_rest(workspace, screen):
    screen.answers = ["once", "no", "turn"]
    space = workspace(consent=False)
    assert [write(space, name).ok for name in "abcd"] == [True, False, True, True]
    assert (len(screen.asked), len(screen.shown)) == (3, 1)
    assert space.changed() == ["a", "c", "d"]
    assert not write(workspace(consent=False), "e").ok


def test_the_model_gets_what_the_user_wants_done_instead(workspace, folder, screen):
    screen.answers = [Approval("no", "call it b")]
    assert write(workspace(consent=False), "a").text.endswith("instead:\ncall it b")
    assert list(folder.iterdir()) == []


def test_a_call_runs_only_after_its_own_approval_and_only_once(workspace, folder):
    space = workspace()
    assert write(space, "a").ok
    (folder / "a").unlink()
    assert space.workspace.run(RunTool("write_file", {"path": "a", "content": "1"}, "1")).error
    assert list(folder.iterdir()) == []


def test_reading_needs_no_approval(workspace, folder, screen):
    (folder / "a").write_text("text\n")
    assert workspace(consent=False).run("read_file", {"path": "a"}).ok
    assert not screen.asked and screen.steps == ["Read a"]


def test_a_fetch_is_covered_neither_by_yes_nor_the_other_way_round(workspace, screen):
    assert not workspace(consent=True).permit("Fetch", "http://example.org/")
    assert "--yes" not in screen.notices[0]
    screen.answers = ["turn"]
    space = workspace(consent=False)
    assert space.permit("Fetch", "http://example.org/a") and space.permit("Fetch", "http://example.org/b")
    assert not write(space, "a").ok


def test_an_edit_is_shown_as_a_diff_with_true_line_numbers(workspace, folder, screen):
    (folder / "a").write_text("".join(f"line {n}\n" for n in range(1, 101)))
    workspace().run("edit_file", {"path": "a", "old": "line 50\n", "new": "fifty\n"})
    title, diff, syntax = screen.shown[0]
    assert (title, syntax) == ("Edit a", "diff")
    assert "@@ -47,7 +47,7 @@" in diff and " line 49\n-line 50\n+fifty\n line 51" in diff


def test_what_the_user_saves_during_the_question_is_not_overwritten(workspace, folder, screen):
    (folder / "a").write_text("old")
    screen.answers = [lambda: (folder / "a").write_text("the user's") and "once"]
    assert "changed while" in write(workspace(consent=False), "a").text
    assert (folder / "a").read_text() == "the user's"


@pytest.mark.parametrize(
    ("tool", "arguments", "complaint"),
    [
        ("explode", {}, "no tool named"),
        ("write_file", {"path": "a", "content": "caf\udce9"}, "surrogates"),
        ("run_command", {"command": "true", "git_write": "perhaps"}, "true or false"),
        ("read_file", {}, "`path` is missing"),
        ("read_file", {"path": 3}, "must be a string"),
        ("read_file", {"path": "a\0"}, "NUL"),
        ("read_file", {"path": "\ud800"}, "surrogates"),
        ("read_file", {"path": "a" * 300}, "too long"),
        ("read_file", {"path": "absent"}, "absent: No such file"),
        ("read_file", {"path": "a", "start": "top"}, "must be a number"),
        ("write_file", {"path": ".", "content": ""}, "is a folder"),
        ("run_command", {"command": " "}, "empty"),
        ("run_command", {"command": "x" * 40_000}, "over the limit"),
        ("run_command", {"command": "true", "timeout": float("inf")}, "must be a number"),
    ],
)
def test_bad_arguments_go_back_as_an_error(workspace, tool, arguments, complaint):
    outcome = workspace().run(tool, arguments)
    assert not outcome.ok and complaint in outcome.text


@pytest.mark.parametrize("granted", [{"accept_edits": True}, {}])
def test_approving_all_edits_approves_no_command_and_no_clone(workspace, folder, screen, granted):
    screen.answers = [] if granted else ["turn"]
    space = workspace(consent=False, **granted)
    assert write(space, "a").ok and write(space, "b").ok
    assert not space.run("run_command", {"command": "touch c"}).ok
    assert "no terminal" in space.run("use_repository", {"url": "http://127.0.0.1:9/r.git"}).text
    assert screen.groups[-2:] == ["commands", "clones"] and space.changed() == ["a", "b"]


def test_approving_all_commands_approves_no_edit(workspace, screen):
    screen.answers = ["turn"]
    space = workspace(consent=False)
    assert all(space.run("run_command", {"command": f"touch {name}"}).ok for name in "ab")
    assert not write(space, "c").ok and len(screen.asked) == 2
