import base64
import json

import pytest

from support.scripted import call, tool_outputs

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def run_a_task_on_a_picture(app, model):
    (app.work / "notes.txt").write_text("The boiler code is 7731")
    (app.work / "dot.png").write_bytes(PNG)
    model.script(call("read_file", path="notes.txt"), "Read it.")
    app.run("ask", "-c", "task", "--mode", "general_assistant", "-f", "dot.png", "Read the notes")


def but_the_session(messages):
    """A session lives in one conversation, so a second copy of it is a fork."""
    return [
        {key: text for key, text in each.items() if key not in ("session", "parent")} for each in messages
    ]


def history(app, *arguments, **options):
    return app.run("history", *arguments, "--mode", "general_assistant", **options)


def test_an_import_and_a_fork_go_on_from_the_steps_and_images(app, model):
    run_a_task_on_a_picture(app, model)
    plain = history(app, "export", "-c", "task")
    assert "7731" not in plain.stdout and "images are left out" in plain.stderr
    whole = history(app, "export", "-c", "task", "--steps", "--format", "jsonl").stdout
    history(app, "import", "-", "-c", "imported", input=plain.stdout)
    assert "Imported 0 messages" in history(app, "import", "-", "-c", "imported", input=whole).stdout
    history(app, "fork", "forked", "-c", "task")
    history(app, "clear", "-c", "task", "--yes")
    for name in ("imported", "forked"):
        assert but_the_session(app.stored(name, "general_assistant")) == but_the_session(
            json.loads(plain.stdout)
        )
        again = history(app, "export", "-c", name, "--steps", "--format", "jsonl").stdout
        assert but_the_session(map(json.loads, again.splitlines())) == but_the_session(
            map(json.loads, whole.splitlines())
        )
        follow_up = "ask", "-c", name, "--mode", "general_assistant", "And now?"
        assert f'"bytes": {len(PNG)}' in app.run(*follow_up, "--dry-run").stdout
        app.run(*follow_up)
        assert "7731" in tool_outputs(model.requests[-1])[0]


def test_malformed_steps_or_a_changed_image_import_nothing(app, model):
    run_a_task_on_a_picture(app, model)
    question, answer = json.loads(history(app, "export", "-c", "task", "--steps").stdout)
    later = {"role": "user", "content": "Again", "turn": "ab" * 10}
    for bad in (
        [question, answer, later | {"steps": [{"type": "Unheard"}]}],
        [question | {"steps": "none"}],
        [question | {"image_data": dict.fromkeys(question["image_data"], "AAAA")}],
    ):
        result = history(app, "import", "-", "-c", "copy", input=json.dumps(bad), status=2)
        assert len(result.stderr.splitlines()) == 1
        assert not [path for path in app.file("copy").parent.rglob("*") if path.is_file()]


def test_the_steps_of_another_tools_messages_are_just_a_key(app):
    messages = [{"role": "user", "content": "Walk", "steps": "9000"}]
    app.run("history", "import", "-", input=json.dumps(messages))
    assert app.stored() == messages


@pytest.mark.parametrize("form", ["json", "markdown"])
def test_an_answer_of_20_mb_is_exported_and_imported(app, form):
    texts = ["Count", "één twee drie\n" * 1_300_000 + "klaar"]
    app.seed(texts)
    exported = app.run("history", "export", "--format", form).stdout
    app.run("history", "import", "-", "-c", "back", input=exported)
    assert len(texts[1].encode()) > 20e6 and app.contents("back") == texts


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.mkdir(),
        lambda file: file.symlink_to("/no/such/disk/history.pkl"),
        lambda file: file.write_bytes(b"<html>Not found</html>"),
    ],
    ids=["folder", "dangling link", "no pickle"],
)
def test_a_file_that_cannot_be_read_is_not_exported_as_empty(app, spoil):
    app.file().parent.mkdir(parents=True)
    spoil(app.file())
    result = app.run("history", "export", status=1)
    assert not result.stdout and f"Cannot read {app.file()}" in result.stderr


def test_imported_messages_take_their_place_in_time(app):
    def turn(month):
        time = f"2025-{month:02}-01T10:00:00Z"
        return [{"role": role, "content": f"{role} {month}", "time": time} for role in ("user", "assistant")]

    app.seed(turn(2) + turn(9))
    app.run("history", "import", "-", input=json.dumps(turn(1) + turn(5)))
    assert app.contents() == [each["content"] for each in turn(1) + turn(2) + turn(5) + turn(9)]
