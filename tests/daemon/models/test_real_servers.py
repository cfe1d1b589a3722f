"""A real small model behind two servers that we did not write."""

import json

import pytest

from repomaster.daemon.models.protocol import ChatMessage, ContextOverflow, Image, Prompt, ToolCall
from repomaster.shared.settings import ModelChoice
from support import real_servers
from support.model_calls import READ_FILE, Caller, question

KEY = "made-up-for-this-test"
CAPITAL = question("What is the capital of France? Answer in one sentence.")
everywhere = pytest.mark.parametrize("provider", ["openai", "responses", "anthropic", "ollama"])
on_ollama = pytest.mark.parametrize("provider", ["ollama"])


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    with real_servers.llama_server(tmp_path_factory.mktemp("llama"), KEY) as root:
        yield root


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real_servers.ollama(tmp_path_factory.mktemp("ollama")) as root:
        yield root


@pytest.fixture
def caller(request, tmp_path, provider):
    root = request.getfixturevalue("ollama" if provider == "ollama" else "llama_server")
    url = root if provider in ("anthropic", "ollama") else f"{root}/v1"
    choice = ModelChoice(provider, "smol", api_key=KEY, base_url=url, temperature=0)
    with Caller(tmp_path, choice._replace(api="responses") if provider == "responses" else choice) as caller:
        yield caller


@everywhere
def test_a_turn_streams_with_usage(caller):
    reply = caller.ask(CAPITAL)
    assert "Paris" in reply.message.content
    assert len(caller.chunks) > 3
    assert reply.usage.input_tokens > 10
    assert reply.usage.output_tokens >= len(caller.chunks)


@everywhere
def test_a_length_limit_is_no_success(caller):
    assert "length limit" in caller.failure(question("Tell me a long story.", max_tokens=16))
    assert caller.shown


@everywhere
def test_a_long_history_overflows_and_teaches_the_window(caller):
    # Ollama's default is to drop the old turn and answer.
    old = [ChatMessage("user", "Many words are here. " * 400), ChatMessage("assistant", "Noted.")]
    caller.failure(Prompt([*old, *CAPITAL.messages]), kind=ContextOverflow)
    assert 2 * real_servers.WINDOW < caller.open().prompt_chars < 4 * real_servers.WINDOW


@everywhere
def test_a_tool_is_called(caller):
    messages = []
    for path in ("a.txt", "b.txt"):  # a model this small needs examples, which also send results back
        call = ToolCall(f"call_{path[0]}", "read_file", json.dumps({"path": path}))
        messages += [ChatMessage("user", f"Read {path}"), ChatMessage("assistant", "", (call,))]
        messages.append(ChatMessage("tool", "ok", tool_call_id=call.id))
    reply = caller.ask(Prompt([*messages, ChatMessage("user", "Read c.txt")], [READ_FILE], max_tokens=80))
    [call] = reply.message.tool_calls
    assert (call.name, json.loads(call.arguments)) == ("read_file", {"path": "c.txt"})


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_wrong_key_says_what_to_set(caller, provider):
    caller.use(api_key="another-made-up-key")
    assert f"set {provider.upper()}_API_KEY" in caller.failure()


@on_ollama
def test_ollama_says_beforehand_which_models_take_tools(caller):
    assert caller.open().uses_tools
    caller.use(name="plain")
    assert not caller.open().uses_tools


@pytest.mark.parametrize("provider", ["openai", "ollama"])  # llama-server ignores it in its other formats
def test_a_schema_binds_the_answer(caller):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    reply = caller.ask(Prompt(CAPITAL.messages, schema=schema | {"additionalProperties": False}))
    assert json.loads(reply.message.content)["city"] in ("Paris", "Rome")


@everywhere
def test_a_model_that_cannot_see_says_so(caller):
    asked = ChatMessage("user", "What is this?", images=(Image("image/png", b"\x89PNG"),))
    assert "cannot see images" in caller.failure(Prompt([asked]))


@on_ollama
def test_ollama_names_the_nearest_model(caller):
    caller.use(name="smoll")
    assert caller.failure().endswith("did you mean ollama:smol?")


@on_ollama
def test_ollama_is_recognised_behind_the_openai_provider(caller):
    caller.use(provider="openai", base_url=f"{caller.choice.base_url}/v1")
    caller.ask(CAPITAL)
    assert "-m ollama:smol" in caller.notices[0]


@everywhere
@pytest.mark.parametrize("effort", ["none", "high"])
def test_a_model_that_cannot_reason_answers_whatever_the_effort(caller, effort):
    caller.use(reasoning_effort=effort)
    assert "Paris" in caller.ask(CAPITAL).message.content
