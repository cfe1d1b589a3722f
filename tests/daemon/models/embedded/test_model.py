"""The embedded model, with real weights."""

import asyncio
import contextlib
import os
import re
import subprocess
import sys

import psutil
import pytest

from repomaster.daemon.models.embedded import host
from repomaster.daemon.models.protocol import ChatMessage, ContextOverflow, ModelError, Prompt
from repomaster.shared.messages import with_history
from repomaster.shared.settings import ModelChoice
from support.environment import clean_environment, share_models
from support.model_calls import Caller, question
from support.real_servers import SMALL, small_gguf

CAPITAL = question("What is the capital of France? Answer in one sentence.")
ENDLESS = "Write a very long story about a dragon."


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """Shared, so that the weights load as seldom as they can."""
    small_gguf()
    with Caller(tmp_path_factory.mktemp("home"), ModelChoice("local", SMALL, temperature=0)) as caller:
        share_models(caller.paths.cache)
        caller.network = {"HF_HUB_OFFLINE": "1"}
        yield caller


@pytest.fixture
def cold(tmp_path):
    with Caller(tmp_path, ModelChoice("local", SMALL)) as caller:
        caller.network = {"HF_HUB_OFFLINE": "1"}
        yield caller


def child_of(caller):
    return psutil.Process(int(re.search(r"pid (\d+)", caller.models.embedded_status())[1]))


def test_it_answers_offline_on_a_private_socket(warm):
    assert "Paris" in warm.ask(CAPITAL).message.content
    assert len(warm.chunks) > 3
    assert warm.notices == []
    assert warm.check().endswith("is loaded")
    assert child_of(warm).net_connections("inet") == []
    [socket] = {connection.laddr for connection in child_of(warm).net_connections("unix")} - {""}
    assert os.stat(socket).st_mode & 0o077 == 0
    assert "HOME" not in child_of(warm).environ()


def test_a_question_displaces_a_summary_and_finds_its_prefix_still_cached(warm):
    first = warm.ask(CAPITAL)
    follow_up = Prompt([*CAPITAL.messages, first.message, ChatMessage("user", "And of Italy? One sentence.")])
    summary = Prompt([ChatMessage("system", "Take notes."), ChatMessage("user", ENDLESS)], background=True)
    writer, asker = warm.open(), warm.open()

    async def scenario():
        writing = asyncio.Event()
        background = asyncio.create_task(writer.complete(summary, lambda text: writing.set(), warm))
        await writing.wait()
        reply = await asker.complete(follow_up, lambda text: None, warm)
        with pytest.raises(ModelError, match="dropped"):
            background.result()
        return reply

    assert warm.run(scenario()).usage.cached_tokens >= first.usage.input_tokens


def test_an_answer_stays_cached_when_the_passages_before_its_question_are_dropped(warm):
    # Its own opening, or llama.cpp may swap in another test's prompt that shares a longer one.
    system, asked = ChatMessage("system", "You teach programming. Be brief."), "What is a mutex?"
    with_passages = with_history("User: We guard the queue with a lock.", asked)
    answer = warm.ask(Prompt([system, ChatMessage("user", with_passages)]))

    follow_up = [system, ChatMessage("user", asked), answer.message, ChatMessage("user", "Thanks.")]
    usage = warm.ask(Prompt(follow_up)).usage

    assert usage.input_tokens - usage.cached_tokens < 20 < answer.usage.output_tokens


def test_background_work_runs_when_the_model_is_free(warm):
    warm.ask(CAPITAL)
    assert "Paris" in warm.ask(Prompt(CAPITAL.messages, background=True)).message.content


def test_an_overflow_shrinks_the_prompt(warm):
    opened = warm.open()
    before = opened.prompt_chars
    warm.failure(question("1 2 " * 2000), opened, ContextOverflow)
    assert opened.prompt_chars < 4096 < 8000 < before


def test_a_crash_is_one_failed_turn_for_two_questions_at_once(warm):
    warm.ask(CAPITAL)
    victim, first, second = child_of(warm), warm.open(), warm.open()

    def kill(text):
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()

    async def scenario():
        return await asyncio.gather(
            first.complete(question(ENDLESS), kill, warm),
            second.complete(CAPITAL, lambda text: None, warm),
            return_exceptions=True,
        )

    failure, reply = warm.run(scenario())
    assert isinstance(failure, ModelError)
    assert "crashed" in str(failure)
    assert "Paris" in reply.message.content


def test_it_is_unloaded_only_once_idle(warm, monkeypatch):
    warm.ask(CAPITAL)
    process = child_of(warm)
    warm.run(warm.models.sweep())
    assert process.is_running()
    monkeypatch.setattr(host, "IDLE_SECONDS", 0)
    warm.run(warm.models.sweep())
    assert not process.is_running()
    assert warm.models.embedded_status() is None


def test_loading_goes_on_after_its_question_is_cancelled(warm):
    opened = warm.open()

    async def cancel_while_loading():
        task = asyncio.create_task(opened.complete(CAPITAL, lambda text: None, warm))
        while not warm.models.embedded_status():
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])

    warm.run(warm.models.close())
    warm.run(cancel_while_loading())
    assert "is loading" in warm.models.embedded_status()
    loading = child_of(warm)
    assert "Paris" in warm.ask(CAPITAL).message.content
    assert child_of(warm) == loading


def test_only_a_question_downloads_or_loads(cold):
    assert not cold.open().uses_tools
    assert "not downloaded yet" in cold.check()
    assert "not loaded" in cold.failure(question(background=True))
    assert not os.path.exists(cold.paths.cache)
    cold.use(name=str(small_gguf()))
    assert "on disk" in cold.check()
    assert "not loaded" in cold.failure(question(background=True))
    assert cold.models.embedded_status() is None


@pytest.mark.parametrize("name", ["llama3", "a/b/c", "a/b:weights.bin", "a/b:../../x.gguf", "../b"])
def test_a_name_of_no_known_form_is_explained(cold, name):
    cold.use(name=name)
    assert "owner/repo:file.gguf" in cold.failure()


def test_a_missing_or_damaged_file_is_explained(cold, tmp_path):
    cold.use(name=str(tmp_path / "m.gguf"))
    assert "There is no file" in cold.failure()
    (tmp_path / "m.gguf").write_text("not weights")
    assert "could not load" in cold.failure()
    with pytest.raises(ModelError, match="not a GGUF file"):
        cold.check()


DAEMON = """
import asyncio, pathlib, sys
from repomaster.daemon.models.embedded.process import ServerProcess, Weights

async def main(gguf, socket, log):
    server = await ServerProcess.start(Weights("m", pathlib.Path(gguf), 256), socket, pathlib.Path(log))
    await server.wait_until_listening()
    print(server.pid, flush=True)
    await asyncio.Event().wait()

asyncio.run(main(*sys.argv[1:]))
"""


def test_the_child_dies_with_a_daemon_that_is_killed(cold, tmp_path):
    command = [sys.executable, "-P", "-c", DAEMON, small_gguf(), cold.paths.socket, tmp_path / "log"]
    with subprocess.Popen(command, env=clean_environment(tmp_path), stdout=subprocess.PIPE) as daemon:
        try:
            process = psutil.Process(int(daemon.stdout.readline()))
        finally:
            daemon.kill()
    with contextlib.suppress(psutil.TimeoutExpired, psutil.NoSuchProcess):
        for _ in range(200):
            if process.status() == psutil.STATUS_ZOMBIE:
                break
            psutil.wait_procs([process], 0.1)
    assert not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
