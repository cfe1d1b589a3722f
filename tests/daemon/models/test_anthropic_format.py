import json

import pytest

from repomaster.daemon.models.protocol import ChatMessage, Prompt, Usage
from support.model_calls import READ_FILE, question
from support.scripted import fail

CACHED = {"cache_control": {"type": "ephemeral"}}
START = {
    "input_tokens": 3,
    "cache_read_input_tokens": 90,
    "cache_creation_input_tokens": 7,
    "output_tokens": 1,
}


@pytest.fixture(autouse=True)
def anthropic(caller, model):
    caller.use(provider="anthropic", base_url=model.root)
    model.default = message(text("ok"))


def text(*parts):
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": part} for part in parts]


def message(*blocks, stop="end_turn", error=None):
    def step(exchange):
        def send(kind, **fields):
            exchange.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

        exchange.start_stream()
        send("message_start", message={"type": "message", "content": [], "stop_reason": None, "usage": START})
        send("ping")
        for index, (block, deltas) in enumerate(blocks):
            send("content_block_start", index=index, content_block=block)
            for delta in deltas:
                send("content_block_delta", index=index, delta=delta)
            send("content_block_stop", index=index)
        if error:
            send("error", error={"type": error, "message": "Overloaded"})
        elif stop:
            send("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 12})
            send("message_stop")
        exchange.write(b"")

    return step


def test_a_turn_streams_and_marks_its_stable_prefix_for_the_cache(caller, model):
    model.script(message(text("Hel", "lo")))
    roles = {"system": "rules", "user": "before", "assistant": "reply"}
    reply = caller.ask(Prompt([*map(ChatMessage, roles, roles.values()), ChatMessage("user", "now")]))
    assert (caller.chunks, reply.usage) == (["Hel", "lo"], Usage(100, 12, 90))
    sent = model.requests[0]
    assert (sent.path, sent.headers["anthropic-version"]) == ("/v1/messages", "2026-10-21")
    assert sent.body["max_tokens"] > 0
    assert sent.body["system"] == [{"type": "text", "text": "rules", **CACHED}]
    assert sent.body["messages"][1:] == [
        {"role": "assistant", "content": [{"type": "text", "text": "reply", **CACHED}]},
        {"role": "user", "content": [{"type": "text", "text": "now"}]},
    ]


def test_tool_calls_go_back_with_their_signed_thinking(caller, model):
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    uses = [{"type": "tool_use", "id": name, "name": "read_file", "input": {}} for name in "ab"]
    model.script(
        message(
            (thinking, [{"thinking": "hm"}, {"thinking": "m"}, {"signature": "sig"}]),
            (uses[0], [{"partial_json": '{"path":'}, {"partial_json": ' "x"}'}]),
            (uses[1], []),
            stop="tool_use",
        )
    )
    first = question(tools=[READ_FILE])
    reply = caller.ask(first).message
    assert caller.chunks == []
    results = [ChatMessage("tool", "text", tool_call_id=call.id) for call in reply.tool_calls]
    caller.ask(Prompt([*first.messages, reply, *results], first.tools))
    body = model.requests[1].body
    assert body["tools"][0]["input_schema"] == READ_FILE.parameters
    _, assistant, user = body["messages"]
    assert assistant["content"] == [
        {"type": "thinking", "thinking": "hmm", "signature": "sig"},
        {**uses[0], "input": {"path": "x"}},
        uses[1],
    ]
    assert [block["tool_use_id"] for block in user["content"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ({"stop": "max_tokens"}, "length limit"),
        ({"stop": "model_context_window_exceeded"}, "length limit"),
        ({"stop": "refusal"}, "content filter"),
        ({"stop": "pause_turn"}, "stopped early"),
        ({"stop": None}, "cut off"),
        ({"error": "overloaded_error"}, "Overloaded"),
    ],
)
def test_an_abnormal_ending_fails(caller, model, ending, cause):
    model.script(message(text("Half"), **ending))
    assert cause in caller.failure()
    assert (caller.shown, len(model.requests)) == ("Half", 1)


def test_overload_before_any_text_is_retried(caller, model):
    model.script(fail(529, "Overloaded"), message(error="overloaded_error"))
    assert caller.ask().message.content == "ok"
    assert len(caller.notices) == 2


def test_a_whole_message_is_read(caller, model):
    whole = {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    model.script(lambda exchange: exchange.respond(200, whole))
    assert caller.ask().message.content == "Hi"


def test_a_gateway_that_refuses_cache_marks_gets_none(caller, model):
    model.script(fail(400, "cache_control: Extra inputs are not permitted"))
    caller.ask(question(tools=[READ_FILE]))
    assert ["cache_control" in str(sent.body) for sent in model.requests] == [True, False]


def test_the_older_version_serves_a_temperature_and_a_gateway_that_knows_no_other(caller, model):
    caller.use(temperature=0.5)
    caller.ask()
    caller.use(temperature=None)
    model.script(fail(400, 'anthropic-version: "2026-10-21" is not a valid version'))
    caller.ask()
    sent = [(each.headers["anthropic-version"], each.body.get("temperature")) for each in model.requests]
    assert sent == [("2023-06-01", 0.5), ("2026-10-21", None), ("2023-06-01", None)]


def test_an_unknown_model_names_the_nearest(caller, model):
    model.pages["/v1/models?limit=1000"] = (200, {"data": [{"id": "mock-2"}]})
    model.script(fail(404, "model: mock-1", type="not_found_error"))
    assert caller.failure().endswith("did you mean anthropic:mock-2?")
