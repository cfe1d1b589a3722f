"""Our own replies keep their work as copied ones do."""

from repomaster.shared.work import aside_spans, edits_of, line_hash, steps_of
from support.scripted import call, calls, say
from support.terminal import Terminal


def test_a_reply_has_each_outcome_with_its_error_lines_and_the_lines_that_it_wrote(app, model):
    (app.work / "a.py").write_text("a = 1\nb = 2\n")
    noisy = "seq 50; echo 'error: the cause'; seq 51 99; exit 2"
    model.script(
        call("run_command", command="python3 -m no_such_tool 2>&1 | tail"),
        call("run_command", command=noisy),
        call("edit_file", path="a.py", old="missing", new="x"),
        call("edit_file", path="a.py", old="2", new="3"),
        call("write_file", path="a.py", content="a = 1\nb = 3\nc = 4\n"),
        calls(("run_command", '{"command": "touch made"}'), text="Let me finish."),
    )
    model.default = say("")
    app.run("ask", "--yes", "Go", status=None)
    reply = app.stored()[-1]
    piped, failed, missed, *rest = steps_of(reply)
    assert piped.outcome == "unknown" and piped.errors[0].endswith("No module named no_such_tool")
    assert failed[1:] == (noisy, "", "failed", ["1", "2", "error: the cause", "97", "98", "99"])
    assert (missed.path, missed.outcome, len(missed.errors)) == ("a.py", "failed", 1)
    assert [step.text for step in rest] == ["edited a.py", "ran `touch made` (exit 0)"]
    assert edits_of(reply) == {"a.py": [line_hash("b = 3"), line_hash("c = 4")], "made": []}
    assert [reply["content"][start:end] for start, end in aside_spans(reply)] == ["Let me finish."]


def test_a_refusal_is_kept_with_its_reason_and_not_as_done(app, model):
    model.script(call("run_command", command="rm -r ledger"), "Understood.")
    with Terminal([app.executable, "ask", "Tidy up"], app.env, app.work) as terminal:
        terminal.see("instead:")
        terminal.type("Keep it for the auditors\r")
        terminal.see("Understood.")
        terminal.finish()
    assert app.stored()[-1]["actions"].splitlines() == [
        "refused to let it run `rm -r ledger`",
        "The user said instead: Keep it for the auditors",
    ]
    assert "rm -r ledger" in app.json("memory", "search", "auditors", "--json")[0]["text"]
    assert '- during a turn: "Keep it for the auditors"' in app.run("brief").stdout


def test_what_undo_took_back_is_not_recalled_or_blamed_as_done_until_redo(app, model):
    written = [call("write_file", path=name, content=f"{name}_timeout = 90\n") for name in ("pool", "cache")]
    model.script(*written, "I raised the timeouts.")
    app.run("ask", "--yes", "Raise the timeouts")
    done = app.stored()[1]
    assert app.json("blame", "pool:1", "--json")

    (app.work / "cache").write_text("changed by hand")
    app.run("undo", "--yes", status=None)
    undone = app.stored()[1]
    assert [(step.path, step.outcome) for step in steps_of(undone)[:2]] == [
        ("pool", "undone"),
        ("cache", "ok"),
    ]
    assert list(edits_of(undone)) == ["cache"]
    assert "undone" in app.run("memory", "search", "raised the timeouts").stdout
    assert 'The user took back the last changes to: "pool"' in app.run("brief").stdout
    (app.work / "pool").write_text("pool_timeout = 90\n")
    assert not app.json("blame", "pool:1", "--json", status=None)

    (app.work / "pool").unlink()
    app.run("redo", "--yes", status=None)
    assert app.stored()[1] == done | {"revision": "2"}
