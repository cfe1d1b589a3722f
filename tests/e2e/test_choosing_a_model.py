"""Own providers, `models`, bare names, `usage` and what `doctor` asks."""

import json
import time
from pathlib import Path

import pytest

from repomaster.cmd.commands.models import known_names
from support.environment import need
from support.product import Product
from support.real_servers import free_port
from support.scripted import APIS, ScriptedModel, call, fail, offered, say, tool_outputs

EMBEDDED = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def offer(server, *names):
    server.pages["/v1/models"] = (200, {"data": [{"id": name} for name in names]})


@pytest.fixture
def lab(app, model):
    """A provider of the user's own, beside `openai` and an Ollama that is not running."""
    with ScriptedModel() as server:
        app.configure(f'[providers.lab]\nbase_url = "{server.url}"\napi = "responses"')
        app.env["OLLAMA_HOST"] = f"127.0.0.1:{free_port()}"
        offer(model, "big", "shared")
        offer(server, "qwen3:8b", "shared")
        yield server


@pytest.mark.parametrize("api", APIS)
def test_a_task_runs_on_a_provider_of_ones_own_in_each_format(app, model, api):
    app.configure(f'[providers.lab]\nbase_url = "{model.url}"\napi = "{api}"')
    app.run("keys", "set", "lab", input="lab-key")
    (app.work / "a.txt").write_text("seven")
    model.script(call("read_file", path="a.txt"), "It says seven.")
    assert app.json("ask", "--json", "-m", "lab:m", "Read a.txt")["answer"].startswith("It says seven.")
    last = model.requests[-1]
    assert (last.path, last.headers["authorization"]) == (f"/v1/{APIS[api]}", "Bearer lab-key")
    assert "seven" in tool_outputs(last)[0]


def test_models_lists_every_provider_and_names_the_one_that_is_down(app, lab):
    listed = app.run("models")
    expected = ["openai:big", "openai:shared", "lab:qwen3:8b", "lab:shared", "openai:scripted", EMBEDDED]
    assert listed.stdout.splitlines() == expected
    assert listed.stderr.startswith("ollama: Cannot connect")
    assert app.json("models", "lab", "--json") == ["lab:qwen3:8b", "lab:shared"]
    app.run("models", "ollama", status=1)
    assert "lab:qwen3:8b" in known_names(app.paths)


def test_a_bare_name_goes_to_the_one_provider_that_lists_it(app, model, lab):
    app.run("ask", "-m", "qwen3:8b", "q")
    app.run("ask", "-m", "big", "q")
    assert (lab.requests[0].body["model"], model.requests[0].body["model"]) == ("qwen3:8b", "big")
    assert "openai:shared or lab:shared" in app.run("ask", "-m", "shared", "q", status=2).stderr
    assert "repomaster models" in app.run("ask", "-m", "absent", "q", status=2).stderr
    offer(lab, "absent")
    app.run("ask", "-m", "absent", "q")
    assert (len(model.requests), len(lab.requests)) == (1, 2)


def test_usage_counts_every_call_by_day_and_model_and_keeps_no_words(app, model):
    assert "No model" in app.run("usage").stdout
    model.script(call("list_files"), "Done.", say("Half", finish="length"), fail(400, "no"))
    app.run("ask", "aardvark")
    app.run("ask", "--no-history", "-m", "openai:other", "aardvark", status=3)
    app.run("ask", "aardvark", status=1)
    app.run("daemon", "stop")
    ledger = Path(app.paths.data, "usage.jsonl")
    assert "aardvark" not in ledger.read_text()
    with ledger.open("a") as file:
        file.write('\n{"day": "cut sh')
    app.run("ask", "q")
    day = {"day": time.strftime("%Y-%m-%d"), "cached_tokens": 0}
    assert app.json("usage", "--json") == [
        {**day, "model": "openai:other", "requests": 1, "input_tokens": 11, "output_tokens": 7},
        {**day, "model": "openai:scripted", "requests": 3, "input_tokens": 33, "output_tokens": 21},
    ]
    assert app.run("usage").stdout.splitlines()[-1].split() == ["Total", "4", "44", "0", "28"]


def row(app, check, **options):
    return next(
        each for each in app.json("doctor", "--json", status=None, **options) if each["check"] == check
    )


def test_doctor_asks_with_the_tools_of_a_real_question(app, model):
    def refusing(message):
        return lambda exchange: (fail(400, message) if offered(exchange.received) else say("OK"))(exchange)

    model.default = refusing("Invalid 'functions': bad")
    assert not row(app, "Answers")["ok"]
    assert {"run_command", "read_file"} <= offered(model.requests[0])
    model.default = refusing("scripted does not support tools")
    assert "takes no tools" in row(app, "Answers")["detail"]


def test_doctor_lists_the_mcp_servers(app):
    app.configure(
        f'[mcp.clock]\ncommand = "{need("mcp-server-time")}"\n[mcp.gone]\ncommand = "no-such-program"'
    )
    clock, gone = (each for each in app.json("doctor", "--json", status=1) if each["check"] == "MCP")
    assert clock["ok"] and "get_current_time" in clock["detail"]
    assert not gone["ok"] and gone["detail"].startswith("gone: ")


def test_reasoning_and_a_call_in_the_text_stay_out_of_the_stored_answer(tmp_path, model):
    written = json.dumps({"name": "write_file", "arguments": {"path": "a.txt", "content": "hi"}})
    model.script(
        say("Hmm, a file.</think>", f"<tool_call>{written}</tool_call>"), say("Hmm.", "</think>\n", "Done.")
    )
    with Product(tmp_path, model.url) as app:
        answer = app.json("ask", "--json", "--yes", "Write a.txt")["answer"]
        assert (app.work / "a.txt").read_text() == "hi"
        assert answer.startswith("Done.") and app.contents()[-1] == answer
