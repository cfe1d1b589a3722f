"""Sessions of one conversation: which one a command joins, and what runs side by side."""

import json
import os

import pytest

from repomaster.daemon.memory import Snapshot
from repomaster.daemon.memory.files import Stamp
from repomaster.daemon.sessions import Sessions
from repomaster.shared.ids import identified
from repomaster.shared.naming import Address
from support.product import Product, wait_for
from support.scripted import Hold, call, fail, tool_outputs
from support.terminal import Chat, Terminal
from support.transcripts import ClaudeSession, append


@pytest.fixture
def app(warm_app):
    return warm_app


class Shell:
    """One terminal, in which commands are typed one after the other."""

    def __init__(self, app):
        self.terminal, self.commands = Terminal(["sh"], app.env | {"PS1": "$ "}, app.work, 200), 0

    def run(self, command):
        self.commands += 1
        self.terminal.type(f"repomaster {command}; echo ended=$?.\r")
        self.terminal.see("ended=0.", self.commands)


@pytest.fixture
def shells(app):
    first, second = Shell(app), Shell(app)
    with first.terminal, second.terminal:
        yield first, second


def chat_in(app, *options):
    return Terminal([app.executable, "chat", *options], app.env, app.work, 160)


def history(request):
    """What was said before the question, without passages that were recalled."""
    return [message["content"] for message in request.messages[1:-1] if message["role"] == "user"]


def test_a_chat_keeps_its_session_while_another_terminal_begins_one_beside_it(app, model):
    model.script(migration := Hold("The migration plan"), "The cleanup plan")
    with chat_in(app) as terminal:
        (chat := Chat(terminal)).type("Plan a migration\r")
        assert migration.started.wait(60)
        assert app.run("ask", "--new", "Plan a cleanup").stdout == "The cleanup plan\n"
        migration.release.set()
        chat.type("!echo mine\r")
        wait_for(lambda: len(app.stored()) == 5)
        app.run("ask", "--new", "Plan a party")
        chat.type("Go ahead with that plan\r")
        chat.leave()

    last = model.requests[-1]
    assert history(last) == ["Plan a migration", "I ran this myself (exit 0):\n$ echo mine\nmine"]
    assert last.messages[2]["content"].startswith("The migration plan")


def test_a_question_joins_its_terminals_session_and_a_scripts_the_latest(app, model, shells):
    first, second = shells
    first.run("ask alpha")
    second.run("ask --new beta")
    app.run("daemon", "stop")
    first.run("ask piped </dev/null >/dev/null 2>&1")
    second.run("ask again")
    app.run("ask", "script")
    assert list(map(history, model.requests)) == [[], [], ["alpha"], ["beta"], ["beta", "again"]]


def test_undo_diff_and_resume_mean_this_terminals_turns(app, model, shells):
    first, second = shells
    model.script(*(step for name in "ab" for step in (call("write_file", path=name, content=name), "Done.")))
    first.run("ask --yes one")
    second.run("ask --new --yes two")
    first.run("diff --all")
    assert "+++ b/a" in first.terminal.text and "b/b" not in first.terminal.text
    first.run("undo --yes")
    assert os.listdir(app.work) == ["b"]
    second.run("ask and")
    assert "`undo`" not in model.requests[-1].text

    model.script(fail(401, "no"))
    app.run("ask", "--new", "abandoned", status=1)
    first.run("resume")
    assert model.requests[-1].messages[-1]["content"].endswith("abandoned")


def test_the_session_option_reaches_into_any_conversation_by_a_prefix(app, model):
    model.script(call("write_file", path="made", content="x"), fail(401, "no"))
    where = ["-c", "job", "--mode", "general_assistant"]
    named = ["--session", app.json("ask", *where, "--yes", "--json", "first", status=3)["session"][:6]]
    app.run("ask", *where, "--new", "second")

    app.run("resume", *named)
    assert "made" in tool_outputs(model.requests[-1])[0]
    assert "+++ b/made" in app.run("diff", *named).stdout
    for command, files in (("undo", []), ("redo", ["made"])):
        app.run(command, "--yes", *named)
        assert os.listdir(app.work) == files
    app.run("retry", *named)
    result = app.json("ask", *named, "--json", "third")

    assert (result["conversation"], result["mode"]) == ("job", "general_assistant")
    assert history(model.requests[-1])[0].endswith("first") and "second" not in history(model.requests[-1])
    shown = app.json("history", "show", *named, "--json")
    assert [message["content"] for message in shown if message["role"] == "user"] == ["first", "third"]
    assert app.json("history", "show", *named, "-n", "1", "--json") == shown[-1:]


def test_a_session_that_is_not_one_is_an_error_and_asks_nothing(app, model):
    app.seed(
        [{"role": "user", "content": id, "id": id, "session": id} for id in ("ab", "abc1", "abc2")], "job"
    )
    for arguments, status, error in (
        (["zz"], 1, "No session's id begins with 'zz'"),
        (["abc"], 2, "2 sessions begin with"),
        ([""], 2, "needs an id"),
        (["ab", "--new"], 2, "give one of them"),
        (["ab", "--no-history"], 2, "needs the history"),
        (["ab", "-c", "other"], 2, "leave -c and --mode out"),
    ):
        assert error in app.run("ask", "--session", *arguments, "q", status=status).stderr
    assert not model.requests
    assert app.json("ask", "--session", "ab", "--json", "q")["session"] == "ab"


@pytest.mark.parametrize("command", [["ask", "Go on"], ["retry"], ["resume"]], ids=lambda words: words[0])
def test_a_session_from_another_machine_never_chooses_the_work_folder(app, model, command):
    (theirs := app.work / "theirs").mkdir()
    model.script(fail(401, "no"), call("write_file", path="made", content="x"))
    session = app.json("ask", "-c", "job", "--repo", theirs, "--json", "q", status=1)["session"]
    app.seed([message | {"machine": "elsewhere"} for message in app.stored("job")], "job")
    app.run(*command, "--yes", "--session", session)
    assert (app.work / "made").exists() and not os.listdir(theirs)


def test_a_copy_goes_on_here_and_keeps_our_turns_when_its_transcript_grows(tmp_path, model):
    with Product(tmp_path, model.url) as app:
        (theirs := tmp_path / "theirs").mkdir()
        transcript = tmp_path / "user/.claude/projects/ledger/session.jsonl"
        append(transcript, (claude := ClaudeSession(str(theirs))).turns("Which port?", "Port 6543."))
        app.run("sources", "add", "claude-code")
        app.run("sources", "sync")
        (copy,) = app.json("sessions", "--all", "--json")
        named = ["--session", copy["session"][:4]]

        model.script(call("write_file", path="port", content="6543"), "Written.")
        app.run("ask", *named, "--yes", "Write it down")
        assert history(model.requests[0])[0].endswith("Which port?")
        assert (os.listdir(app.work), os.listdir(theirs)) == (["port"], [])

        append(transcript, claude.turns("And the host?", "It is db1."))
        app.run("sources", "sync")
        app.run("ask", *named, "Sum up")
        assert all(text in model.requests[-1].text for text in ("Port 6543.", "Written.", "It is db1."))
        assert [each["messages"] for each in app.json("sessions", "--all", "--json")] == [8]


def test_erasing_waits_for_every_session_and_holds_up_no_question(app, model):
    model.script(hold := Hold("So far"))
    with app.spawn("ask", "long") as long:
        assert hold.started.wait(60)
        with app.spawn("history", "clear", "--yes") as clear:
            assert b"Waiting for another turn" in clear.stderr.readline()
            app.run("ask", "--new", "quick")
            assert clear.poll() is None
            hold.release.set()
            assert (long.wait(), clear.wait()) == (0, 0)
    assert app.stored() == []


def test_a_chat_opens_with_a_recap_and_mentions_an_unfinished_turn(app, model):
    model.script(call("update_plan", plan="[x] read\n[ ] test it"), fail(401, "no"), "All tested.")
    session = app.json("ask", "--json", "Fix the \x1b[2Jparser", status=1)["session"]
    with chat_in(app) as terminal:
        (chat := Chat(terminal)).type("/resume\r")
        chat.type("/usage\r")
        chat.leave()
    for text in (f"Session {session}: 2 messages", "parser", "To do: [ ] test it", "unfinished; /resume"):
        assert text in terminal.text
    assert "This session: 22 tokens in" in terminal.text and b"\x1b[2J" not in terminal.raw
    with chat_in(app, "--session", session[:5]) as terminal:
        Chat(terminal).leave()
    assert "Answer: All tested." in terminal.text and "unfinished" not in terminal.text


@pytest.mark.parametrize("erasure", [None, ("forget", "pelican"), ("delete", "1")], ids=str)
def test_compact_puts_a_summary_in_the_place_of_the_session_until_its_source_is_erased(app, model, erasure):
    app.seed(["The code word is pelican.", "Noted.", "Something else", "Fine."])
    model.script("SUMMARY: pelican.")
    app.run("chat", input="/compact the code word\n")
    assert "Keep above all: the code word" in model.requests[0].text and len(app.stored()) == 4
    if erasure:
        app.run("history", *erasure, "--yes")
        assert not [path for path in app.home.rglob("*.steps") if b"pelican" in path.read_bytes()]
    app.run("ask", "one")
    app.run("ask", "two")

    last = model.requests[-1]
    assert ("SUMMARY" in last.text) == ("pelican" in last.text) == (history(last) == ["one"]) == (not erasure)
    assert "nothing to summarise" in app.run("chat", "--new", input="/compact\n").stderr


def test_a_summary_does_not_keep_what_was_looked_up_in_a_conversation_that_is_now_private(app, model):
    app.seed(["The staging database is called marmalade.", "Noted."], "old")
    model.script(call("search_memory", query="staging database"), "Found it.", "SUMMARY: marmalade.")
    app.run("chat", input="Look it up\n/compact\n")
    app.run("ask", "Thanks")
    assert "SUMMARY" in model.requests[-1].text
    app.run("history", "private", "-c", "old")
    app.run("ask", "Thanks again")
    assert "marmalade" not in json.dumps(model.requests[-1].body)


def test_the_index_agrees_with_the_derived_ids_and_reads_only_what_was_added():
    class Counted(dict):
        reads = 0

        def __contains__(self, key):
            Counted.reads += 1
            return super().__contains__(key)

    address = Address("user", "unified")
    extras = [
        {},
        {},
        {"topic": "new"},
        {"session": "a"},
        {},
        {"session": "b", "topic": "new"},
        {"session": "a"},
    ]
    messages = [Counted(role="user", content=str(n), **extras[n % 7]) for n in range(7000)]
    first = Snapshot(messages[:-3], (Stamp(1),))
    sessions, Counted.reads = Sessions(address).following(first), 0
    before = sessions.messages("a")
    sessions = sessions.following(first.followed_by(messages, Stamp(2)))
    assert 0 < Counted.reads < 20

    expected = {}
    for number, message in enumerate(identified(messages, address)):
        expected.setdefault(message["session"], []).append(number)
    assert {id: list(sessions.messages(id).numbers) for id in expected} == expected
    assert list(before.numbers) == expected["a"][:-2] and sessions.latest == "a"
