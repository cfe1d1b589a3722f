"""A text is planted through every feature, and looked for in every file after each way of erasing.

A new store of users' words belongs in `plant`.
"""

import shutil

import pytest

from support.histories import chatter
from support.product import Product, wait_for
from support.projects import make_repository
from support.remains import holding
from support.scripted import ScriptedModel, call, fail, say
from support.terminal import Chat, Terminal
from support.transcripts import ClaudeSession, append
from support.website import Reply, Website, article

SECRET = "zq7xkumquat9vw"
# What each feature plants is the secret with the feature's name, so that a failure says which it was.
FEATURES = (
    "question",
    "answer",
    "attachment",
    "stdin",
    "instructions",
    "command",
    "output",
    "overwritten",
    "written",
    "page",
    "summary",
    "typed",
    "attaching",
    "own",
    "imported",
    "transcript",
    "note",
    "remembered",
)
NOTES = {"note", "remembered"}  # they belong to no conversation


def planted(feature):
    return f"{SECRET}{feature}"


def left(app):
    return {feature: files for feature in FEATURES if (files := holding(app, planted(feature)))}


def plant(app, model, site):
    make_repository(app.work, {"settings.txt": planted("overwritten"), "data.txt": planted("output")})
    (app.work / "attached.txt").write_text(planted("attachment"))
    main = ("-c", "main")

    model.script(call("remember", text=planted("remembered")), "Noted.")
    app.run("ask", *main, "remember it")
    model.script(f"I see {planted('answer')}")
    app.run("ask", *main, "-f", "attached.txt", f"keep {planted('question')}", input=planted("stdin"))
    model.script(
        call("run_command", command=f"cat data.txt # {planted('command')}"),
        call("edit_file", path="settings.txt", old=planted("overwritten"), new=planted("written")),
        call("fetch_page", url=f"{site.url}/page"),
        "Done.",
    )
    app.run("ask", *main, "--yes", "-s", planted("instructions"), f"work, with {site.url}/page")
    model.script(fail(400, f"cannot take {planted('question')}"))  # a failure is what gets logged
    app.run("ask", *main, "again", status=1)

    with Terminal([app.executable, "chat", *main], app.env, app.work) as terminal:
        chat = Chat(terminal)
        for line in (planted("typed"), "/file attached.txt", planted("attaching"), f"!echo {planted('own')}"):
            chat.type(f"{line}\r")
        chat.leave()

    app.run("memory", "add", planted("note"))
    app.run("history", "fork", "copy", *main)
    app.run(
        "history",
        "import",
        "-",
        "-c",
        "imported",
        input=f'[{{"role": "user", "content": "{planted("imported")}"}}]',
    )
    append(app.root / "claude/project/session.jsonl", ClaudeSession().turns(planted("transcript"), "Noted."))
    app.run("sources", "add", "claude-code", app.root / "claude")
    app.run("sources", "sync")

    app.seed([f"first {planted('question')}", "Noted.", *chatter(40)], "long")
    app.configure("history_chars = 2000\n")
    model.default = say(planted("summary"))
    model.script("ok")
    app.run("ask", "-c", "long", "go on", env={"REPOMASTER_SUMMARIES": "on"})
    wait_for(lambda: holding(app, planted("summary")))
    app.run("history", "reindex", "--all")
    app.run("history", "search", SECRET)


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    """Its home is copied, so that each test begins with the same files."""
    page = Reply(article("A page", f"This paragraph of the page says {planted('page')}, and no more."))
    with (
        ScriptedModel() as model,
        Website({"/page": page}) as site,
        Product(tmp_path_factory.mktemp("stocked"), model.url, REPOMASTER_WEB_ALLOW=site.address) as app,
    ):
        plant(app, model, site)
        app.run("daemon", "stop")
        assert set(left(app)) == set(FEATURES)
        shutil.move(app.home, app.root / "saved")
        yield app.root


@pytest.fixture
def app(stocked, model):
    with Product(stocked, model.url) as app:
        shutil.rmtree(app.home, ignore_errors=True)
        shutil.copytree(stocked / "saved", app.home)
        yield app


def check_that_it_stays_gone(app, model, but=frozenset()):
    """Also once the transcripts were read again, and in what the daemon still has in memory."""
    assert set(left(app)) == but, left(app)
    append(app.root / "claude/project/session.jsonl", ClaudeSession(start=100).turns("later", "Fine."))
    app.run("sources", "sync")
    model.requests.clear()
    for name in ("main", "long"):
        app.run("ask", "-c", name, "--recall", "all", "what was I to keep, first of all?")
    sent = "".join(request.text for request in model.requests)
    assert {feature for feature in FEATURES if planted(feature) in sent} == but
    app.run("daemon", "stop")
    assert set(left(app)) == but, left(app)


def conversations(app):
    return app.json("history", "list", "--json")


def test_after_forget(app, model):
    before = {row["name"]: row["messages"] for row in conversations(app)}
    app.run("history", "show", "--steps", "-c", "main")
    app.run("history", "forget", SECRET.upper(), "--yes")
    assert {row["name"]: row["messages"] for row in conversations(app)} == before
    check_that_it_stays_gone(app, model)
    assert holding(app, SECRET[:8]) == []


def test_after_clear(app, model):
    for row in conversations(app):
        app.run("history", "clear", "-c", row["name"], "--yes")
    check_that_it_stays_gone(app, model, but=NOTES)


def test_after_delete(app, model):
    """Some messages stay, since a store may treat an empty conversation apart."""
    app.run("ask", "-c", "main", "harmless")
    for row in conversations(app):
        last = {"long": 1, "main": row["messages"] - 2}.get(row["name"], row["messages"])
        app.run("history", "delete", f"1-{last}", "-c", row["name"], "--yes")
    check_that_it_stays_gone(app, model, but=NOTES)
