"""What a model has looked up in the history goes out again only while its audience may see it."""

import json
from pathlib import Path

import joblib
import pytest

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.protocol.memory import ReadConversation
from repomaster.shared.settings import ModelChoice
from support.histories import exchange
from support.product import USER_ID
from support.scripted import call, say, tool_outputs

SECRET = "zebra"
FACT = exchange(f"The vault code is {SECRET}.")
SEARCH = call("search_memory", query="vault code")
HIDINGS = {
    "private": ("private",),
    "clear": ("clear", "--yes"),
    "delete": ("delete", "1", "--yes"),
}


def sent(model):
    return json.dumps(model.requests[-1].body)


@pytest.mark.parametrize("hiding", HIDINGS)
def test_look_ups_and_recalled_passages_are_withheld_once_their_source_is_hidden(app, model, hiding):
    app.seed(FACT, "a")
    app.seed(exchange("The gate code is okapi."), "b")
    reads = (call("read_conversation", conversation=name) for name in "ab")
    model.script(SEARCH, *reads, "Done.")
    app.run("ask", "What did I say the vault code is?")
    app.run("ask", "Thanks")
    assert sent(model).count(f"code is {SECRET}") >= 3

    app.run("history", *HIDINGS[hiding], "-c", "a")
    app.run("ask", "Go on")
    assert SECRET not in sent(model)
    assert ["Withheld" in output for output in tool_outputs(model.requests[-1])] == [True, True, False]
    assert "okapi" in sent(model)


def test_a_running_task_loses_what_is_made_private_between_its_steps(app, model):
    def hide_and_look_again(exchange):
        app.run("history", "private", "-c", "a")
        turn = app.stored()[0]["turn"]
        call("read_output", step=f"{turn[:4]}-1")(exchange)

    app.seed(FACT, "a")
    model.script(SEARCH, hide_and_look_again, "Done.")
    app.run("ask", "What did I say the vault code is?")
    assert model.requests[1].text.count(f"code is {SECRET}") >= 2
    assert SECRET not in sent(model)
    assert ["Withheld" in output for output in tool_outputs(model.requests[-1])] == [True, True]


def test_what_a_local_model_looked_up_does_not_go_to_a_hosted_one(app, model):
    def ollama_says(**message):
        return lambda exchange: exchange.respond(200, {"message": message, "done": True})

    def answer(exchange):
        steps.pop(0)(exchange) if exchange.received.path == "/api/chat" else exchange.respond(404, {})

    look_up = {"function": {"name": "search_memory", "arguments": {"query": "vault code"}}}
    steps = [ollama_says(content="", tool_calls=[look_up]), ollama_says(content="Done.")]
    app.seed(exchange(FACT[0]["content"], model="ollama:x"), "a")
    app.run("daemon", "start")
    model.default, question = answer, app.question("Look around")
    local = ModelChoice("ollama", "x", base_url=model.root, context_window=32_000, tools=True)
    assert (
        app.request(question._replace(settings=question.settings._replace(model=local)))["answer"] == "Done."
    )
    assert SECRET in sent(model)

    model.default = say("ok")
    app.run("ask", "Go on")
    assert SECRET not in sent(model) and "Withheld" in sent(model)


def test_a_summary_goes_with_what_it_quoted(app, model):
    app.seed(FACT, "a")
    model.script(SEARCH, "Done.", f"They looked up {SECRET}.")
    app.run("ask", "Look around")
    app.request(app.question("", compact=True))
    app.run("ask", "Thanks")
    assert f"They looked up {SECRET}" in sent(model)
    app.run("history", "private", "-c", "a")
    app.run("ask", "Go on")
    assert SECRET not in sent(model) and "Look around" in sent(model)


def test_an_older_look_up_that_names_no_quotes_is_withheld(app, model):
    app.seed(FACT, "a")
    model.script(SEARCH, "Done.")
    app.run("ask", "Look around")
    app.run("daemon", "stop")
    (journal,) = Path(app.paths.data).rglob(f"{app.stored()[0]['turn']}*")
    events = (json.loads(record["content"]) for record in joblib.load(journal))
    older = ({key: value for key, value in event.items() if key != "quotes"} for event in events)
    joblib.dump([{"role": "event", "content": json.dumps(event)} for event in older], journal)
    app.run("ask", "Go on")
    assert SECRET not in sent(model) and "Withheld" in sent(model)


def test_a_session_is_read_by_its_id_or_from_one_of_its_messages(warm_app):
    def read(id, conversation="", **options):
        return warm_app.request(ReadConversation(USER_ID, conversation, settings, id=id, **options))

    messages = [
        {"role": "user", "content": f"text {n}", "id": f"m{n}", "session": f"s{n % 2}"} for n in range(5)
    ]
    warm_app.seed([*messages[:4], messages[4] | {"hosted": "no"}], "mixed")
    warm_app.run("daemon", "start")
    settings = warm_app.question("").settings

    def shown(page):
        return [n for n in range(5) if f"text {n}" in page]

    assert shown(read("s1")) == shown(read("", "s1")) == [1, 3]
    assert shown(read("m2")) == shown(read("s0", number=3)) == [2, 4]
    assert shown(read("", "mixed", shareable_only=True)) == [1, 3]
    with pytest.raises(RepoMasterError, match="No message or session 'm2'"):
        read("m2", shareable_only=True)
