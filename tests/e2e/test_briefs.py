"""`hook` and `brief`: what another assistant is told, and when it is told nothing."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.environment import need
from support.histories import chatter, exchange
from support.product import Product
from support.projects import make_repository
from support.transcripts import START, ClaudeSession, append

ERROR = "TypeError: cannot pickle 'ZebraLock' object in worker_pool.py"


def write(app, name, records):
    append(app.root / f"claude/{name}.jsonl", [record | {"sessionId": name} for record in records])


def hook(app, session, prompt=None, kind="claude-code", event="UserPromptSubmit", cwd=None, **more):
    """What it adds to the model's context."""
    given = {"hook_event_name": event, "session_id": session, "cwd": str(cwd or app.work), "prompt": prompt}
    result = app.run("hook", kind, input=json.dumps(given | more), cwd="/")
    assert not result.stderr
    if not result.stdout:
        return ""
    output = json.loads(result.stdout)
    assert output["hookSpecificOutput"]["hookEventName"] == event
    assert output["systemMessage"].startswith("repomaster added ") and "\n" not in output["systemMessage"]
    return output["hookSpecificOutput"]["additionalContext"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Five sessions in this project and one in another, a day apart."""
    with Product(tmp_path_factory.mktemp("briefs"), REPOMASTER_EMBEDDINGS="off") as app:
        make_repository(app.work)
        other = make_repository(app.root / "other", {"other.txt": "another first commit"})
        days = (ClaudeSession(app.work, start=day * 86400) for day in range(5))

        def task(session, request, path, reply):
            edit = session.use("Write", file_path=f"{session.cwd}/{path}", content="pass")
            return [session.ask(request), *edit, session.say(reply)]

        login = task(next(days), "Add a timeout to signing in", "auth/login.py", "It times out after 30 s.")
        write(app, "login", login)
        filler = "Nothing else was looked at here. " * 150
        session = next(days)
        write(
            app,
            "ports",
            session.turns(
                "Tidy the config",
                filler,
                "Where does staging run?",
                f"{filler} The staging database listens on port 6543. {filler}",
                "Thanks",
                "Any time.",
            ),
        )
        write(app, "styles", task(next(days), "Darken the header", "web/header.css", "It is darker."))
        write(app, "readme", task(next(days), "Shorten the intro", "README.md", "It is shorter."))

        session = next(days)
        records = [session.ask("Make add() handle fractions")]
        for path in ("calc.py", "total.py", "gone.py"):
            records += session.use("Write", file_path=f"{app.work}/{path}", content="import fractions")
            if path != "gone.py":
                (app.work / path).write_text("import fractions\n")
        records += [session.say("Shall I use numpy?"), session.ask("No, keep to the standard library.")]
        records += session.use("Bash", "Exit code 1\nAssertionError: 5 != 6", error=True, command="pytest -q")
        write(app, "fractions", [*records, session.say("test_add still fails; the rounding is left to do.")])
        os.utime(app.work / "calc.py", (START.timestamp(),) * 2)

        session = ClaudeSession(other, start=5 * 86400)
        failed = [
            session.ask("Run the workers"),
            *session.use("Bash", f"Exit code 1\n{ERROR}", error=True, command="make run"),
        ]
        write(app, "elsewhere", [*failed, session.say("I made QuokkaPool create the lock after the fork.")])
        app.run("sources", "add", "claude-code", app.root / "claude")
        yield app


def test_a_first_prompt_gets_the_sessions_that_bear_on_it_and_a_later_one_nothing(app):
    app.kill_daemon()
    text = hook(app, "task", "Fix the flaky login test")
    assert len(text) <= 2500 and text.startswith("<repomaster_data>\n") and text.count("\n## ") == 3
    assert text.split("\n## ")[1].split("\n") == [
        "2026-03-02, claude-code, project work, session login",
        'Request: "Add a timeout to signing in"',
        'Outcome: "It times out after 30 s."',
        "Files: auth/login.py",
    ]
    assert "elsewhere" not in text
    assert text == app.json("brief", "Fix the flaky login test", "--json")["text"]
    for prompt in ("Fix the flaky login test", "Now darken the header", "What is left to do?"):
        assert hook(app, "task", prompt) == ""

    assert hook(app, "task", event="SessionStart", source="resume") == ""
    assert hook(app, "task", event="SessionStart", source="compact") == text


def test_a_general_question_gets_only_the_notes(app):
    assert hook(app, "general", "How do I undo my last commit?") == ""
    assert hook(app, "another project's", "What is QuokkaPool?") == ""
    app.run("memory", "add", "I indent with tabs.")
    try:
        assert hook(app, "general", "And how do I rename a branch?") == ""
        text = hook(app, "noted", "How do I undo my last commit?", "gemini", "BeforeAgent")
        assert "- I indent with tabs." in text and "session " not in text.partition("\n\n")[2]
        assert hook(app, "noted", kind="gemini", event="PreCompress") == ""
        assert hook(app, "noted", "How do I rename a branch?", "gemini", "BeforeAgent") == text
    finally:
        Path(app.paths.data, "notes.md").unlink()


def test_later_prompts_get_a_strong_match_once(app):
    assert hook(app, "later", "What is a monad?") == ""
    question = "Which port did we choose for the staging database?"
    assert "port 6543" in hook(app, "later", question)
    assert hook(app, "later", question) == ""
    assert hook(app, "later", "Rename QuokkaPool") == ""  # another project's name
    assert "after the fork" in hook(app, "later", f"It fails with:\n{ERROR}")
    assert hook(app, "later", f"Again:\n{ERROR}") == ""
    told = "".join(file.read_text() for file in Path(app.paths.cache, "hooks").iterdir())
    assert "elsewhere" in told and " " not in told


def test_what_was_not_typed_is_no_first_prompt(app):
    assert hook(app, "notified", "<task-notification>login</task-notification>") == ""
    assert "session login" in hook(app, "notified", "Fix the flaky login test")


def test_a_handover_is_enough_to_go_on_and_is_not_copied_back(app):
    brief = app.json("brief", "--json")
    assert brief["sessions"] == ["fractions", "readme", "styles"]
    for line in (
        'Goal: "Make add() handle fractions"',
        '- "No, keep to the standard library."',
        "- calc.py: unchanged since",
        "- total.py: changed since; 1 of the 1 lines last added are there",
        "- gone.py: missing now",
        '- failed: "pytest -q"',
        '  its errors: "AssertionError: 5 != 6"',
        'Last reply, with whatever it left open: "test_add still fails; the rounding is left to do."',
    ):
        assert line in brief["text"].split("\n")
    assert "## 2026-03-05" in app.run("brief", "--session", "fr", env={"TZ": "Pacific/Honolulu"}).stdout
    assert "rounding" in hook(app, "standing", "Where was I?")
    assert app.json("brief", "--session", "else", "--json")["sessions"] == ["elsewhere"]
    assert "nothing" in app.run("brief", "--session", "nothing", status=1).stderr

    pasted = app.run("brief").stdout.strip()
    assert hook(app, "pasted", pasted, "codex") == ""
    write(app, "pasted", ClaudeSession(app.work, start=-86400).turns(pasted, "Going on."))
    app.run("sources", "sync")
    assert [match["session"] for match in app.json("history", "search", "rounding", "--json")] == [
        "fractions"
    ]


def test_it_catches_up_first_and_never_quotes_the_session_that_asks(app):
    said = ClaudeSession(app.work, start=-2 * 86400).turns("Call the cluster osprey-9.", "Renamed.")
    write(app, "cluster", said)
    assert "osprey-9" in hook(app, "fresh", "What did we call the cluster?")
    assert "osprey-9" not in hook(app, "cluster", "What did we call the cluster?")


def test_a_long_session_is_handed_over_from_its_start_and_its_end(app):
    app.seed(
        [
            *exchange("Port it to Rust.", session="long", time="2020-01-01T12:00:00Z"),
            *chatter(400, session="long"),
        ],
        "long",
    )
    text = app.run("brief", "--session", "long").stdout
    assert 'Goal: "Port it to Rust."' in text and "Q0x399" in text and len(text) <= 5001
    app.run("history", "clear", "-c", "long", "--yes")


def test_private_and_local_sessions_stay_out(tmp_path):
    with Product(tmp_path, REPOMASTER_EMBEDDINGS="off") as app:
        question, here = "What did I say the heron code is?", {"cwd": str(app.work)}
        app.seed(exchange("The heron code is 1111.", **here), "open")
        app.seed(exchange("The heron code is 2222.", **here, session="secret"), "diary")
        app.seed(exchange("The heron code is 3333.", **here, hosted="no"), "local")
        app.run("history", "private", "-c", "diary")
        for text in (hook(app, "a", question), app.run("brief").stdout, app.run("brief", question).stdout):
            assert "1111" in text and "2222" not in text and "3333" not in text
        app.run("brief", "--session", "secret", status=1)
        app.run("history", "private", "-c", "open")
        assert hook(app, "a", event="SessionStart", source="compact") == ""


def test_a_private_project_gives_neither_sessions_nor_notes(app):
    other = app.root / "other"
    app.run("memory", "add", "--project", "The client is Acme.", cwd=other)
    text = hook(app, "before", "Run the workers again", cwd=other)
    assert "Acme" in text and "QuokkaPool" in text
    app.run("history", "private", "--project", cwd=other)
    try:
        assert hook(app, "inside", "Run the workers again", cwd=other) == ""
        assert "QuokkaPool" not in hook(app, "outside", ERROR)
    finally:
        app.run("history", "private", "--project", "--off", cwd=other)
        Path(app.paths.data, "notes.md").unlink()


PROMPT = '{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Fix the heron login"}'


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        ([], PROMPT),
        (["--heron"], PROMPT),
        (["codex", "heron"], PROMPT),
        (["codex"], ""),
        (["codex"], b"\xff heron"),
        (["codex"], '["heron"]'),
        (["codex"], "[" * 100_000),
        (["codex"], PROMPT.replace('"s"', "7")),
        (["codex"], PROMPT.replace("UserPromptSubmit", "heron")),
        (["codex"], PROMPT),
    ],
    ids=range(10),
)
def test_any_fault_is_silence_and_a_line_in_the_log(tmp_path, arguments, given):
    with Product(tmp_path) as app:
        app.configure("not = toml = heron")
        result = app.run("hook", *arguments, input=given)
        [line] = Path(app.paths.log_file).read_text().splitlines()
        assert result.stdout == result.stderr == "" and "A hook said nothing" in line and "heron" not in line


def test_it_gives_up_on_a_stuck_daemon_and_an_open_stdin(app):
    app.run("daemon", "start")
    os.kill(app.pid, signal.SIGSTOP)
    try:
        with app.spawn("hook", "codex", stdin=subprocess.PIPE) as waiting:
            assert hook(app, "stuck", "Fix the flaky login test") == ""
            assert waiting.wait() == 0
    finally:
        os.kill(app.pid, signal.SIGCONT)
    assert Path(app.paths.log_file).read_text().count("gave up waiting") == 2
    assert "session login" in hook(app, "stuck", "Fix the flaky login test")


def test_a_hook_imports_neither_click_nor_anything_slow(app):
    given = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
    imported = app.run("hook", "codex", input=given, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "zmq" in names and not names & {"click", "dataclasses", "msgspec", "psutil", "subprocess"}


@pytest.mark.parametrize(
    "driver",
    [
        """const hooks = await plugin.server({directory, client: {tui: {showToast: async () => {}}}})
        await plugin.setup({})
        await hooks["chat.message"]({sessionID}, {parts: [{type: "text", text}]})
        await hooks["experimental.chat.system.transform"]({sessionID}, {system})""",
        """const hooks = {}
        await plugin.setup({location: {directory}, session: {hook: async (name, run) => (hooks[name] = run)}})
        await hooks.prompt({sessionID, prompt: {text}})
        hooks.context({sessionID, system})""",
    ],
    ids=["version 1", "version 2"],
)
def test_the_plugin_of_opencode_adds_the_brief_to_the_system_prompt(app, driver):
    app.run("setup", "opencode", "--yes")
    plugin = shutil.copy(
        Path(app.env["HOME"], ".config/opencode/plugins/repomaster.js"), app.root / "plugin.mjs"
    )
    script = f"""import plugin from {json.dumps(str(plugin))}
        const [directory, sessionID, text, system] = [process.cwd(), "ses_1", "Fix the flaky login test", []]
        {driver}
        console.log(JSON.stringify(system))"""
    ran = subprocess.run(
        [need("node"), "--input-type=module", "-e", script], env=app.env, cwd=app.work, capture_output=True
    )
    assert "session login" in ran.stdout.decode(), ran
