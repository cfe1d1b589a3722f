"""The official SDKs as judges: of what a stream means, and of where a request goes with which headers."""

import json

import anthropic
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.daemon.models.protocol import Prompt
from repomaster.shared.config.providers import endpoint_at
from support.model_calls import READ_FILE, answered, question

KEY = "made-up-key"
ASKED = [{"role": "user", "content": "q"}]

words = st.text(st.sampled_from('ab {}"\\\né😀\u2028'), min_size=1, max_size=12)


@st.composite
def pieces(draw, text):
    cuts = sorted(draw(st.sets(st.integers(1, len(text)), max_size=4)) | {len(text)})
    return [text[start:stop] for start, stop in zip([0, *cuts], cuts, strict=False)]


@st.composite
def replies(draw):
    """The deltas of reasoning, then text, then calls."""
    deltas = [{"reasoning_content": piece} for piece in draw(st.lists(words, max_size=2))]
    deltas += [{"content": piece} for piece in draw(pieces("x" + draw(words)))]
    for index, arguments in enumerate(
        draw(st.lists(st.dictionaries(words, words | st.just({})), max_size=3))
    ):
        opening = {"index": index, "id": f"c{index}", "type": "function", "function": {"name": f"f{index}"}}
        deltas.append({"tool_calls": [opening]})
        parts = draw(pieces(json.dumps(arguments)))
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": part}}]} for part in parts]
    return deltas


def play(model, deltas):
    def step(exchange):
        exchange.start_stream()
        for delta in deltas:
            exchange.delta(**delta)
        exchange.finish("tool_calls" if "tool_calls" in deltas[-1] else "stop")

    model.default = step


def ours(caller, model):
    """The text, the calls and the usage; and the reply as it then goes back."""
    first = question(tools=[READ_FILE])
    reply = caller.ask(first)
    calls = [(call.id, call.name, call.parsed) for call in reply.message.tool_calls]
    caller.ask(Prompt([*first.messages, *answered(reply.message)], first.tools))
    return (
        reply.message.content,
        calls,
        reply.usage.input_tokens,
        reply.usage.output_tokens,
    ), model.requests[-1].body


@pytest.fixture
def clients(model):
    with (
        openai.OpenAI(api_key=KEY, base_url=model.url) as for_openai,
        anthropic.Anthropic(api_key=KEY, base_url=model.root) as for_anthropic,
    ):
        yield for_openai, for_anthropic


@settings(max_examples=25)
@given(replies())
def test_chat_completions_are_read_as_the_sdk_reads_them(caller, model, clients, deltas):
    play(model, deltas)
    with clients[0].chat.completions.stream(model="m", messages=ASKED) as stream:
        whole = stream.get_final_completion()
    message, usage = whole.choices[0].message, whole.usage
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
    assert ours(caller, model)[0] == (message.content, calls, usage.prompt_tokens, usage.completion_tokens)


@settings(max_examples=25)
@given(replies())
def test_responses_are_read_as_the_sdk_reads_them_and_go_back_as_they_came(caller, model, clients, deltas):
    play(model, deltas)
    caller.use(api="responses")
    with clients[0].responses.stream(model="m", input="q") as stream:
        whole = stream.get_final_response()
    calls = [(i.call_id, i.name, json.loads(i.arguments)) for i in whole.output if i.type == "function_call"]
    read, sent = ours(caller, model)
    assert read == (whole.output_text, calls, whole.usage.input_tokens, whole.usage.output_tokens)
    if calls and whole.output[0].type == "reasoning":
        back = [
            (item["type"], item["id"], item.get("encrypted_content"))
            for item in sent["input"][1 : -len(calls)]
        ]
        assert back == [
            (item.type, item.id, getattr(item, "encrypted_content", None)) for item in whole.output
        ]


@settings(max_examples=25)
@given(replies())
def test_messages_are_read_as_the_sdk_reads_them_and_go_back_as_they_came(caller, model, clients, deltas):
    play(model, deltas)
    caller.use(provider="anthropic")
    with clients[1].messages.stream(model="m", max_tokens=99, messages=ASKED) as stream:
        whole = stream.get_final_message()
    calls = [(block.id, block.name, block.input) for block in whole.content if block.type == "tool_use"]
    text = "".join(block.text for block in whole.content if block.type == "text")
    read, sent = ours(caller, model)
    assert read == (text, calls, whole.usage.input_tokens, whole.usage.output_tokens)
    if calls:
        assert sent["messages"][1]["content"] == [
            block.model_dump(exclude_none=True) for block in whole.content
        ]


def chat(client):
    return client.chat.completions.create(model="my-model", messages=ASKED, stream=True)


def responses(client):
    return client.responses.create(model="my-model", input="q", stream=True)


def messages(client):
    return client.messages.create(model="my-model", max_tokens=9, messages=ASKED, stream=True)


def azure(version):
    return lambda root: openai.AzureOpenAI(api_key=KEY, azure_endpoint=root, api_version=version)


@pytest.mark.parametrize(
    ("provider", "pasted", "client", "create"),
    [
        ("openai", "/v1/", lambda root: openai.OpenAI(api_key=KEY, base_url=f"{root}/v1"), chat),
        (
            "openai",
            "/v1/responses",
            lambda root: openai.OpenAI(api_key=KEY, base_url=f"{root}/v1"),
            responses,
        ),
        ("anthropic", "", lambda root: anthropic.Anthropic(api_key=KEY, base_url=root), messages),
        ("anthropic", "/v1", lambda root: anthropic.Anthropic(api_key=KEY, base_url=root), messages),
        (
            "azure",
            "/openai/deployments/my-model/chat/completions?api-version=2024-10-21",
            azure("2024-10-21"),
            chat,
        ),
        ("azure", "/openai/responses?api-version=2025-04-01-preview", azure("2025-04-01-preview"), responses),
    ],
)
def test_the_url_and_headers_are_those_of_the_sdk(caller, model, provider, pasted, client, create):
    with client(model.root) as theirs:
        list(create(theirs))
    caller.choice = endpoint_at(provider, model.root + pasted, KEY)._replace(name="my-model")
    caller.ask()
    names = ("authorization", "api-key", "x-api-key", "anthropic-version", "content-type", "accept")
    sdk, product = ((sent.path, [sent.headers.get(name) for name in names]) for sent in model.requests)
    assert product == sdk
