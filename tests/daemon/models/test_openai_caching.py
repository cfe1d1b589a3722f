"""Cache breakpoints and phases, which OpenAI's newer models want."""

import json

import pytest

from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall
from support.scripted import fail


def conversation(turns):
    messages = [ChatMessage("system", "Be brief.")]
    for n in range(turns):
        messages += [ChatMessage("user", f"q{n}"), ChatMessage("assistant", f"a{n}")]
    return Prompt([*messages, ChatMessage("user", f"Recalled passages. q{turns}")])


def marked(request):
    items = request.body.get("input") or request.body["messages"]
    parts = [part for item in items if isinstance(item.get("content"), list) for part in item["content"]]
    return [part["text"] for part in parts if part.get("prompt_cache_breakpoint") == {"mode": "explicit"}]


@pytest.mark.parametrize("api", ["responses", "chat"])
@pytest.mark.parametrize("name", ["gpt-5.6-sol", "gpt-6"])
def test_each_request_repeats_the_breakpoint_that_the_last_one_wrote(caller, model, api, name):
    caller.use(provider="azure", base_url=model.root, api=api, name=name)
    caller.ask(conversation(3))
    caller.ask(conversation(4))
    assert [*map(marked, model.requests)] == [["Be brief.", "q1", "q2"], ["Be brief.", "q2", "q3"]]
    assert json.dumps(model.requests[0].body).count("Be brief.") == 1


@pytest.mark.parametrize("name", ["gpt-5.5", "gpt-35-turbo", "gpt-oss-120b"])
def test_older_models_get_none(caller, model, name):
    caller.use(api="responses", name=name)
    caller.ask(conversation(3))
    assert not marked(model.requests[0]) and model.requests[0].body["instructions"] == "Be brief."


@pytest.mark.parametrize("field", ["prompt_cache_breakpoint", "phase"])
def test_a_server_that_refuses_the_field_is_asked_without_it(caller, model, field):
    caller.use(api="responses", name="gpt-5.6")
    model.script(fail(400, f"Unknown parameter: 'input[1].{field}'."))
    caller.ask(conversation(2))
    assert [f'"{field}"' in json.dumps(request.body) for request in model.requests] == [True, False]


def test_earlier_replies_keep_their_phase(caller, model):
    step = ChatMessage("assistant", "Looking.", (ToolCall("c1", "read_file", "{}"),))
    caller.use(api="responses", name="gpt-5.4")
    caller.ask(Prompt([*conversation(1).messages, step, ChatMessage("tool", "text", tool_call_id="c1")]))
    phases = {item["content"]: item["phase"] for item in model.requests[0].body["input"] if "phase" in item}
    assert phases == {"a0": "final_answer", "Looking.": "commentary"}
