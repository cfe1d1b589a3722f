"""An oddity costs no answer that arrives whole, and a lost tool call is never a success."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.models.faults import Fault
from repomaster.daemon.models.formats import FORMATS, draft
from repomaster.daemon.models.transport import events
from repomaster.shared.report import Silent
from support.model_calls import READ_FILE, question
from support.scripted import APIS, say

WITH_TOOLS = question(tools=[READ_FILE])
NOISE = [
    ": waiting",
    "keep-alive",
    '"ping"',
    "17",
    "[]",
    "{still: working}",
    '{"choices": 3, "usage": "soon", "error": null}',
    '{"choices": [null, {"delta": "x", "finish_reason": 0}], "usage": {"prompt_tokens": "many"}}',
    '{"choices": [{"delta": {"reasoning_content": [], "tool_calls": "none", "refusal": false}}]}',
    '{"type": "content_block_delta", "index": null, "delta": null}',
    '{"type": "response.output_item.added", "output_index": 9, "item": "x"}',
    '{"type": ["new"]}',
]


@pytest.mark.parametrize("api", APIS)
def test_events_of_an_unexpected_shape_are_passed_over(caller, model, api):
    def step(exchange):
        exchange.start_stream()
        for noise in NOISE:
            exchange.write(f"data: {noise}\n\n".encode())
            exchange.delta(content="a")
        exchange.finish()

    model.script(step)
    caller.use(api=api)
    assert caller.ask().message.content == "a" * len(NOISE)


KEYS = """choices delta message content text tool_calls function name arguments id index usage reasoning_details
type item response output output_index content_block partial_json thinking signature done status"""
KINDS = """content_block_start content_block_delta message message_delta tool_use thinking text reasoning
function_call response.output_item.done response.output_text.delta response.completed"""
keys, kinds = st.sampled_from(KEYS.split()), st.sampled_from(KINDS.split())
values = st.recursive(
    st.none() | st.booleans() | st.floats() | kinds,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.parametrize("api", FORMATS)
@given(st.lists(st.tuples(kinds, st.dictionaries(keys, values, max_size=5)), max_size=4))
def test_no_json_crashes_a_reader(api, stream):
    reader = FORMATS[api].draft(WITH_TOOLS, lambda text: None, Silent(), False)
    try:
        for kind, event in stream:
            reader.read({"type": kind} | event)
        assert isinstance(reader.message().content, str)
    except Fault as fault:
        assert fault.detail


def raw(body):
    return lambda exchange: exchange.respond(200, body.encode())


def chunk(delta, index=0, finish=None):
    return f"data: {json.dumps({'choices': [{'index': index, 'delta': delta, 'finish_reason': finish}]})}\n\n"


STOP = chunk({}, finish="stop")


@pytest.mark.parametrize(
    "body",
    [
        chunk({"content": 4}) + chunk({"content": {"text": "2"}}) + STOP,
        (chunk({"content": "4"}) + chunk({"content": "2"}) + STOP).replace("\n\n", "\n"),
        "data: " + chunk({"content": "42"}) + STOP,
        chunk({"content": "42"}) + STOP + 'data: {"usage": {"prom\n\n',
    ],
)
def test_text_in_an_unusual_wrapping_is_read(caller, model, body):
    model.script(raw(body))
    assert caller.ask().message.content == "42"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("The user asks.\n</think>\n\nParis.", "Paris."),
        ("Hmm.</think>Paris.", "Paris."),
        ('Say "Paris"</think> Paris.', "Paris."),
        ("Hmm. [/THINK] Paris.", "Paris."),
        ("<thought>Hmm.</thought>Paris.", "Paris."),
        ("End it with `</think>`.", None),
        ('Split at "</think>".', None),
        ("Like so:\n```\n</think>\n```", None),
        ("Put it in <think> and </think>.", None),
    ],
)
def test_reasoning_with_only_a_closing_tag_is_not_part_of_the_answer(caller, model, api, text, answer):
    caller.use(api=api)
    model.script(say(*text))
    assert caller.ask().message.content == (answer or text)


def test_a_tag_that_the_user_asks_about_stays(caller, model):
    model.script("The </think> tag ends it.", "<thinking>a</thinking>b")
    assert caller.ask(question("What ends a think block?")).message.content == caller.shown
    assert caller.ask(question("Use <thinking> tags")).message.content == "<thinking>a</thinking>b"


def test_once_a_template_is_known_to_open_the_block_its_reasoning_is_not_even_shown(caller, model):
    model.script(say("Hmm</think>A"), say("Hmm</th", "ink>\n\nB", "C"), say("D", "E"), say("F", "G"))
    shown = [(caller.ask(), caller.chunks)[1] for _ in range(4)]
    assert shown[1:] == [["B", "C"], ["DE"], ["F", "G"]]


CALL = '{"name": "read_file", "arguments": {"path": "a"}}'


@pytest.mark.parametrize("api", APIS)
def test_calls_left_in_the_text_are_made(caller, model, api):
    caller.use(api=api)
    second = CALL.replace('"a"', '"b"')
    model.script(f"Looking.\n<tool_call>\n{CALL}\n</tool_call><tool_call>{second}")
    reply = caller.ask(WITH_TOOLS).message
    assert (reply.content, [call.parsed["path"] for call in reply.tool_calls]) == ("Looking.", ["a", "b"])


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{CALL[:-1]}</tool_call>",
        "<tool_call>\n<function=read_file>\n<parameter=path>a</parameter>\n</function>\n</tool_call>",
        "<tool_call>read_file<arg_key>path</arg_key><arg_value>a</arg_value></tool_call>",
        f"[TOOL_CALLS][{CALL}]",
        f"<|python_tag|>{CALL}",
        '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>{"path": "a"}',
        'I will look. <function_calls><invoke name="read_file">',
        '<|channel|>commentary to=functions.read_file <|message|>{"path": "a"}',
        CALL,
        f"```json\n{CALL}\n```",
    ],
)
def test_a_call_in_the_text_that_is_not_certain_fails(caller, model, text):
    model.script(text, text)
    assert "wrote a tool call as text" in caller.failure(WITH_TOOLS)
    assert caller.ask().message.content == text  # with no tools on offer it is only text


@pytest.mark.parametrize(
    "text", [f"Qwen writes `<tool_call>{CALL}</tool_call>`.", f"So:\n```\n<tool_call>{CALL}</tool_call>\n```"]
)
def test_a_quoted_call_is_text(caller, model, text):
    model.script(text)
    reply = caller.ask(WITH_TOOLS).message
    assert (reply.content, reply.tool_calls) == (text, ())


def part(path=None, name="read_file", **rest):
    function = {"name": name, "arguments": json.dumps({"path": path}) if path else ""}
    return {"tool_calls": [{"function": function, **rest}]}


CALLS = {
    "second choice": (chunk({"content": "Hm"}, 0, "stop") + chunk(part("a"), 1, "tool_calls"), "a"),
    "second choice, whole": (
        json.dumps({"choices": [{"message": {"content": "Hm"}}, {"message": part("a", id="1")}]}),
        "a",
    ),
    "old field": (chunk({"function_call": part("a")["tool_calls"][0]["function"]}) + STOP, "a"),
    "twice under one id": (chunk(part("a", id="1", index=0)) * 2 + STOP, "a"),
    "twice, two indexes": (chunk(part("a", id="1", index=0)) + chunk(part("a", id="1", index=1)) + STOP, "a"),
    "two under one id": (chunk(part("a", id="1", index=0)) + chunk(part("b", id="1", index=0)) + STOP, "ab"),
    "one index, no id": (chunk(part("a", index=0)) + chunk(part("b", index=0)) + STOP, "ab"),
    "equal, no id": (chunk(part("a", index=0)) * 2 + STOP, "aa"),
    "name, then arguments": (
        "".join(chunk(part(index=0)) + chunk(part(path, None, index=0)) for path in "ab") + STOP,
        "ab",
    ),
    "name again at the end": (chunk(part("a", index=0, id="1")) + chunk(part(index=0, id="1")) + STOP, "a"),
}


@pytest.mark.parametrize(("body", "paths"), CALLS.values(), ids=CALLS)
def test_each_call_is_made_once_under_an_id_of_its_own(caller, model, body, paths):
    model.script(raw(body))
    found = caller.ask(WITH_TOOLS).message.tool_calls
    assert [call.parsed["path"] for call in found] == list(paths)
    assert len({call.id for call in found if call.id}) == len(paths)


@pytest.mark.parametrize("api", APIS)
def test_a_call_that_is_repeated_under_its_id_is_made_once_in_every_format(caller, model, api):
    def step(exchange):
        exchange.start_stream()
        for index in range(2):
            exchange.delta(**part("a", id="1", index=index))
        exchange.finish("tool_calls")

    model.script(step)
    caller.use(api=api)
    assert len(caller.ask(WITH_TOOLS).message.tool_calls) == 1


@pytest.mark.parametrize("lost", [chunk({}, finish="tool_calls"), chunk(part("a", None)) + STOP])
def test_a_call_that_the_server_lost_is_no_success(caller, model, lost):
    model.script(raw(chunk({"content": "I will read it."}) + lost))
    assert "tool call" in caller.failure(WITH_TOOLS)


@pytest.mark.parametrize("provider", ["openai", "lmstudio", "lab"])
@pytest.mark.parametrize(
    "document",
    [
        {"error": "Unexpected endpoint or method. (POST /chat/completions). Returning 200 anyway"},
        {"detail": "Not Found"},
        {"code": 10404, "msg": "nothing here", "success": False},
    ],
)
def test_a_wrong_path_that_is_answered_with_200_gets_the_advice_about_v1(caller, model, provider, document):
    caller.use(provider=provider, base_url=model.root)
    model.script(raw(json.dumps(document)))
    failure = caller.failure(question("long " * 2000))
    assert "often ends in /v1" in failure
    assert ("[providers.lab]" if provider == "lab" else f"{provider.upper()}_BASE_URL") in failure


def endless(first, then, status=200, kind="application/json"):
    def step(exchange):
        exchange.begin(status, {"Transfer-Encoding": "chunked", "Content-Type": kind})
        for data in itertools.chain([first], itertools.repeat(then)):
            exchange.write(data.encode())

    return step


FILLER = "x" * 10_000


def forever(**delta):
    def step(exchange):
        exchange.start_stream()
        while True:
            exchange.delta(**delta)

    return step


@pytest.mark.parametrize(
    ("api", "step"),
    [
        ("chat", endless('{"choices": "', FILLER)),
        ("chat", endless('data: {"choices": "', FILLER)),
        ("chat", endless('{"message": "', FILLER, kind="application/x-ndjson")),
        ("chat", forever(reasoning_details=[{"text": FILLER}])),
        *((api, forever(content=FILLER)) for api in APIS),
        *((api, forever(**part(FILLER, id="1"))) for api in APIS),
        *((api, forever(reasoning_content=FILLER)) for api in ("chat", "anthropic")),
    ],
)
def test_an_endless_reply_is_cut_at_the_limit(caller, model, monkeypatch, api, step):
    for module in (draft, events):
        monkeypatch.setattr(module, "MAX_REPLY_SIZE", 200_000)
    caller.use(api=api)
    model.script(step)
    assert "sent more than 32 MiB" in caller.failure()
    assert len(caller.shown) <= 200_000


def test_an_endless_error_is_read_only_in_part(caller, model):
    model.script(endless("No.", FILLER, status=400))
    assert "HTTP 400: No.xxx" in caller.failure()
