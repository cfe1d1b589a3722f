"""With nothing set up, a terminal is asked before the embedded model is downloaded."""

import sys
from pathlib import Path

import pytest

from repomaster.shared.config import load_settings
from repomaster.shared.config.keys import read_keys
from support.environment import BIN
from support.product import Product
from support.real_servers import free_port
from support.scripted import ScriptedModel
from support.terminal import Terminal

QUESTION = "Download it?"


@pytest.fixture
def hub():
    """It has no model, so a download that begins ends at once."""
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def app(tmp_path, hub):
    # No `ollama` is on this PATH, and a hosted provider is reached only through a proxy that is down.
    env = {"PATH": str(BIN), "HF_ENDPOINT": hub.root, "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"}
    with Product(tmp_path, REPOMASTER_EMBEDDINGS="off", **env) as product:
        yield product


def start(app, *arguments):
    return Terminal([app.executable, *arguments], app.env, app.work, columns=200)


@pytest.mark.parametrize(
    ("command", "keys"), [(["ask", "q"], "\r"), (["ask", "q"], "\x04"), (["chat"], "what\rn\r")]
)
def test_the_default_is_to_download_nothing(app, command, keys):
    with start(app, *command) as terminal:
        terminal.see(QUESTION)
        assert "3.4 GB" in terminal.text and "Ollama" not in terminal.text
        terminal.type(keys)
        assert terminal.finish() == 1
        assert "Nothing was downloaded" in terminal.text
    assert not Path(app.paths.cache, "models").exists()


def test_yes_downloads_and_so_does_a_question_without_a_terminal(app):
    with start(app, "ask", "q") as terminal:
        terminal.see(QUESTION)
        terminal.type("Y\r")
        terminal.see("Cannot get HuggingFaceTB")
    without = app.run("ask", "q", status=1).stderr
    assert "Downloading HuggingFaceTB" in without and QUESTION not in without


def test_a_model_that_is_on_disk_is_not_asked_about(app):
    folder = Path(app.paths.cache, "models/HuggingFaceTB--SmolLM2-1.7B-Instruct")
    folder.mkdir(parents=True)
    (folder / "model-q8_0.gguf").write_text("damaged")
    with start(app, "ask", "q") as terminal:
        terminal.see("could not load")
        assert QUESTION not in terminal.text


def test_a_key_is_stored_unseen_and_serves_the_same_question(app):
    with start(app, "ask", "--dry-run", "q") as preview:
        assert preview.finish() == 0  # it downloads nothing, so it asks nothing
    with start(app, "ask", "q") as terminal:
        for prompt, keys in [(QUESTION, "k"), ("Provider (", "Claude"), ("Key for anthropic", "sk-typed")]:
            terminal.see(prompt)
            terminal.type(f"{keys}\r")
        terminal.see("Cannot connect to https://api.anthropic.com")
        assert "sk-typed" not in terminal.text
    assert read_keys(app.paths) == {"anthropic": "sk-typed"}


# The product, with Ollama's default address moved to a server of the test's own.
WITH_OLLAMA_AT = """
import sys
from repomaster.cmd.entry import main
from repomaster.shared.config.providers import PROVIDERS
PROVIDERS["ollama"] = PROVIDERS["ollama"]._replace(url=sys.argv.pop(1))
main()
"""


def test_an_installed_ollama_is_offered_and_the_choice_is_kept(app, model):
    (app.work / "ollama").touch(0o700)
    app.env["PATH"] += f":{app.work}"
    app.configure("# mine\n[web]\nenabled = false\n")
    names = ["nomic-embed-text:latest", "llama3.2:latest", "qwen3:8b"]
    model.pages["/v1/models"] = (200, {"data": [{"id": name} for name in names]})
    model.default = lambda exchange: exchange.respond(200, {"message": {"content": "Hello!"}, "done": True})
    command = [sys.executable, "-c", WITH_OLLAMA_AT, model.root, "ask", "q"]
    with Terminal(command, app.env, app.work, columns=200) as terminal:
        for prompt, keys in [(QUESTION, "o"), ("Model (llama3.2, qwen3:8b)", "qwen3:8b")]:
            terminal.see(prompt)
            terminal.type(f"{keys}\r")
        assert terminal.finish() == 0 and "Hello!" in terminal.text
    assert model.requests[-1].body["model"] == "qwen3:8b"
    settings = load_settings(app.paths, env={})
    assert (settings.model.label, settings.web.enabled) == ("ollama:qwen3:8b", False)
