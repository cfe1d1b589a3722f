"""What is sent, and how it is reworded for a model that refuses it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.models.formats.chat import request
from repomaster.daemon.models.protocol import ChatMessage, ToolSpec, ToolsRefused, alternate
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.settings import ModelChoice
from support.model_calls import READ_FILE, question
from support.scripted import fail, offered, say


def test_a_plain_request_sets_nothing_that_the_user_did_not(caller, model):
    caller.ask(question("caf\udce9 é"))
    sent = model.requests[0]
    assert (sent.path, sent.headers["authorization"]) == (
        "/v1/chat/completions",
        "Bearer sk-made-up-0123456789",
    )
    assert sent.body == {
        "model": "mock-1",
        "messages": [{"role": "user", "content": "caf? é"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }


@pytest.mark.parametrize(
    ("user", "call", "sent"), [(100, 0, 100), (100, 50, 50), (100, 200, 100), (0, 50, 50)]
)
def test_the_lower_cap_is_sent(caller, model, user, call, sent):
    caller.use(max_tokens=user)
    caller.ask(question(max_tokens=call))
    assert model.requests[0].body["max_tokens"] == sent


def test_openai_itself_gets_the_cap_under_its_new_name():
    choice = ModelChoice("openai", "m", base_url="https://api.openai.com/v1")
    body = request(choice, question(max_tokens=9), Quirks()).body
    assert (body["max_completion_tokens"], "max_tokens" in body) == (9, False)


@pytest.mark.parametrize("suffix", ["", "/", "/openai/v1/"])
@pytest.mark.parametrize(
    ("version", "path"),
    [
        ("", "/openai/v1/responses"),
        ("2024-10-21", "/openai/deployments/mock-1/chat/completions?api-version=2024-10-21"),
    ],
)
def test_azure_has_its_own_paths_and_key_header(caller, model, suffix, version, path):
    caller.use(provider="azure", base_url=model.root + suffix, api_version=version)
    caller.ask()
    sent = model.requests[0]
    assert (sent.path, sent.headers["api-key"]) == (path, caller.choice.api_key)
    assert "authorization" not in sent.headers


def test_a_query_in_the_base_url_is_kept(caller, model):
    caller.use(base_url=f"{model.url}?tenant=a")
    caller.ask()
    assert model.requests[0].path == "/v1/chat/completions?tenant=a"


def test_refused_parameters_are_dropped_or_renamed_and_remembered(caller, model):
    refusals = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0.0 with this model.",
        "stream_options": "Unrecognized request argument supplied: stream_options",
        "tools": "mock-1 does not support tools",
    }

    def picky(exchange):
        refused = [text for name, text in refusals.items() if name in exchange.received.body]
        (fail(400, refused[0]) if refused else say("ok"))(exchange)

    model.default = picky
    caller.use(temperature=0.0, max_tokens=70)
    assert caller.open().uses_tools
    with pytest.raises(ToolsRefused):
        caller.ask(question(tools=[READ_FILE]))
    caller.ask()
    assert len(model.requests) == 4 + 1
    assert model.requests[-1].body["max_completion_tokens"] == 70
    assert [notice.split("`")[1] for notice in caller.notices] == ["temperature", "tools"]
    assert not caller.open().uses_tools


@pytest.mark.parametrize(
    ("refusal", "cap"),
    [
        ("max_tokens: 32000 > 8192, which is the maximum allowed for m-20241022", 8192),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("'max_tokens' is too large: 32000. This model's maximum context length is 4096 tokens.", 1024),
    ],
)
def test_a_cap_that_is_too_high_is_lowered(caller, model, refusal, cap):
    model.script(fail(400, refusal))
    caller.use(max_tokens=32_000)
    caller.ask()
    assert [sent.body["max_tokens"] for sent in model.requests] == [32_000, cap]


messages = st.builds(
    ChatMessage, st.sampled_from(["system", "user", "assistant"]), st.sampled_from(["", " \n", "§"])
)


@given(st.lists(messages))
def test_roles_alternate_and_no_message_is_empty_or_lost(history):
    sent = alternate([*history, ChatMessage("user", "q")])
    turns = sent[1:] if sent[0].role == "system" else sent
    assert [turn.role for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    assert all(message.content.strip() for message in sent)
    assert sum(m.content.count("§") for m in sent) == sum(m.content.count("§") for m in history)


@pytest.mark.parametrize(
    "complaint",
    [
        "tools.1.custom.input_schema: JSON schema is invalid",
        "Invalid schema for function 'odd': array schema missing items.",
        "* GenerateContentRequest.tools[0].function_declarations[1].parameters.items: missing field.",
    ],
)
def test_a_tool_that_the_provider_refuses_costs_only_itself(caller, model, complaint):
    prompt = question(
        tools=[READ_FILE, ToolSpec("odd", "", {"type": "object"}, True)], schema={"type": "string"}
    )
    model.script(fail(400, complaint))
    caller.ask(prompt)
    caller.ask(prompt)
    assert [offered(request) for request in model.requests[1:]] == [{READ_FILE.name}] * 2
    assert "response_format" in model.requests[-1].body
    assert len(caller.notices) == 1 and "the tool odd" in caller.notices[0]
