"""Odd but valid streams are read, and reasoning stays out of the answer."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.models.formats.chat_draft import ChatDraft
from repomaster.daemon.models.protocol import ChatMessage, Prompt, Usage, alternate
from repomaster.shared.report import Silent
from support.model_calls import READ_FILE, question
from support.scripted import calls, say

HI = b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n'
STOP = b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n'
DONE = b"data: [DONE]\n\n"
WHOLE = {"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]}


def deltas(*parts, finish="stop"):
    def step(exchange):
        exchange.start_stream()
        for part in parts:
            exchange.delta(**part)
        exchange.finish(finish)

    return step


ODD = {
    "empty choices first": b'data: {"choices":[],"prompt_filter_results":[]}\n\n' + HI + STOP + DONE,
    "choice without delta": HI + b'data: {"choices":[{"content_filter_results":{}}]}\n\n' + STOP + DONE,
    "nulls": b'data: {"choices":[{"delta":{"content":null,"tool_calls":null}}],"usage":null}\n\n' + HI + STOP,
    "comments": b": keep-alive\n\n" + HI + b": busy\n\n" + STOP + DONE,
    "empty data": b"data:\n\n" + HI + b"data: \n\ndata: null\n\n" + STOP + DONE,
    "no done": HI + STOP,
    "no finish reason": HI + DONE,
    "no last blank line": HI + STOP.rstrip(),
    "crlf": (HI + STOP + DONE).replace(b"\n", b"\r\n"),
    "no space": (HI + STOP + DONE).replace(b"data: ", b"data:"),
    "byte order mark": b"\xef\xbb\xbf" + HI + STOP,
    "data on two lines": HI.replace(b'"choices":', b'"choices":\ndata: ') + STOP,
    "content in parts": HI.replace(b'"Hi"', b'[{"type":"thinking"},{"type":"text","text":"Hi"}]') + STOP,
    "events after done": HI + STOP + DONE + HI,
    "plain json": b"\n\n" + json.dumps(WHOLE, indent=2).encode(),
}


@pytest.mark.parametrize("size", [1, 4096])
@pytest.mark.parametrize("body", ODD.values(), ids=ODD)
def test_an_odd_stream_with_no_content_type_is_read(caller, model, body, size):
    def step(exchange):
        exchange.begin(200, {"Transfer-Encoding": "chunked"})
        for start in range(0, len(body), size):
            exchange.write(body[start : start + size])
        exchange.write(b"")

    model.script(step)
    assert caller.ask().message.content == caller.shown == "Hi"


def test_text_streams_chunk_by_chunk_with_usage(caller, model):
    model.script(say("    a", " b\u2028", "é"))
    assert caller.ask().usage == Usage(11, 7)
    assert caller.chunks == ["    a", " b\u2028", "é"]


@pytest.mark.parametrize(
    "cached", [{"prompt_tokens_details": {"cached_tokens": 5}}, {"prompt_cache_hit_tokens": 5}]
)
def test_cached_tokens_are_reported(caller, model, cached):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, **cached}
    model.script(lambda exchange: exchange.respond(200, {**WHOLE, "usage": usage}))
    assert caller.ask().usage == Usage(9, 1, 5)


@pytest.mark.parametrize("hang_up", [True, False])
def test_a_finished_answer_stands_although_its_body_never_ends(caller, model, hang_up):
    def step(exchange):
        exchange.start_stream()
        exchange.write(HI + STOP + (b"" if hang_up else DONE))
        if hang_up:
            exchange.drop()

    model.script(step)
    assert caller.ask().message.content == "Hi"


def test_a_character_split_between_events_is_joined_and_a_lone_half_is_replaced(caller, model):
    model.script(say("a\ud83d", "\ude00", "\udc00b"))
    assert caller.ask().message.content == caller.shown == "a😀\ufffdb"


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_a_reasoning_field_stays_out_of_the_answer(caller, model, field):
    model.script(deltas({field: "hmm"}, {"content": "42"}))
    assert caller.ask().message == ChatMessage("assistant", "42")
    assert caller.reports == [("Thinking", 0, 0)]


@given(st.data())
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>a < b </thin </think>\n\nUse <think> tags.", "Use <think> tags."),
        ("<thing> is no tag", "<thing> is no tag"),
        ("<th", "<th"),
        ("<think>never closed", ""),
    ],
)
def test_only_a_leading_think_block_is_hidden_however_it_is_split(text, answer, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))) | {0, len(text)})
    shown = []
    draft = ChatDraft(question(), shown.append, Silent())
    for start, stop in itertools.pairwise(cuts):
        draft.read({"choices": [{"delta": {"content": text[start:stop]}}]})
    assert draft.message().content == "".join(shown) == answer


def part(name=None, arguments=None, **rest):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **rest}]}


CALLS = {
    "interleaved": [
        part("a", '{"x"', index=0, id="1"),
        part("b", "{", index=1, id="2"),
        part(None, ": 1}", index=0),
        part(None, "}", index=1),
    ],
    "no index": [part("a", '{"x"', id="1"), part(None, ": 1}"), part("b", "{}", id="2")],
    "no index or id": [part("a", '{"x": 1}', id=""), part("b", "", id="")],
    "one index for all": [part("a", '{"x": 1}', index=0, id="1"), part("b", "{}", index=0, id="2")],
    "name repeated": [part("a", '{"x"', index=0, id="1"), part("a", ": 1}", index=0), part("b", index=1)],
    "arguments as objects": [part("a", {"x": 1}, index=0), part("b", {}, index=1)],
}


@pytest.mark.parametrize("parts", CALLS.values(), ids=CALLS)
def test_tool_calls_are_assembled_even_when_they_end_in_stop(caller, model, parts):
    model.script(deltas(*parts))
    found = caller.ask(question(tools=[READ_FILE])).message.tool_calls
    assert [(call.name, call.arguments) for call in found] == [("a", '{"x": 1}'), ("b", "{}")]
    assert len({call.id for call in found if call.id}) == 2


def answer_the_call(caller):
    first = question(tools=[READ_FILE])
    reply = caller.ask(first).message
    result = ChatMessage("tool", "", tool_call_id=reply.tool_calls[0].id)
    caller.ask(Prompt(alternate([*first.messages, reply, result]), first.tools))


def test_signatures_and_reasoning_go_back_with_the_tool_results(caller, model):
    signature = {"google": {"thought_signature": "abc"}}
    thought = {"reasoning_content": "hmm", "reasoning_details": [{"data": "xyz"}]}
    model.script(deltas(thought, part("a", '{"x": 1}', id="1"), part(extra_content=signature)))
    answer_the_call(caller)
    function = {"name": "a", "arguments": '{"x": 1}'}
    call = {"id": "1", "type": "function", "function": function, "extra_content": signature}
    assert model.requests[1].body["messages"][1:] == [
        {"role": "assistant", "content": None, "tool_calls": [call], **thought},
        {"role": "tool", "content": "(no output)", "tool_call_id": "1"},
    ]


def test_broken_arguments_are_not_sent_back(caller, model):
    model.script(calls(("read_file", '{"path": ')))
    answer_the_call(caller)
    assert model.requests[1].body["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_ollama_behind_the_openai_provider_is_warned_of_once(caller, model):
    model.default = lambda exchange: exchange.respond(200, {**WHOLE, "system_fingerprint": "fp_ollama"})
    caller.ask()
    caller.ask()
    assert len(caller.notices) == 1
    assert "-m ollama:mock-1" in caller.notices[0]
