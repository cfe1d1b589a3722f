"""An overflow is recognised in each server's words, and its lesson is kept."""

import time

import pytest

from repomaster.daemon.models import windows
from repomaster.daemon.models.faults import from_error, overflow_sizes
from repomaster.daemon.models.protocol import ContextOverflow
from support.model_calls import Caller, question
from support.scripted import fail

LONG = question("word " * 8000)
OPENAI = (
    "This model's maximum context length is 4096 tokens. However, your messages resulted in 10000 tokens."
)


@pytest.mark.parametrize(
    "error",
    [
        {"message": OPENAI},
        {"message": "too much", "type": "exceed_context_size_error", "n_ctx": 4096, "n_prompt_tokens": 10000},
        {"message": "prompt is too long: 10000 tokens > 4096 maximum"},
        {"message": "The input token count (10000) exceeds the maximum number of tokens allowed (4096)."},
        {"message": "maximum context length is 4,096 tokens, you requested 10500 (10000 in the messages)"},
        {"message": "Request too large for m on tokens per min (TPM): Limit 4096, Requested 10000."},
    ],
)
def test_an_overflow_that_names_its_sizes_sets_the_limit_at_once(caller, model, error):
    assert overflow_sizes(from_error(error, 400)) == (4096, 10000)
    model.script(fail(400, **error))
    opened = caller.open()
    caller.failure(LONG, opened, ContextOverflow)
    assert opened.prompt_chars == 3072 * 4  # a quarter is left for the answer, at four characters a token
    assert opened.history_chars == opened.prompt_chars // 2


@pytest.mark.parametrize(
    "step",
    [
        fail(400, "no", code="context_length_exceeded"),
        fail(500, "Context size has been exceeded."),
        fail(413, "Payload Too Large"),
        lambda exchange: exchange.respond(200, {"error": "the prompt is greater than the context length"}),
        lambda exchange: exchange.respond(200, b"data: [DONE]\n\n"),
        lambda exchange: exchange.respond(200, b""),
    ],
)
def test_a_guess_halves_the_prompt_and_is_kept_only_once_it_works(caller, model, step):
    model.script(step)
    opened = caller.open()
    caller.failure(LONG, opened, ContextOverflow)
    assert (len(model.requests), opened.prompt_chars) == (1, 20_000)
    assert caller.open().prompt_chars == windows.UNLIMITED
    caller.ask(question("word " * 4000), opened)
    assert caller.open().prompt_chars == 20_000


def test_the_window_outlives_the_daemon_for_that_model_and_endpoint_for_a_day(
    caller, model, tmp_path, monkeypatch
):
    model.script(fail(400, OPENAI))
    caller.failure(LONG, kind=ContextOverflow)

    def after_restart(**changes):
        with Caller(tmp_path, caller.choice._replace(**changes)) as restarted:
            return restarted.open().prompt_chars

    assert after_restart() == 12_288
    assert after_restart(name="other") == after_restart(base_url=f"{model.root}/v2") == windows.UNLIMITED
    assert after_restart(context_window=100_000) > 300_000
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert after_restart() == windows.UNLIMITED


def test_one_dense_text_does_not_set_the_limit_for_later_turns(caller, model):
    model.script(fail(400, OPENAI))
    opened = caller.open()
    caller.failure(question("x" * 10_000), opened, ContextOverflow)
    assert opened.prompt_chars == 3072
    assert caller.open().prompt_chars > 10_000


def test_an_unknown_window_refuses_nothing(caller, model):
    opened = caller.open()
    assert (opened.history_chars, opened.prompt_chars > 16 * 2**20) == (24_000, True)
    caller.ask(question("+line\n" * 500_000))
    assert len(model.requests[0].text) == 3_000_000


def test_a_damaged_file_is_learned_again(caller, tmp_path):
    (tmp_path / "windows.json").write_text("{broken")
    store = windows.Windows(str(tmp_path / "windows.json"))
    caller.run(store.remember(caller.choice, 500))
    assert windows.Windows(str(tmp_path / "windows.json")).prompt_chars(caller.choice) == 500
