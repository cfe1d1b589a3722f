"""A task acts only in a folder that the user chose for it."""

import os

import pytest

from support.projects import make_repository
from support.scripted import call, fail


def folder(app, name, *files):
    (path := app.work / name).mkdir()
    for file in files:
        (path / file).write_text("mine")
    return path


@pytest.mark.parametrize("command", ["resume", "retry"])
def test_a_task_whose_folder_is_gone_stops_until_it_is_given_another(warm_app, model, command):
    app = warm_app
    first, other = folder(app, "first", "a.txt"), folder(app, "other", "b.txt")
    model.script(fail(400, "no"), call("run_command", command="rm -f *.txt"), "Done.")
    app.run("ask", "--yes", "Remove the text files", cwd=first, status=None)
    renamed = first.rename(app.work / "renamed")

    assert f"{first} is gone" in app.run(command, "--yes", cwd=other, status=1).stderr
    assert len(model.requests) == 1

    app.run(command, "--yes", "--here", cwd=renamed)
    assert (os.listdir(renamed), os.listdir(other)) == ([], ["b.txt"])


def test_a_task_goes_on_in_its_checkout_after_a_move(warm_app, model):
    app = warm_app
    first = make_repository(app.work / "first")
    model.script(fail(400, "no"), call("write_file", path="made", content=""), "Done.")
    app.run("ask", "--yes", "q", cwd=first, status=None)
    app.run("resume", "--yes", cwd=first.rename(app.work / "moved"))
    assert (app.work / "moved/made").exists()


@pytest.mark.parametrize(
    ("start", "options", "written"),
    [("other", [], "other"), ("first", [], "first/tool"), ("other", ["-c", "job"], "first/tool")],
)
def test_a_follow_up_keeps_the_repository_only_where_it_was_named(warm_app, model, start, options, written):
    app = warm_app
    for name in ("first", "first/tool", "other"):
        folder(app, name)
    app.run("ask", "--repo", "tool", *options, "What is this?", cwd=app.work / "first")
    model.script(call("write_file", path="notes.txt", content="new"), "Done.")
    result = app.run("ask", "--yes", *options, "Rewrite notes.txt", cwd=app.work / start)
    assert list(app.work.rglob("notes.txt")) == [app.work / written / "notes.txt"]
    assert f"Working in {app.work / written}" in result.stderr


@pytest.mark.parametrize(
    ("start", "options", "kept"), [("first", [], True), ("first", ["--new"], False), ("other", [], False)]
)
def test_a_follow_up_keeps_the_output_folder_until_the_user_moves_on(warm_app, model, start, options, kept):
    app = warm_app
    first, _, out = (folder(app, name) for name in ("first", "other", "out"))
    app.run("ask", "--output", out, "Plan a report", cwd=first)
    app.run("ask", "Go on", cwd=first)
    model.script(call("write_file", path=str(out / "report"), content="text"), "Done.")
    app.run("ask", "--yes", *options, "Write it", cwd=app.work / start)
    assert (out / "report").exists() == kept
