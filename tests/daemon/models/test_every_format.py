"""What a prompt can ask for, in each wire format; and how a server is found to want Responses."""

import json
import time
from dataclasses import replace

import pytest

from repomaster.daemon.models.faults import from_error
from repomaster.daemon.models.protocol import ChatMessage, Image, Prompt, Usage, alternate
from repomaster.daemon.models.quirks import expected_quirks
from repomaster.shared.config.providers import endpoint_at
from support.model_calls import READ_FILE, question
from support.scripted import APIS, cut, fail, say

SEEN = ChatMessage("user", "What is it?", images=(Image("image/png", b"png"),))
DATA_URL = "data:image/png;base64,cG5n"
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}


@pytest.fixture(params=[*APIS, "ollama"])
def api(request, caller, model):
    caller.use(api=request.param)
    if request.param == "ollama":
        whole = {"message": {"content": "ok"}, "done": True, "capabilities": ["tools", "vision"]}
        model.default = lambda exchange: exchange.respond(200, whole)
    return request.param


def test_an_image_goes_natively(caller, model, api):
    caller.ask(Prompt(alternate([replace(SEEN, content=""), ChatMessage("user", "What is it?")])))
    native = {
        "chat": {"type": "image_url", "image_url": {"url": DATA_URL}},
        "responses": {"type": "input_image", "image_url": DATA_URL, "detail": "auto"},
        "anthropic": {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"},
        },
        "ollama": "cG5n",
    }
    body = model.requests[-1].body
    [message] = body.get("messages") or body["input"]
    assert native[api] in message.get("images", message["content"])
    assert "What is it?" in str(message["content"])


@pytest.mark.parametrize(
    "refusal",
    [
        fail(400, "Invalid content type. image_url is only supported by certain models."),
        fail(400, "unknown variant `image_url`, expected `text`"),
        fail(400, "mock-1 is not a multimodal model"),
        fail(404, "No endpoints found that support image input"),
        fail(500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
)
def test_a_model_that_cannot_see_says_so_and_still_answers_later_questions(caller, model, refusal):
    model.script(refusal)
    assert "cannot see images" in caller.failure(Prompt([SEEN]))
    caller.ask(Prompt([SEEN, ChatMessage("assistant", "(no answer)"), ChatMessage("user", "Hello")]))
    assert "cG5n" not in json.dumps(model.requests[1].body)
    assert len(model.requests) == 2 and "left out" in caller.notices[0]
    assert caller.ask(Prompt([SEEN])).message.content == "ok"  # a new image asks the server again


def test_a_bad_image_does_not_make_the_model_blind(caller, model):
    model.script(fail(400, "You uploaded an unsupported image."))
    assert "unsupported image" in caller.failure(Prompt([SEEN]))
    assert caller.ask(Prompt([SEEN])).message.content == "ok"


def test_the_embedded_model_says_that_it_cannot_see_before_it_is_downloaded(caller):
    caller.use(provider="local", name="owner/repo")
    caller.network = {"HF_HUB_OFFLINE": "1"}
    assert "cannot see images" in caller.failure(Prompt([SEEN]))
    assert caller.notices == []


def test_a_last_answer_forbids_calls_and_carries_the_schema(caller, model, api):
    caller.ask(question(tools=[READ_FILE], must_answer=True, schema=SCHEMA))
    named = {"name": "answer", "schema": SCHEMA, "strict": False}
    expected = {
        "chat": {"tool_choice": "none", "response_format": {"type": "json_schema", "json_schema": named}},
        "responses": {"tool_choice": "none", "text": {"format": {"type": "json_schema", **named}}},
        "anthropic": {
            "tool_choice": {"type": "none"},
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        },
        "ollama": {"format": SCHEMA},
    }
    body = model.requests[-1].body
    assert body.items() >= expected[api].items()
    assert ("tools" in body) == (api != "ollama")


def test_a_schema_that_is_refused_is_left_out_and_another_is_tried(caller, model):
    closed = SCHEMA | {"required": ["a"], "additionalProperties": False}
    model.script(fail(400, "This response_format type is unavailable now"))
    for schema in (SCHEMA, SCHEMA, closed):
        caller.ask(question(schema=schema))
    assert ["response_format" in sent.body for sent in model.requests] == [True, False, False, True]
    assert model.requests[-1].body["response_format"]["json_schema"]["strict"]


@pytest.mark.parametrize(
    ("provider", "url", "expected"),
    [
        ("openai", "https://api.openai.com/v1", "responses"),
        ("openai", "https://eu.api.openai.com/v1", "responses"),
        ("azure", "https://mine.openai.azure.com", "responses"),
        ("azure", "https://mine.openai.azure.com/openai/deployments/d?api-version=2024-10-21", "chat"),
        ("openai", "https://api.openai.com.example/v1", "chat"),
        ("groq", "https://api.groq.com/openai/v1", "chat"),
    ],
)
def test_responses_is_the_first_choice_only_at_openai_and_azure(provider, url, expected):
    assert expected_quirks(endpoint_at(provider, url, "key")).api == expected


@pytest.mark.parametrize(
    "refusal",
    [
        fail(
            400,
            "Function tools with reasoning_effort are not supported for m. To use them, use /v1/responses.",
        ),
        fail(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        fail(400, "Please use the Responses API for this model."),
    ],
)
@pytest.mark.parametrize(
    ("provider", "path"), [("openai", "/v1/responses"), ("azure", "/openai/v1/responses")]
)
def test_a_server_that_asks_for_responses_gets_it_from_then_on(caller, model, refusal, provider, path):
    caller.use(provider=provider, api_version="2024-10-21")
    model.script(refusal)
    for _ in range(2):
        assert caller.ask(question(tools=[READ_FILE])).usage == Usage(11, 7)
    assert [sent.path for sent in model.requests[1:]] == [path, path]
    body = model.requests[1].body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert caller.notices == []


@pytest.mark.parametrize(
    "refusal", [fail(404, "Resource not found"), fail(400, "no", code="OperationNotSupported")]
)
def test_an_azure_model_without_responses_gets_chat_completions(caller, model, refusal):
    caller.use(provider="azure", base_url=model.root)
    model.script(refusal)
    caller.ask()
    assert [sent.path for sent in model.requests] == ["/openai/v1/responses", "/openai/v1/chat/completions"]


def half_then(kind, **fields):
    def step(exchange):
        exchange.start_stream()
        exchange.delta(content="Half")
        exchange.speaker.send(kind, **fields)
        exchange.write(b"")

    return step


REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "I will not"}]}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (say("Half", finish="length"), "length limit"),
        (say("Half", finish="content_filter"), "content filter"),
        (cut("Half"), "cut off"),
        (half_then("response.in_progress"), "cut off"),
        (half_then("response.incomplete"), "stopped early"),
        (half_then("error", code="server_error", message="boom"), "boom"),
        (
            half_then("response.failed", response={"error": {"code": "server_error", "message": "boom"}}),
            "boom",
        ),
        (half_then("response.output_item.done", output_index=0, item=REFUSAL), "I will not"),
    ],
)
def test_an_abnormal_ending_of_a_response_fails(caller, model, step, cause):
    caller.use(api="responses")
    model.script(step)
    assert cause in caller.failure()
    assert (caller.shown, len(model.requests)) == ("Half", 1)


def test_a_whole_response_is_read_with_its_cached_tokens(caller, model):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
    call = {"type": "function_call", "call_id": "c", "name": "read_file", "arguments": "{}"}
    usage = {"input_tokens": 9, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 5}}
    caller.use(api="responses")
    model.script(
        lambda exchange: exchange.respond(200, {"output": [said, call], "usage": usage, "error": None})
    )
    reply = caller.ask(question(tools=[READ_FILE]))
    assert (reply.message.content, reply.message.tool_calls[0].id, reply.usage) == ("Hi", "c", Usage(9, 1, 5))


@pytest.mark.parametrize(("api", "event"), [("anthropic", "ping"), ("responses", "keepalive")])
def test_pings_during_long_thinking_are_no_stall(caller, model, api, event):
    def step(exchange):
        exchange.start_stream()
        for _ in range(15):
            time.sleep(0.1)
            exchange.speaker.send(event)
        exchange.delta(content="Done")
        exchange.finish()

    caller.use(api=api, timeout=1)
    model.script(step)
    assert caller.ask().message.content == "Done"


def gemini_error(message, *details):
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return lambda exchange: exchange.respond(429, [{"error": error}])


def test_gemini_is_waited_for_as_long_as_it_asks_but_not_for_credit(caller, model):
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.3s"}
    model.script(gemini_error("You exceeded your current quota, check your plan and billing details.", delay))
    caller.ask()
    assert "retrying in 0.3 s" in caller.notices[0]
    model.script(gemini_error("Your prepayment credits are depleted."))
    assert "out of credit" in caller.failure()
    assert len(model.requests) == 3
    assert from_error({"message": "Rate limit reached. Please try again in 7.5s."}, 429).wait == 7.5
