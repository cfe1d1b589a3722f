"""The setting for reasoning effort."""

import pytest

from repomaster.daemon.models.formats import ollama
from repomaster.daemon.models.quirks import Quirks
from repomaster.shared.llm_config import get_llm_config, model_from
from repomaster.shared.settings import ModelChoice
from support.model_calls import question
from support.scripted import fail


@pytest.mark.parametrize(
    ("api", "effort", "key", "sent"),
    [
        ("chat", "high", "reasoning_effort", "high"),
        ("responses", "xhigh", "reasoning", {"effort": "xhigh"}),
        ("anthropic", "minimal", "output_config", {"effort": "low"}),
        ("anthropic", "none", "thinking", {"type": "disabled"}),
    ],
)
def test_each_format_has_its_own_word_for_it(caller, model, api, effort, key, sent):
    caller.use(api=api, base_url=model.url_for(api))
    caller.ask()
    assert key not in model.requests[-1].body
    caller.use(reasoning_effort=effort)
    caller.ask()
    assert model.requests[-1].body[key] == sent


@pytest.mark.parametrize(("effort", "think"), [("", None), ("none", False), ("medium", "medium")])
def test_ollama_is_told_how_much_to_think(effort, think):
    body = ollama.request(ModelChoice("ollama", "m"), question(effort=effort), Quirks()).body
    assert body.get("think") == think


def test_a_refused_level_is_dropped_with_a_notice_and_costs_no_other_level_or_the_schema(caller, model):
    caller.use(api="anthropic", base_url=model.url_for("anthropic"), reasoning_effort="max")
    model.script(fail(400, "output_config.effort: this model does not support 'max'"))
    caller.ask(question(schema={"type": "string"}))
    assert [*model.requests[-1].body["output_config"]] == ["format"] and "`max`" in caller.notices[0]
    caller.use(reasoning_effort="high")
    caller.ask()
    assert model.requests[-1].body["output_config"] == {"effort": "high"}
    caller.ask(question(background=True))
    assert "output_config" not in model.requests[-1].body


def test_the_python_api_keeps_it(monkeypatch):
    monkeypatch.setenv("REPOMASTER_REASONING_EFFORT", "high")
    assert model_from(get_llm_config("ollama:m")).reasoning_effort == "high"


def test_the_environment_beats_the_file(app, model):
    app.configure('reasoning_effort = "Low"\n')
    for env, sent in [({}, "low"), ({"REPOMASTER_REASONING_EFFORT": "HIGH"}, "high")]:
        app.run("ask", "q", env=env)
        assert model.requests[-1].body["reasoning_effort"] == sent
    assert "high" in app.run("ask", "q", env={"REPOMASTER_REASONING_EFFORT": "hihg"}, status=2).stderr
