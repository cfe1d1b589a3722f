"""The `history` commands."""

import json
import resource
from datetime import date, timedelta

import joblib
import pexpect
import psutil
import pytest

from support.histories import without_ids
from support.projects import make_repository
from support.scripted import call, fail


def dated(content, time, role="user"):
    return {"role": role, "content": content, "time": time}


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
    assert without_ids(app.json("history", *chosen, "show", "--json")) == app.stored("named", "deepsearch")


def test_show_takes_the_numbers_that_search_gives(app):
    app.seed(list("abcdef"))
    assert app.run("history", "show", "5", "2-3").stdout == "2. Assistant:\nb\n\n3. User:\nc\n\n5. User:\ne\n"
    assert without_ids(app.json("history", "show", "6", "--json")) == app.stored()[5:]
    assert "has 6" in app.run("history", "show", "7", status=2).stderr
    app.run("history", "show", "1", "-n", "1", status=2)


def test_show_takes_a_period_and_puts_imported_messages_in_their_place(app):
    app.seed([dated("may", "2026-05-01T12:00:00"), dated("march", "2026-03-01T12:00:00"), "undated"])

    def shown(*period):
        return [message["content"] for message in app.json("history", "show", "--json", *period)]

    assert shown() == ["march", "may", "undated"]
    assert shown("--since", "1 April 2026") == ["may"] and shown("--until", "2026-03-01") == ["march"]
    assert app.run("history", "show", "--until", "2026-03-01").stdout.startswith("2. User (2026-03-01 12:00)")
    assert "that period" in app.run("history", "show", "--until", "2020-01-01").stderr


def test_show_steps_puts_each_call_and_its_result_before_the_answer(app, model):
    model.script(call("run_command", command="echo $((6*7))"), call("read_file", path="gone"), "Done.")
    model.script(call("list_files"), fail(400, "no"))
    app.run("ask", "--yes", "compute")
    app.run("ask", "look", status=1)
    app.run("daemon", "stop")

    shown = app.run("history", "show", "--steps", "1-2").stdout
    parts = ["compute", '| run_command {"command": "echo $((6*7))"} (ok)', "|   42", "(failed)", "Done."]
    assert sorted(parts, key=shown.index) == parts
    assert "run_command" not in app.run("history", "show").stdout
    messages = app.json("history", "show", "--steps", "--json")
    assert [[each["tool"] for each in message.pop("calls", [])] for message in messages] == [
        [],
        ["run_command", "read_file"],
        [],
        ["list_files"],
    ]
    assert messages == app.stored()
    assert "| list_files {} (ok)" in app.run("history", "show", "--steps", "3").stdout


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


def test_copies_of_transcripts_do_not_drown_the_list(app):
    app.seed([dated("mine", "2020-01-01T00:00:00")], "own")
    for number in range(30):
        app.seed(["copied"], f"@codex-ledger-{number:08}")

    lines = app.run("history", "list").stdout.splitlines()
    assert len(lines) == 8 and "own" in lines[-2] and "25 from codex; --all lists them" in lines[-1]
    assert len(app.run("history", "list", "--all").stdout.splitlines()) == 32
    assert len(app.json("history", "list", "--json")) == 31


def test_list_and_search_see_what_changed_since_their_last_run(app):
    def found():
        rows, matches = app.json("history", "list", "--json"), app.json("history", "search", "hit", "--json")
        return [row["messages"] for row in rows], [match["content"] for match in matches]

    app.seed(["hit 1", "other"], "a")
    assert found() == found() == ([2], ["hit 1"])
    app.seed(["other", "hit 2"], "a")
    assert found() == ([2], ["hit 2"])
    app.run("ask", "-c", "a", "hit 3")
    assert found() == ([4], ["hit 2", "hit 3"])
    assert "`repomaster memory search`" in app.run("history", "search", "nowhere").stderr


def test_rename_takes_the_steps_the_checkpoint_and_the_private_mark_along(app, model):
    app.seed(["a"], "taken")
    model.script(call("write_file", path="made", content="x"), "Done.")
    app.run("ask", "-c", "old", "--yes", "make it")
    app.run("history", "private", "-c", "old")
    assert "exists already" in app.run("history", "rename", "taken", "-c", "old", status=1).stderr
    app.run("history", "rename", "../out", "-c", "old", status=2)

    app.run("history", "rename", "new", "-c", "old")

    rows = app.json("history", "list", "--json")
    assert {row["name"]: row["private"] for row in rows} == {"new": True, "taken": False}
    assert not app.file("old").parent.exists()
    assert "write_file" in app.run("history", "show", "--steps", "-c", "new").stdout
    app.run("undo", "--yes", "-c", "new")
    assert not (app.work / "made").exists()
    app.run("history", "private", "--off", "-c", "new")
    assert "private" not in app.run("history", "list").stdout


def test_a_moved_project_keeps_its_conversation(app, model):
    app.run("ask", "before the move", cwd=make_repository(app.root / "ledger"))
    moved = (app.root / "ledger").rename(app.root / "books")
    app.run("ask", "after it", cwd=moved)
    shown = app.json("history", "show", "--json", cwd=moved)
    assert [message["content"] for message in shown] == ["before the move", "ok", "after it", "ok"]
    assert shown[0]["project"] == shown[2]["project"]


def test_search_is_literal(app):
    app.seed(["open f.py", "open fapy", "git push --force", 'a " quote', "100% [x]", "use -rn", "STRASSE É"])
    for text, number in {"f.py": 1, "--force": 3, '"': 4, "% [": 5, "-rn": 6, "straße é": 7}.items():
        assert [match["number"] for match in app.json("history", "search", text, "--json")] == [number]
    assert "git push --force" in app.run("history", "search", "--force").stdout


def test_the_latest_matches_are_found_among_many_files_in_any_time_zone(app):
    for day in range(300):
        app.seed([dated(f"hit {day}", f"{date(2025, 1, 1) + timedelta(day)}T12:00:00+00:00")], f"c{day}")
    app.seed(
        [dated("hit west", "2025-10-27T11:00:00-08:00"), dated("no", "2025-10-27T11:30:00+12:00")], "west"
    )
    app.run("history", "reindex", "--all")
    app.seed([dated("hit since", "2025-10-27T13:00:00+00:00")], "c0")
    matches = app.json("history", "search", "hit", "-n", "3", "--json")
    assert [match["content"] for match in matches] == ["hit 299", "hit since", "hit west"]


def test_a_message_from_the_first_or_last_year_breaks_no_command(app):
    app.env["TZ"] = "America/Los_Angeles"
    times = [
        "0001-01-01T00:00:00Z",
        "0001-01-01T00:00:00",
        "9999-12-31T23:59:59Z",
        "9999-12-31T23:59:59-12:00",
    ]
    for number, time in enumerate(times):
        app.seed(
            [dated(f"The vault code is {number}.", time), dated("Noted.", time, "assistant")], f"c{number}"
        )
    assert len(app.json("history", "list", "--json")) == len(times)
    assert [match["time"] for match in app.json("history", "search", "vault", "--json")] == times
    assert {hit["time"] for hit in app.json("memory", "search", "vault code", "--json")} == set(times)
    assert app.json("memory", "search", "vault", "--since", "2020-01-01", "--json") == []
    assert len(app.json("sessions", "--all", "--json")) == len(times)
    for name in ("c0", "c3"):
        for question in ("What was the vault code?", "What did we do yesterday?", "Where did we stop?"):
            assert app.run("ask", "-c", name, "--recall", "all", question).stderr.count("Warning") == 0
        assert "vault" in app.run("history", "show", "-c", name).stdout
        app.run("history", "backup", f"{name}.backup")
        for form in ("json", "markdown"):
            exported = app.run("history", "export", "-c", name, "--format", form).stdout
            app.run("history", "import", "-", "-c", f"{name}-{form}", input=exported)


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


def test_a_conversation_that_is_not_there_gets_a_hint(app):
    app.seed(["a"], "url", "repository_agent")
    app.seed(["outside"])
    (app.work / ".git").mkdir()
    assert "--mode repository_agent" in app.run("history", "clear", "-c", "url", "--yes").stderr
    assert "no conversation 'typo'" in app.run("history", "export", "-c", "typo").stderr
    assert "outside" in app.run("history", "show", "-c", "(default)").stdout


def test_output_names_only_a_mode_that_was_chosen(app):
    app.seed(["a hit", "answer"], "plain")
    assert "MODE" not in app.run("history", "list").stdout
    app.seed(["another hit", "reply"], "chosen", "deepsearch")
    for command in ("history list", "history search hit", "memory search hit"):
        shown = app.run(*command.split()).stdout
        assert "plain" in shown and "deepsearch" in shown and "unified" not in shown
    assert {row["mode"] for row in app.json("history", "list", "--json")} == {"unified", "deepsearch"}
