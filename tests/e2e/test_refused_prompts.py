"""What a provider refuses in one turn does not fail the turns after it."""

import json

import pytest

from support.scripted import APIS, call, fail, say

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + b"wide" * 30
ENCODED = "iVBORw0KGgo"
TOO_WIDE = fail(400, "At least one of the image dimensions exceed max allowed size: 8000 pixels")
FILTERED = fail(400, "The prompt triggered our content management policy.", code="content_filter")
UNEXPLAINED = fail(400, "Invalid request.")


@pytest.fixture
def app(warm_app):
    (warm_app.work / "wide.png").write_bytes(PNG)
    return warm_app


def refusing(model, content, refusal):
    model.default = lambda e: (refusal if content in json.dumps(e.received.body) else say("ok"))(e)


def requests_for(app, model, *arguments):
    before = len(model.requests)
    assert app.run("ask", *arguments).stdout == "ok\n"
    return len(model.requests) - before


@pytest.mark.parametrize(
    ("api", "refusal"), [*((api, TOO_WIDE) for api in APIS), ("chat", fail(413, "request_too_large"))]
)
def test_a_refused_image_is_not_sent_again_and_the_advice_is_to_change_it(app, model, api, refusal):
    app.env["OPENAI_BASE_URL"] = model.url_for(api)
    refusing(model, ENCODED, refusal)
    error = app.run("ask", "-f", "wide.png", "What is on this map?", status=1).stderr
    assert "smaller" in error and "retry" not in error

    assert requests_for(app, model, "Never mind") == 1
    assert "What is on this map?" in model.requests[-1].text


@pytest.mark.parametrize("refusal", [TOO_WIDE, UNEXPLAINED], ids=["named", "unexplained"])
def test_an_image_that_another_model_took_is_left_out_only_for_the_one_that_refuses_it(app, model, refusal):
    app.run("ask", "-m", "openai:lenient", "-f", "wide.png", "What is this?")
    refusing(model, ENCODED, refusal)
    assert [requests_for(app, model, "And now?") for _ in range(2)] == [2, 1]

    model.default = say("ok")
    app.run("ask", "-m", "openai:lenient", "Its colour?")
    assert ENCODED in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize(
    "crash", [fail(500, "Internal error", {"retry-after-ms": "1"}), fail(502, "", {"retry-after-ms": "1"})]
)
def test_an_image_that_brings_the_server_down_is_left_out_of_later_questions(app, model, crash):
    refusing(model, ENCODED, crash)
    app.run("ask", "-f", "wide.png", "What is this?", status=1)
    assert "earlier image, so that is left out" in app.run("ask", "Never mind").stderr
    assert requests_for(app, model, "And now?") == 1


@pytest.mark.parametrize("refusal", [FILTERED, UNEXPLAINED], ids=["filtered", "unexplained"])
@pytest.mark.parametrize("place", ["question", "step"])
def test_refused_text_is_left_out_and_the_rest_of_the_history_stays(app, model, refusal, place):
    app.run("ask", "My cat is called Mog")
    (app.work / "notes").write_text("taboo")
    refusing(model, "taboo", refusal)
    model.script(*[call("read_file", path="notes")] * (place == "step"))
    error = app.run("ask", "taboo" if place == "question" else "Read my notes", status=1).stderr
    assert "retry" not in error

    assert [requests_for(app, model, "Something else") for _ in range(2)] == [2, 1]
    assert "Mog" in model.requests[-1].text


def test_a_refusal_that_had_another_cause_loses_nothing(app, model):
    model.default = UNEXPLAINED
    for question in ("The first question", "The second"):
        app.run("ask", question, status=1)
    model.default = say("ok")
    assert requests_for(app, model, "Try again") == 1
    assert "The first question" in model.requests[-1].text and "The second" in model.requests[-1].text
