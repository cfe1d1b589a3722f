"""No abnormal ending passes as a success, and each says what to do next."""

import asyncio
import time
import traceback
from email.utils import formatdate

import pytest

from repomaster.daemon.models.faults import from_error
from repomaster.daemon.models.protocol import ModelError
from support.model_calls import READ_FILE, question
from support.real_servers import free_port
from support.scripted import Hold, cut, fail, say


def half_then(*tail):
    def step(exchange):
        exchange.start_stream()
        exchange.delta(content="Half")
        for data in (*tail, b""):
            exchange.write(data)

    return step


DONE = b"data: [DONE]\n\n"
ENDINGS = {
    "dropped": (cut("Half"), "cut off"),
    "closed politely": (half_then(), "cut off"),
    "broken json": (half_then(b'data: {"choi\n\n', DONE), "unreadable"),
    "length": (say("Half", finish="length"), "length limit"),
    "filter": (say("Half", finish="content_filter"), "content filter"),
    "other reason": (say("Half", finish="insufficient_system_resource"), "insufficient_system_resource"),
    "error object": (half_then(b'data: {"error": {"code": 503, "message": "boom"}}\n\n', DONE), "boom"),
    "error event": (half_then(b"event: error\ndata: boom\n\n", DONE), "boom"),
    "error field": (half_then(b'error: {"message": "boom"}\n\n', DONE), "boom"),
    "error in choice": (half_then(b'data: {"choices": [{"error": {"message": "boom"}}]}\n\n', DONE), "boom"),
    "late overflow": (half_then(b'data: {"error": "context_length_exceeded"}\n\n'), "context_length"),
}


@pytest.mark.parametrize(("step", "cause"), ENDINGS.values(), ids=ENDINGS)
def test_a_partial_answer_fails_and_is_not_asked_again(caller, model, step, cause):
    model.script(step)
    assert cause in caller.failure()
    assert caller.shown == "Half"
    assert len(model.requests) == 1
    assert caller.ask().message.content == "ok"


@pytest.mark.parametrize(
    "step",
    [say(), say(" ", "\n"), say("<think>only this</think>"), lambda exchange: exchange.respond(200, b"")],
)
def test_an_empty_answer_fails(caller, model, step):
    model.script(step)
    assert "empty answer" in caller.failure()
    assert caller.chunks == []


def test_a_refusal_is_quoted(caller, model):
    whole = {"choices": [{"message": {"refusal": "I will not."}, "finish_reason": "stop"}]}
    model.script(lambda exchange: exchange.respond(200, whole))
    assert "I will not" in caller.failure()


def test_a_tool_call_that_is_cut_short_is_not_returned(caller, model):
    def step(exchange):
        exchange.start_stream()
        exchange.delta(tool_calls=[{"index": 0, "id": "1", "function": {"name": "a", "arguments": '{"x'}}])
        exchange.write(b"")

    model.script(step)
    assert "cut off" in caller.failure(question(tools=[READ_FILE]))


def test_silence_is_a_stall_and_hangs_up(caller, model):
    caller.ask()
    hold = Hold("Half")
    model.script(hold)
    caller.use(timeout=0.5)
    assert "stalled" in caller.failure()
    assert hold.hung_up.wait(10)


def test_keep_alive_comments_do_not_hide_a_stall(caller, model):
    def step(exchange):
        exchange.start_stream()
        while True:
            exchange.write(b": still here\n\n")
            time.sleep(0.02)

    model.script(step)
    caller.use(timeout=0.3)
    assert "stalled" in caller.failure()


def test_a_slow_answer_that_keeps_coming_is_no_stall(caller, model):
    def step(exchange):
        exchange.start_stream()
        for _ in range(15):
            exchange.delta(content="a")
            time.sleep(0.1)
        exchange.finish()

    model.script(step)
    caller.use(timeout=1)
    assert caller.ask().message.content == "a" * 15


def test_cancelling_hangs_up(caller, model):
    hold, opened = Hold("Half"), caller.open()
    model.script(hold)

    async def cancel_at_first_text():
        task = asyncio.create_task(opened.complete(question(), lambda text: task.cancel(), caller))
        await asyncio.wait([task])
        return task.cancelled()

    assert caller.run(cancel_at_first_text())
    assert hold.hung_up.wait(10)


def test_rate_limits_and_server_errors_are_retried_visibly(caller, model):
    inside_200 = lambda exchange: exchange.respond(200, {"error": {"type": "overloaded_error"}})  # noqa: E731
    model.script(fail(429, "slow down", {"Retry-After": "0.2"}), fail(503, "busy"), inside_200, cut(), "fine")
    assert caller.ask().message.content == "fine"
    assert len(caller.notices) == 4
    assert "HTTP 429: slow down); retrying in 0.2 s" in caller.notices[0]


def test_retries_run_out(caller, model):
    model.default = lambda exchange: exchange.respond(502, b"<html><title>Bad Gateway</title></html>")
    assert 'HTTP 502: a web page, "Bad Gateway"' in caller.failure()
    assert len(model.requests) == 5


def test_a_connection_closed_at_reuse_is_replaced_without_a_word(caller, model):
    model.script("one", lambda exchange: exchange.drop(), "two")
    caller.ask()
    assert caller.ask().message.content == "two"
    assert caller.notices == []


def test_background_work_is_not_retried(caller, model):
    model.script(fail(429, "slow down"))
    assert "slow down" in caller.failure(question(background=True))


def test_retry_after_may_be_a_date_or_milliseconds_or_nonsense():
    assert 90 < from_error("", 429, {"retry-after": formatdate(time.time() + 100, usegmt=True)}).wait <= 100
    assert from_error("", 429, {"retry-after-ms": "250", "retry-after": "1"}).wait == 0.25
    assert from_error("", 429, {"retry-after": "soon"}).wait == 0


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (fail(401, "no"), "set OPENAI_API_KEY"),
        (
            lambda e: e.respond(400, [{"error": {"message": "Please pass a valid API key"}}]),
            "keys set openai",
        ),
        (fail(429, "pay", code="insufficient_quota"), "out of credit"),
        (fail(429, "later", {"Retry-After": "3600"}), "a wait of 3600 s"),
        (fail(400, "no", code="content_filter"), "rephrase"),
        (fail(400, "two\nlines \x1b[31m"), "two lines"),
        (fail(404, "File Not Found"), "OPENAI_BASE_URL"),
        (lambda e: e.respond(200, b"<!doctype html><title>Sign in</title>"), 'a web page, "Sign in"'),
    ],
)
def test_a_lasting_error_is_not_retried_and_says_what_to_change(caller, model, step, advice):
    model.script(step)
    assert advice in caller.failure()
    assert len(model.requests) == 1


@pytest.mark.parametrize("step", [fail(404, "nope"), fail(400, "Model Not Exist")])
def test_an_unknown_model_names_the_nearest(caller, model, step):
    model.pages["/v1/models"] = (200, {"data": [{"id": "whisper"}, {"id": "models/mock-12"}]})
    model.script(step)
    assert caller.failure().endswith("did you mean openai:mock-12?")


@pytest.mark.parametrize("listed", [[{"id": "mock-2"}], [{"id": "whisper"}, {"id": "mock-2"}, 5]])
def test_a_list_of_models_may_be_a_bare_array(caller, model, listed):
    model.pages["/v1/models"] = (200, listed)
    model.script(fail(404, "nope"))
    assert caller.failure().endswith("did you mean openai:mock-2?")


def test_an_unknown_model_is_explained_without_a_list(caller, model):
    model.script(fail(404, "gone", code="model_not_found"))
    assert "has no model 'mock-1'" in caller.failure()


def test_a_refused_connection_names_the_address_without_its_password(caller):
    port = free_port()
    caller.use(base_url=f"http://me:hunter2@127.0.0.1:{port}/v1")
    assert f"Cannot connect to http://127.0.0.1:{port}/v1 (connection refused)" in caller.failure()


@pytest.mark.parametrize("status", [400, 401, 500])
@pytest.mark.parametrize(
    "echo", ["Bearer sk-made-up-0123456789", "sk-made-up-01***89", "." * 290 + "0123456789"]
)
def test_an_echoed_key_reaches_no_error_notice_or_traceback(caller, model, status, echo):
    model.default = fail(status, f"Bad: {echo}")
    with pytest.raises(ModelError) as caught:
        caller.ask()
    told = "".join(traceback.format_exception(caught.value) + caller.notices)
    assert "[key]" in told
    assert "made-up" not in told
    assert "01234" not in told


def test_check_asks_for_a_word(caller, model):
    model.script(say("OK, and", finish="length"), fail(401, "no"))
    assert caller.check() == f"openai:mock-1 answers at {model.url}"
    with pytest.raises(ModelError, match="refused the API key"):
        caller.check()


@pytest.mark.parametrize(
    "refusal",
    [
        fail(
            429,
            "Limit reached.",
            type="rate_limit_error",
            details={"error_code": "enforced_spend_limit_reached"},
        ),
        fail(400, "You have reached your specified workspace API usage limits."),
        fail(429, "Your project has exceeded its monthly spending cap."),
    ],
)
def test_a_spending_cap_is_named_and_not_waited_for(caller, model, refusal):
    model.script(refusal)
    line = caller.failure()
    assert "has reached its spending cap" in line and "retry" not in line and len(model.requests) == 1


def test_an_answer_that_is_mostly_blank_does_not_hang_the_search_for_calls(caller, model):
    model.script(say("```" + " " * 1_000_000 + "done"))
    assert caller.ask(question(tools=[READ_FILE])).message.content.endswith("done")
