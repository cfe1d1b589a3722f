"""Earlier steps reach each provider in a form that it accepts, whoever took them."""

import itertools
import json
import re
from dataclasses import replace

import pytest

from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall
from support.model_calls import READ_FILE, answered, question
from support.product import Product
from support.scripted import APIS, binding, calls, fail, say

ASKED = ChatMessage("user", "Go.")
THINK_AND_CALL = calls(("read_file", '{"path": "a"}'), reasoning="private thought")


def step(caller, messages):
    return caller.ask(Prompt(messages, [READ_FILE])).message


def foreign(*ids):
    return answered(ChatMessage("assistant", "", tuple(ToolCall(each, "read_file", "{}") for each in ids)))


def thinking_turns(sent):
    return [turn["content"][0]["type"] == "thinking" for turn in sent.body["messages"][1::2]]


def test_signed_thinking_goes_back_only_while_its_prefix_stands(caller, model):
    caller.use(provider="anthropic")
    model.default = binding(THINK_AND_CALL)
    messages = [ChatMessage("system", "Monday"), ASKED]
    for _ in range(4):
        messages += answered(step(caller, messages))
    assert thinking_turns(model.requests[-1]) == [True, True, True]

    messages[5] = replace(messages[5], content="[trimmed]")  # the second result
    for _ in range(2):
        messages += answered(step(caller, messages))
    assert thinking_turns(model.requests[-1]) == [True, True, False, False, True]

    step(caller, [ChatMessage("system", "Tuesday"), *messages[1:]])
    assert not any(thinking_turns(model.requests[-1]))
    assert len(model.requests) == 7


def test_interleaved_blocks_go_back_in_their_order(caller, model):
    def interleaved(exchange):
        exchange.start_stream()
        for number in "12":
            exchange.delta(reasoning_content=f"thought {number}")
            exchange.delta(content=f"text {number}")
            exchange.delta(tool_calls=[{"id": number, "function": {"name": "read_file", "arguments": "{}"}}])
        exchange.finish("tool_calls")

    caller.use(provider="anthropic")
    model.script(interleaved)
    step(caller, [ASKED, *answered(step(caller, [ASKED]))])
    blocks = model.requests[1].body["messages"][1]["content"]
    said = [block.get("thinking") or block.get("text") or block["id"] for block in blocks]
    assert said == ["thought 1", "text 1", "1", "thought 2", "text 2", "2"]


@pytest.mark.parametrize(("first", "then"), list(itertools.product(APIS, APIS)))
@pytest.mark.parametrize("name", ["mock-1", "another"])
def test_reasoning_goes_back_only_to_its_maker(caller, model, first, then, name):
    model.script(THINK_AND_CALL)
    caller.use(api=first)
    reply = step(caller, [ASKED])
    reply = replace(reply, echo=json.loads(json.dumps(reply.echo)))  # as the journal keeps it
    caller.use(api=then, name=name)
    step(caller, [ASKED, *answered(reply)])
    sent = model.requests[1]
    assert bool(re.search("private thought|signed", json.dumps(sent.body))) == (
        first == then and name == "mock-1"
    )
    assert not re.search("maker|seal", json.dumps(sent.body))
    assert [message["role"] for message in sent.messages] == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    ("api", "refusal"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("responses", "The encrypted content for item rs_1 could not be verified."),
        ("chat", "property 'reasoning_content' is unsupported"),
    ],
)
def test_reasoning_that_is_refused_all_the_same_is_left_out(caller, model, api, refusal):
    caller.use(api=api)
    model.script(THINK_AND_CALL, fail(400, refusal))
    step(caller, [ASKED, *answered(step(caller, [ASKED]))])
    has_it = [bool(re.search("private thought|signed", json.dumps(sent.body))) for sent in model.requests]
    assert has_it == [False, True, False]


@pytest.mark.parametrize("api", APIS)
def test_no_id_goes_back_twice_or_in_a_shape_that_a_server_refuses(caller, model, api):
    caller.use(api=api)
    history = [ASKED, *foreign("call_0", "call_0"), *foreign("call_0", "functions.read:1", "x" * 200, "")]
    step(caller, history[:4])
    step(caller, history)
    before, ids = (
        [c["id"] for m in sent.messages for c in m.get("tool_calls", ())] for sent in model.requests
    )
    assert len(set(ids)) == 6 and all(re.fullmatch(r"[\w-]{1,40}", each) for each in ids)
    assert [m["tool_call_id"] for m in model.requests[1].messages if m["role"] == "tool"] == ids
    assert ids[:2] == before


def mistral(messages):
    for before, message in itertools.pairwise(messages):
        if (before["role"], message["role"]) == ("tool", "user"):
            return "Unexpected role 'user' after role 'tool'"
        if not re.fullmatch("[a-zA-Z0-9]{9}", message.get("tool_call_id", "a" * 9)):
            return "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9."
    return ""


def deepseek(messages):
    lacking = any("reasoning_content" not in each for each in messages if each["role"] == "assistant")
    return "The `reasoning_content` in the thinking mode must be passed back to the API." * lacking


def kimi(messages):
    lacking = any(not each.get("reasoning_content") for each in messages if "tool_calls" in each)
    return "thinking is enabled but reasoning_content is missing in assistant tool call message" * lacking


def gemini(messages):
    lacking = any("extra_content" not in each["tool_calls"][0] for each in messages if "tool_calls" in each)
    return "Function call is missing a thought_signature in functionCall parts." * lacking


@pytest.mark.parametrize(
    ("provider", "objection", "refused"),
    [
        ("mistral", mistral, 0),
        ("deepseek", deepseek, 0),
        ("gemini", gemini, 0),
        ("gateway", mistral, 2),
        ("gateway", deepseek, 1),
        ("gateway", kimi, 2),
        ("gateway", gemini, 1),
    ],
)
def test_a_strict_server_gets_what_it_demands_and_a_gateway_teaches_it_once(
    caller, model, provider, objection, refused
):
    def strict(exchange):
        message = objection(exchange.received.messages)
        (fail(400, message) if message else say("ok"))(exchange)

    model.default = strict
    caller.use(provider=provider)
    history = [
        ASKED,
        ChatMessage("assistant", "Gone."),
        ASKED,
        *foreign("call_0"),
        ChatMessage("user", "And?"),
    ]
    assert [step(caller, history).content for _ in range(2)] == ["ok", "ok"]
    assert len(model.requests) == refused + 2
    assert model.requests[-1].messages[-1] == {"role": "user", "content": "And?"}


def test_openrouters_reasoning_fragments_are_merged_into_their_blocks(caller, model):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1"}
    sealed = [{"type": "reasoning.encrypted", "index": 1, "data": data} for data in ("one", "two")]
    fragments = [
        {**text, "index": 0, "text": "Let", "signature": ""},
        {"type": "reasoning.summary", "index": 1, "summary": "In "},
        {**text, "index": 0, "text": " me"},
        {"type": "reasoning.summary", "index": 1, "summary": "short"},
        {**text, "index": 0, "signature": "sig", "text": None},
        *sealed,
    ]

    def fragmented(exchange):
        exchange.start_stream()
        for fragment in fragments:
            exchange.delta(reasoning_details=[fragment])
        exchange.delta(tool_calls=[{"id": "1", "function": {"name": "read_file"}}])
        exchange.finish("tool_calls")

    model.script(fragmented)
    steps = answered(step(caller, [ASKED]))
    step(caller, [ASKED, *steps])
    assert model.requests[1].messages[1]["reasoning_details"] == [
        {**text, "index": 0, "text": "Let me", "signature": "sig"},
        {"type": "reasoning.summary", "index": 1, "summary": "In short"},
        *sealed,
    ]
    step(caller, [ChatMessage("user", "Another prefix"), *steps])
    assert "reasoning_details" not in model.requests[2].messages[1]


def test_each_request_has_a_cache_mark_where_an_earlier_one_left_an_entry(caller, model):
    def marked(messages):
        step(caller, [ChatMessage("system", "rules"), *messages])
        body = model.requests[-1].body
        assert json.dumps(body).count("cache_control") <= 4 and "cache_control" in body["system"][0]
        return {at for at, turn in enumerate(body["messages"]) if "cache_control" in turn["content"][-1]}

    caller.use(provider="anthropic")
    done = ChatMessage("assistant", "Done.")
    task = [ASKED, done, ASKED, *foreign(*map(str, range(30))), *foreign("last")]
    assert marked(task[:3]) == {1, 2}
    assert marked(task[:-2]) == {1, 2, 4}  # too many blocks lie between 2 and 4 for the server to look back
    assert marked(task) == {1, 4, 6}
    assert marked([*task, done, ASKED]) == {1, 7, 8}
    caller.ask(question(background=True))
    assert "cache_control" not in json.dumps(model.requests[-1].body)


def test_a_task_outlives_its_trimming_and_goes_on_in_a_follow_up(tmp_path, model):
    with Product(tmp_path / "product", model.url_for("anthropic")) as app:
        for number in range(14):
            (app.work / f"{number}.txt").write_text(f"line of file {number}\n" * 1500)
            model.script(binding(calls(("read_file", f'{{"path": "{number}.txt"}}'), reasoning="next")))
        app.configure("context_window = 40000")
        model.default = binding(say("Done."))
        app.run("ask", "Read them all")
        app.run("ask", "And now?")
    assert len(model.requests) == 16  # none was refused
    assert all(thinking_turns(model.requests[3])) and not all(thinking_turns(model.requests[14]))
