"""What is private or local-only stays so, in forks and in whole projects."""

import json
import subprocess

import pytest

from repomaster.shared.settings import ModelChoice
from support.projects import make_repository
from support.transcripts import ClaudeSession, append

QUESTION = "What did I say the vault code was?"


def is_sent(app, *options, **how):
    return "sloe19" in app.run("ask", "--dry-run", *options, QUESTION, **how).stdout


def test_a_private_project_is_recalled_only_inside_it_now_and_later(app):
    client = make_repository(app.root / "client")
    subprocess.run(["git", "clone", "-q", client, clone := app.root / "clone"], check=True)
    app.run("ask", "Nothing yet", cwd=client)
    assert "no git repository" in app.run("history", "private", "--project", status=2).stderr
    app.run("history", "private", "--project", cwd=client)
    append(
        app.root / "claude/p/one.jsonl",
        ClaudeSession(cwd=str(client)).turns("The vault code is sloe19", "Noted."),
    )
    app.run("sources", "add", "claude-code", app.root / "claude")
    app.run("sources", "sync")

    assert is_sent(app, cwd=client) and is_sent(app, cwd=clone) and not is_sent(app)
    assert all(row["private"] for row in app.json("history", "list", "--json"))
    app.run("history", "private", "--project", "--off", cwd=clone)
    assert is_sent(app)
    assert "Not private: 1 session of this project" in app.run("history", "private", cwd=client).stderr


def test_a_fork_is_private_whether_it_was_made_before_or_after_the_mark(app):
    app.run("ask", "-c", "diary", "The vault code is sloe19")
    app.run("history", "fork", "before", "-c", "diary")
    assert is_sent(app) and "1 session forked" in app.run("history", "private", "-c", "diary").stdout
    app.run("history", "fork", "after", "-c", "diary")
    app.run(
        "history", "import", "-", "-c", "imported", input=app.run("history", "export", "-c", "diary").stdout
    )
    app.run("history", "rename", "renamed", "-c", "diary")
    assert not is_sent(app)
    app.run("history", "private", "--off", "-c", "before")
    assert is_sent(app)


@pytest.mark.parametrize(
    ("provider", "name", "url", "is_local"),
    [
        ("local", "any", "", True),
        ("ollama", "llama3.2", "http://127.0.0.1:11434", True),
        ("ollama", "llama3.2", "http://0.0.0.0:11434", True),
        ("ollama", "llama3.2", "http://localhost:11434", True),
        ("ollama", "llama3.2", "http://[::1]:11434", True),
        ("ollama", "gpt-oss:120b-cloud", "http://127.0.0.1:11434", False),
        ("ollama", "glm-4.6:cloud", "http://127.0.0.1:11434", False),
        ("ollama", "llama3.2", "http://gpu.example:11434", False),
        ("ollama", "llama3.2", "http://localhost.example", False),
        ("openai", "any", "http://127.0.0.1:4000", False),
    ],
)
def test_local_is_judged_by_where_the_words_go(provider, name, url, is_local):
    assert ModelChoice(provider, name, base_url=url).is_local == is_local


def test_a_local_only_session_is_not_sent_to_ollamas_cloud(app, model):
    local = [{"role": "user", "content": "The vault code is sloe19", "model": "ollama:llama3.2"}]
    app.run("history", "import", "-", "-c", "local", input=json.dumps(local))
    env = {"OLLAMA_HOST": model.url.removesuffix("/v1")}
    assert is_sent(app, "-m", "ollama:llama3.2", env=env)
    assert not is_sent(app, "-m", "ollama:gpt-oss:120b-cloud", env=env)


def test_marks_that_cannot_be_read_hide_everything(app):
    for name in ("diary", "other"):
        app.run("ask", "-c", name, "The vault code is sloe19")
        app.run("history", "private", "-c", name)
    with open(app.paths.marks, "r+b") as marks:
        marks.truncate(30)
    assert not is_sent(app)
