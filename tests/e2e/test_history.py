"""The `history` commands."""

import json
import resource
from pathlib import Path

import joblib
import pexpect
import psutil
import pytest


def dated(content, time, role="user"):
    return {"role": role, "content": content, "time": time}


def holding(app, text):
    return [path for path in app.home.rglob("*") if path.is_file() and text in path.read_bytes().lower()]


def write_json(app, value, name="in.json"):
    (app.work / name).write_text(json.dumps(value))
    return name


def test_the_summary_and_whole_messages(app):
    assert app.run("history").stdout == "📝 No conversation history\n"
    app.seed([f"m{n}" for n in range(7)] + ["x" * 200], "named", "deepsearch")
    chosen = ("-c", "named", "--mode", "deepsearch")

    summary = app.run("history", *chosen).stdout
    assert "📚 Conversation History (8 messages):" in summary and "... and 2 earlier messages" in summary
    assert app.run("history", "show", "-n", "1", *chosen).stdout == f"8. Assistant:\n{'x' * 200}\n"
    assert app.json("history", *chosen, "show", "--json") == app.stored("named", "deepsearch")


def test_show_takes_the_numbers_that_search_gives(app):
    app.seed(list("abcdef"))
    assert app.run("history", "show", "5", "2-3").stdout == "2. Assistant:\nb\n\n3. User:\nc\n\n5. User:\ne\n"
    assert app.json("history", "show", "6", "--json") == app.stored()[5:]
    assert "has 6" in app.run("history", "show", "7", status=2).stderr
    app.run("history", "show", "1", "-n", "1", status=2)


@pytest.mark.parametrize("columns", [40, 80])
def test_the_list_fits_the_terminal_and_cuts_no_name(app, columns):
    name = "a-project-with-a-long-title-0a1b2c"
    app.seed(["a"], name, "general_assistant")
    with pexpect.spawn(
        app.executable, ["history", "list"], env=app.env, dimensions=(24, columns)
    ) as terminal:
        shown = terminal.read().decode()
    assert name in shown and "general_assistant" in shown
    assert max(map(len, shown.splitlines())) <= columns


def test_list_marks_the_current_one_and_points_at_other_user_ids(app):
    app.seed([dated("a", "2020-01-02T03:04:05")], "old")
    app.seed(["a", "b"])
    joblib.dump([], app.file().with_name("someone_unified_conversation.pkl"))

    rows = app.json("history", "list", "--json")
    assert [(row["name"], row["messages"], row["current"]) for row in rows] == [
        ("", 2, True),
        ("old", 1, False),
    ]
    result = app.run("history", "list", "-c", "old")
    assert result.stdout.splitlines()[2].startswith("* old") and "2020-01-02 03:04" in result.stdout
    assert "someone_unified" in result.stderr


def test_search_is_literal(app):
    app.seed(["open f.py", "open fapy", "git push --force", 'a " quote', "100% [x]", "use -rn", "STRASSE É"])
    for text, number in {"f.py": 1, "--force": 3, '"': 4, "% [": 5, "-rn": 6, "straße é": 7}.items():
        assert [match["number"] for match in app.json("history", "search", text, "--json")] == [number]
    assert "git push --force" in app.run("history", "search", "--force").stdout


def test_search_filters(app):
    app.seed([dated("hit march", "2026-03-01T12:00:00"), dated("hit may", "2026-05-01T12:00:00")], "a")
    app.seed(["hit undated"], "b", "deepsearch")

    def found(*filters):
        return [match["content"][4:] for match in app.json("history", "search", "hit", "--json", *filters)]

    assert found() == ["undated", "march", "may"]
    assert found("--since", "2 April 2026") == ["may"]
    assert found("--until=2026-03-01") == ["march"]
    assert found("--since", "100y", "-n", "1") == ["may"]
    assert found("--mode", "deepsearch") == found("-c", "b") == ["undated"]
    assert "01/02/2026" in app.run("history", "search", "x", "--since", "01/02/2026", status=2).stderr


def test_erasing_asks_first(app):
    app.seed(["a", "b"])
    for command in (["clear"], ["delete", "1"], ["forget", "a"]):
        assert "--yes" in app.run("history", *command, status=2).stderr
    for reply, left in (("n", ["a", "b"]), ("y", [])):
        terminal = pexpect.spawn(app.executable, ["history", "clear"], env=app.env, cwd=app.work)
        terminal.expect("Erase 2 messages")
        terminal.sendline(reply)
        terminal.expect(pexpect.EOF)
        assert app.contents() == left


def with_every_kind_of_copy(app):
    """A secret in two conversations, a damaged file, a draft, an index and the input history."""
    filler = [f"filler {n} " * 40 for n in range(100)]
    app.seed(["my password is Hunter2secret, keep it", "noted", *filler])
    app.file().write_bytes(app.file().read_bytes()[:-1])
    app.run("ask", "what is my password")
    app.run("history", "reindex")
    typed = ["my password is Hunter2secret, keep it", "harmless"]
    Path(app.paths.input_history).write_text("".join(json.dumps(entry) + "\n" for entry in typed))
    assert len(holding(app, b"hunter2secret")) >= 3


def test_forget_leaves_no_byte_of_the_text(app, model):
    with_every_kind_of_copy(app)
    app.seed(["HUNTER2SECRET"], "other", "deepsearch")
    app.seed(["torn"], "torn")
    with app.file("torn").open("ab") as file:
        file.write(b"}(\x8c\x20hunter2secret")
    app.file().with_name(f".{app.file().name}.tmp").write_text("hunter2secret")

    result = app.run("history", "forget", "hunter2secret", "--yes")

    assert "2 messages in 2 conversations" in result.stdout
    assert holding(app, b"hunter2secret") == []
    assert app.contents()[0] == "my password is […], keep it"
    assert "harmless" in Path(app.paths.input_history).read_text()
    app.run("ask", "what is my password")
    assert "hunter2" not in model.requests[-1].text.lower() and "my password is" in model.requests[-1].text


@pytest.mark.parametrize("command", [["clear"], ["delete", "1"]])
def test_clear_and_delete_leave_no_byte_either(app, command):
    with_every_kind_of_copy(app)
    app.run("history", *command, "--yes")
    assert holding(app, b"hunter2secret") == []


def test_delete_takes_numbers_and_ranges_or_nothing(app):
    app.seed(list("abcdef"))
    for wrong in ("7", "0", "3-2", "x"):
        app.run("history", "delete", "1", wrong, "--yes", status=2)
    app.run("history", "delete", "1", "3-4,6", "--yes")
    assert app.contents() == ["b", "e"]


def test_a_fork_goes_its_own_way_and_overwrites_nothing(app):
    app.seed(["a", "b"])
    app.run("history", "fork", "copy")
    app.run("ask", "-c", "copy", "more")
    assert "exists already" in app.run("history", "fork", "copy", status=1).stderr
    assert (app.contents(), app.contents("copy")) == (["a", "b"], ["a", "b", "more", "ok"])


@pytest.mark.parametrize("form", ["json", "jsonl"])
def test_an_export_round_trips_and_a_second_import_adds_nothing(app, form):
    reply = {
        **dated("\x1b[31m \ud800 \0 \u2028 日本", "2026-01-01T00:00:00+02:00", "assistant"),
        "status": "incomplete",
    }
    app.seed(["yes", reply, "yes"])
    exported = app.run("history", "export", "--format", form).stdout
    app.run("history", "import", "-", "-c", "copy", input=exported)
    again = app.run("history", "import", "-", "-c", "copy", input=exported)
    assert app.stored("copy") == app.stored()
    assert "Imported 0 messages" in again.stdout and "already present: 3" in again.stdout


def llm_log(second_answer="A2"):
    return [
        {"prompt": q, "response": a, "conversation_id": q, "datetime_utc": "2026-01-01T00:00:00"}
        for q, a in (("Q1", "A1"), ("Q2", second_answer))
    ]


def test_many_conversations_become_many_unless_one_is_named(app):
    name = write_json(app, llm_log())
    for _ in range(2):
        app.run("history", "import", name)
    assert [row["messages"] for row in app.json("history", "list", "--json")] == [2, 2]
    app.run("history", "import", name, "-c", "all")
    assert app.contents("all") == ["Q1", "A1", "Q2", "A2"]


def test_several_files_become_conversations_named_after_them(app):
    files = [
        write_json(app, [{"role": "user", "content": name}], f"{name}.json") for name in ("taxes", "trip")
    ]
    app.run("history", "import", *files)
    assert sorted(row["name"].split("-")[0] for row in app.json("history", "list", "--json")) == [
        "taxes",
        "trip",
    ]


def test_an_import_is_all_or_nothing(app):
    (app.work / "bad.jsonl").write_text('{"role": "user", "content": "a"}\n{"role": "user"\n')
    assert "line 2" in app.run("history", "import", "bad.jsonl", status=1).stderr

    app.run("daemon", "start")
    psutil.Process(app.pid).rlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    app.run("history", "import", write_json(app, llm_log("x" * 30_000)), status=1)
    assert app.json("history", "list", "--json") == []


def test_an_imported_fact_is_recalled_with_its_date(app, model):
    filler = [dated(f"unrelated chatter {n} " * 20, "2026-02-01T00:00:00") for n in range(4000)]
    app.run(
        "history",
        "import",
        write_json(app, [dated("The boiler code is 7731", "2025-03-04T10:00:00"), *filler]),
    )
    app.run("history", "reindex")
    app.run("ask", "What is the boiler code?")
    question = model.requests[0].body["messages"][-1]["content"]
    assert question.startswith("[History Message]:\n") and "7731" in question and "2025-03-04" in question


def test_deleting_a_short_message_spares_the_rest_of_a_file_set_aside(app):
    app.seed(["e", "keep these letters"])
    app.file().write_bytes(app.file().read_bytes()[:-1])
    app.run("history", "delete", "1", "--yes")
    assert len(holding(app, b"keep these letters")) == 2


def test_a_conversation_that_is_not_there_gets_a_hint(app):
    app.seed(["a"], "url", "repository_agent")
    app.seed(["outside"])
    (app.work / ".git").mkdir()
    assert "--mode repository_agent" in app.run("history", "clear", "-c", "url", "--yes").stderr
    assert "no conversation 'typo'" in app.run("history", "export", "-c", "typo").stderr
    assert "outside" in app.run("history", "show", "-c", "(default)").stdout
