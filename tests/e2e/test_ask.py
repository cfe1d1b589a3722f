"""`ask` and `retry`, through the real daemon."""

import json
import signal
import stat
import subprocess
import sys

import pytest

from repomaster.shared.messages import MODES
from support.product import Product, wait_for
from support.scripted import Hold, cut, fail, say


def roles(request):
    return [message["role"] for message in request.body["messages"]]


def test_a_follow_up_carries_its_history_across_a_restart(app, model):
    model.script(say("Noted", "."), "Teal.")
    first = app.run("ask", "My", "colour is teal")
    app.run("daemon", "stop")

    assert (first.stdout, first.stderr) == ("Noted.\n", "")
    assert app.run("ask", "Which colour?").stdout == "Teal.\n"
    assert [m["content"] for m in model.requests[1].body["messages"][1:]] == [
        "My colour is teal",
        "Noted.",
        "Which colour?",
    ]
    assert app.contents() == ["My colour is teal", "Noted.", "Which colour?", "Teal."]
    for path in app.home.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_the_answer_streams(app, model):
    model.script(hold := Hold("first ", "second"))
    with app.spawn("ask", "q") as process:
        assert process.stdout.read(5) == b"first"
        hold.release.set()
        assert process.stdout.read() == b" second\n"


def test_modes_names_and_projects_each_have_their_own_conversation(app):
    for mode in MODES:
        app.run("ask", "--mode", mode, f"in {mode}")
    app.run("ask", "-c", "taxes 2026", "named")
    for project in ("one/app", "two/app"):
        (app.work / project / ".git").mkdir(parents=True)
        (app.work / project / "src").mkdir()
        app.run("ask", "top", cwd=app.work / project)
        name = app.json("ask", "--json", "below", cwd=app.work / project / "src")["conversation"]
        assert name.startswith("app-") and app.contents(name) == ["top", "ok", "below", "ok"]

    assert app.contents() == ["in unified", "ok"]
    assert app.contents("taxes 2026") == ["named", "ok"]
    assert app.contents(mode="repository_agent")[0] == f"Task: in repository_agent\nRepository: {app.work}"


def test_json_output(app):
    assert app.json("ask", "--json", "-c", "n", "q") == {
        "answer": "ok",
        "status": "complete",
        "error": None,
        "mode": "unified",
        "conversation": "n",
        "model": "openai:scripted",
        "sources": [],
        "usage": {"input_tokens": 11, "output_tokens": 7, "cached_tokens": 0},
        "files": [],
        "deleted": [],
        "recalled": [],
        "refused": [],
        "session": app.stored("n")[0]["session"],
        "session_usage": {"input_tokens": 11, "output_tokens": 7, "cached_tokens": 0},
        "window": {"used": 18, "size": 0},
    }


def test_a_dry_run_is_the_request_that_is_then_sent(app, model):
    app.seed([f"message {n} about topic{n} " + "filler " * 30 for n in range(300)] + ["unanswered"])
    env = {"REPOMASTER_HISTORY_CHARS": "3000"}
    bare = app.json("ask", "--dry-run", "--no-history", "topic7?", env=env)
    preview = app.json("ask", "--dry-run", "topic7?", env=env)
    assert not model.requests and len(app.stored()) == 301

    app.run("ask", "topic7?", env=env)

    sent = model.requests[0].body
    assert preview["messages"] == sent["messages"]
    assert preview["tools"] == [tool["function"]["name"] for tool in sent["tools"]]
    assert "message 7 about" in preview["messages"][-1]["content"]
    sizes = [sum(len(message["content"]) for message in each["messages"]) for each in (preview, bare)]
    assert sizes[0] - sizes[1] <= 3000


def test_no_history_neither_reads_nor_stores(app, model):
    app.seed(["earlier", "reply"])
    app.run("ask", "--no-history", "q")
    assert roles(model.requests[0]) == ["system", "user"] and app.contents() == ["earlier", "reply"]


def test_stdin_and_files_join_the_question(app, model):
    (app.work / "notes.txt").write_text("from the file")
    app.run("ask", "-f", "notes.txt", "review", input=b"\xef\xbb\xbfcaf\xe9\r\nfrom the pipe")
    assert all(text in model.requests[0].text for text in ("review", "from the file", "from the pipe"))


def test_settings_apply_per_request_and_keys_stay_out_of_files(app, model):
    app.run("ask", "private words")
    model.script(fail(401, "bad key sk-second-key"))
    refused = app.run("ask", "-m", "openai:other", "q", env={"OPENAI_API_KEY": "sk-second-key"}, status=1)

    assert [(r.body["model"], r.headers["authorization"]) for r in model.requests] == [
        ("scripted", "Bearer sk-test-key"),
        ("other", "Bearer sk-second-key"),
    ]
    assert "sk-second-key" not in refused.stderr
    assert not [path for path in app.home.rglob("*") if path.is_file() and b"sk-" in path.read_bytes()]
    log = app.run("daemon", "logs").stdout
    assert "Turn complete" in log and "private words" not in log


def test_no_file_in_the_work_folder_redirects_a_key(app, model):
    (app.work / ".env").write_text("OPENAI_BASE_URL=http://127.0.0.1:9/v1")
    (app.work / "config.toml").write_text('model = "ollama:x"')
    (app.work / "zmq.py").write_text("raise SystemExit(9)")
    assert app.run("ask", "q").stdout == "ok\n"


def test_the_daemon_keeps_its_connection_to_the_model(app, model):
    app.run("ask", "one")
    app.run("ask", "two")
    assert model.requests[0].port == model.requests[1].port


@pytest.mark.parametrize(
    "step", [cut("half"), say("half", finish="length"), say("half", finish="content_filter")]
)
def test_a_cut_answer_is_kept_but_is_no_success_and_retry_replaces_it(app, model, step):
    model.script(step, "whole")
    result = app.run("ask", "q", status=3)
    assert result.stdout == "half\n" and len(result.stderr.splitlines()) == 1
    assert app.stored()[1]["status"] == "incomplete"

    assert app.run("retry").stdout == "whole\n"

    assert roles(model.requests[1]) == ["system", "user"]
    assert app.contents() == ["q", "whole"]


def test_retry_keeps_a_complete_answer_and_needs_a_question(app, model):
    assert "no question" in app.run("retry", status=1).stderr
    model.script("first", "second")
    app.run("ask", "q")
    app.run("retry")
    assert app.contents() == ["q", "first", "second"]


def test_after_a_failure_the_question_is_kept_and_the_next_request_is_well_formed(app, model):
    model.script(fail(400, "no"))
    result = json.loads(app.run("ask", "--json", "first", status=1).stdout)
    assert (result["status"], result["answer"]) == ("failed", "")
    app.run("ask", "second")
    assert roles(model.requests[-1]) == ["system", "user", "assistant", "user"]
    app.run("ask", "third")
    assert model.requests[-1].body["messages"][:4] == model.requests[-2].body["messages"]
    assert app.contents() == ["first", "second", "ok", "third", "ok"]


def overflow_beyond(chars):
    def step(exchange):
        too_long = len(exchange.received.text) > chars
        (fail(400, "too long", code="context_length_exceeded") if too_long else say("fits"))(exchange)

    return step


def test_on_overflow_the_history_shrinks_and_the_window_is_remembered(app, model):
    app.seed([f"message {n} " + "word " * 60 for n in range(140, 200)], mode="general_assistant")
    model.default = overflow_beyond(9000)
    assert app.run("ask", "--mode", "general_assistant", "q").stdout == "fits\n"
    attempts = len(model.requests)
    app.run("daemon", "stop")
    app.run("ask", "--mode", "general_assistant", "q")
    assert attempts > 1 and len(model.requests) == attempts + 1
    assert "message 199" in model.requests[-1].text


def test_a_question_that_cannot_fit_says_so(app, model):
    app.seed(["earlier", "reply"])
    model.default = overflow_beyond(9000)
    assert "question alone is too long" in app.run("ask", "word " * 4000, status=1).stderr


def test_a_message_past_the_limit_is_refused_before_any_daemon_starts(app):
    assert "16 MiB" in app.run("ask", input="x" * (17 << 20), status=None).stderr
    assert app.pid is None


def test_a_large_diff_and_odd_characters_are_stored_whole(app):
    app.run("ask", input="+ line\n" * 500_000)
    app.request(app.question("nul \0 lone \ud800"))
    assert app.contents()[0].count("+ line") == 500_000
    assert app.contents()[2:] == ["nul \0 lone \ud800", "ok"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_turn_cancels_the_model_and_keeps_what_arrived(app, model, number):
    model.script(hold := Hold("partial"))
    with app.spawn("ask", "q") as process:
        process.stdout.read(7)
        process.send_signal(number)
        assert process.wait() == (130 if number == signal.SIGINT else -number)
    assert hold.hung_up.wait(20)
    wait_for(lambda: len(app.stored()) == 2)
    assert (app.contents(), app.stored()[1]["status"]) == (["q", "partial"], "interrupted")


def test_a_closed_pipe_is_quiet_and_cancels_a_silent_model(app, model):
    model.script(hold := Hold("line\n"))
    with app.spawn("ask", "q") as process:
        process.stdout.read(4)
        process.stdout.close()
        assert process.stderr.read() == b""
    assert hold.hung_up.wait(20) and app.stored()[1]["status"] == "interrupted"


def test_a_closed_stderr_costs_no_answer(app, model):
    model.script(fail(503, "busy"))
    with app.spawn("ask", "q") as process:
        process.stderr.close()
        assert process.stdout.read() == b"ok\n"


def test_a_slow_reader_loses_no_byte_even_when_the_daemon_has_gone(app, model):
    chunks = [f"{n:07} " * 5 for n in range(20_000)]
    model.script(say(*chunks))
    with app.spawn("ask", "q") as process:
        wait_for(lambda: app.file().exists() and len(app.stored()) == 2, 120)
        app.run("daemon", "stop")
        assert process.stdout.read().decode().split() == "".join(chunks).split()
        assert process.wait() == 0


@pytest.mark.parametrize(
    "arguments",
    [[], ["--mode", "nope", "q"], ["-c", "../out", "q"], ["-m", "nope:x", "q"], ["--repo", "missing", "q"]],
)
def test_usage_errors_exit_with_2_and_store_nothing(app, arguments):
    app.env["OLLAMA_HOST"] = "127.0.0.1:9"  # or an unknown name is looked up in this machine's own Ollama
    assert app.run("ask", *arguments, status=2).stdout == ""
    assert not app.file().exists()


@pytest.mark.parametrize("options", [[], ["--no-stdin"]])
def test_on_a_warm_daemon_the_client_imports_nothing_heavy(app, options):
    app.run("ask", "warm up")
    command = [sys.executable, "-X", "importtime", app.executable, "ask", *options, "q"]
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    trace = subprocess.run(command, env=app.env, cwd=app.work, check=True, **streams).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in trace.splitlines()}
    assert "zmq" in imported and ("click" in imported) == bool(options)
    heavy = {"joblib", "psutil", "rich", "openai", "anthropic", "prompt_toolkit", "numpy", "msgspec"}
    assert not imported & heavy


def test_a_question_is_the_same_request_with_and_without_click(app, model):
    for options in ([], ["--"]):
        app.run("ask", *options, "two", "words", input="piped")
        app.run("history", "clear", "--yes")
    assert model.requests[0].body == model.requests[1].body
    assert "two words" in model.requests[0].text and "piped" in model.requests[0].text


def test_help_and_version_need_no_daemon(app):
    assert "Examples:" in app.run("--help").stdout and "Examples:" in app.run("ask", "-h").stdout
    assert app.run("--version").stdout.startswith("repomaster 0.")
    assert app.pid is None


@pytest.mark.parametrize("group", ["", "history", "memory", "sources", "repo", "daemon", "keys"])
def test_help_gives_each_commands_whole_summary(app, group):
    summaries = app.run(*group.split(), "--help").stdout.partition("Commands:")[2]
    assert summaries.rstrip().endswith(".") and "..." not in summaries


def test_a_home_too_long_for_a_socket_path_works(tmp_path, model):
    with Product(tmp_path / ("long" * 40), model.url) as app:
        assert app.run("ask", "q").stdout == "ok\n"
        app.run("daemon", "stop")


def test_the_xdg_folders_are_the_default(tmp_path, model):
    with Product(tmp_path, model.url, REPOMASTER_HOME="") as app:
        app.run("ask", "q")
        assert app.file().parent == tmp_path / "user/.local/share/repomaster/cli_conversations"
        assert app.contents() == ["q", "ok"] and not list(app.work.iterdir())


def test_the_users_own_instructions_end_the_system_prompt(app):
    app.configure('system = "From the file."')
    for flags, ending in (([], "From the file."), (["-s", "From the flag."], "From the flag.")):
        assert app.json("ask", "--dry-run", *flags, "q")["messages"][0]["content"].endswith(ending)


def test_habits_from_other_tools_get_a_pointer(app):
    assert "repomaster ask" in app.run("what is this", status=2).stderr
    assert "'history'" in app.run("histroy", status=2).stderr
    assert "in quotes" in app.run("ask", "what", "is", "ls", "-la", status=2).stderr


def test_a_changed_user_id_says_how_to_get_the_history_back(app):
    app.run("ask", "q")
    (app.root / "tmp/repomaster_cli_user_id").write_text("ffffffff")
    subprocess.run(app.run("history").stderr.partition("run: ")[2], shell=True, check=True)
    assert "2 messages" in app.run("history").stdout
