"""`sessions`, and how `history` and `memory search` look on a terminal."""

import sys

import pytest
from rich.cells import cell_len

from support.histories import prose
from support.projects import make_repository
from support.sessions import ESCAPES, obeys_stored_text, seed_copy, session
from support.terminal import Terminal


@pytest.fixture
def app(warm_app):
    return warm_app


def shown(app, *arguments, columns=80, rows=24, **env):
    with Terminal(
        [app.executable, *arguments], app.env | {"PAGER": "cat"} | env, app.work, columns, rows
    ) as terminal:
        assert terminal.finish() == 0, terminal.text
    assert not obeys_stored_text(terminal.raw)
    return terminal


def fits(terminal):
    """Whether no line was left for the terminal to fold."""
    return terminal.raw.count(b"\n") == len(terminal.lines)


def test_sessions_are_this_projects_or_all_latest_first(app):
    make_repository(app.work)
    app.run("ask", "Plan the\nmigration")
    app.run("ask", "--new", "Plan a cleanup")
    ours = app.json("sessions", "--json")
    project = ours[0]["project"]
    name = seed_copy(
        app, "codex", "c-1", "Fix it", "Done.", title="Login", project=project, branch="fix", hours_ago=49
    )
    seed_copy(app, "codex", "c-2", "Another project's", project="other-123456", hours_ago=60)
    app.seed(["Of no project, and undated", "Yes."], "old")

    rows = app.json("sessions", "--json")
    assert [(row["title"], row["source"]) for row in rows[:2]] == [
        ("Plan a cleanup", None),
        ("Plan the migration", None),
    ]
    assert rows[2:] == [
        {
            "session": "c-1",
            "title": "Login",
            "source": "codex",
            "conversation": name,
            "project": project,
            "branch": "fix",
            "time": app.stored(name)[-1]["time"],
            "messages": 2,
        }
    ]
    assert len(app.json("sessions", "--all", "--json")) == 5
    outside = app.json("sessions", "--json", cwd=app.root)
    assert [row["title"] for row in outside] == ["Of no project, and undated"] and outside[0]["time"]
    lines = app.run("sessions").stdout.splitlines()
    assert lines[1].startswith(ours[0]["session"]) and lines[3].split() == [
        "c-1",
        "2d",
        "codex",
        "fix",
        "Login",
    ]


def test_a_title_is_the_first_request_that_names_some_work(app):
    titles = {
        "Fix the login": [
            "(attachments)",
            "Yes?",
            "!git status",
            "",
            "/review",
            "Fine.",
            "Fix the login",
            "Done.",
            "Thanks",
        ],
        "Sign the binaries": ["Implement the following plan:\n\n# Plan: Sign the binaries\n\n## Context"],
        "/tmp is full": ["/tmp is full", "Is it?", "Yes"],
        "/review": ["/review", "Fine."],
    }
    for n, texts in enumerate(titles.values()):
        seed_copy(app, "claude-code", f"c{n}", *texts, hours_ago=n, cwd="/gone/photos")

    assert [row["title"] for row in app.json("sessions", "--json")] == list(titles)
    assert app.run("sessions", "--all").stdout.count(" photos ") == 4


def test_no_sessions_is_an_empty_list(app):
    assert app.json("sessions", "--json") == []
    result = app.run("sessions", "--all")
    assert not result.stdout and "no sessions yet" in result.stderr


def test_one_long_branch_is_piped_whole_and_widens_no_other_row(app):
    seed_copy(app, "codex", "c-1", "Short", branch="main")
    seed_copy(app, "codex", "c-2", "Long", branch="feature/" * 12, hours_ago=1)
    _, short, long = app.run("sessions", "--all").stdout.splitlines()
    assert len(short) < 60 and long.endswith(f"{'feature/' * 12}  Long")


@pytest.mark.parametrize("columns", [40, 80])
def test_no_word_of_a_request_or_a_recap_is_broken(app, columns):
    app.run("ask", "Check for sensitive information " * 4)
    assert shown(app, "history", "show", columns=columns).text.count("information") == 4
    with Terminal([app.executable, "chat"], app.env, app.work, columns) as terminal:
        terminal.see("Answer: ok")
    recap = terminal.raw[terminal.raw.index(b"Session") : terminal.raw.index(b"Answer: ok")]
    assert max(map(len, recap.splitlines())) <= columns


@pytest.mark.parametrize("columns", [30, 60, 120])
def test_the_table_fits_and_its_short_ids_reopen_the_sessions(app, columns):
    for n, id in enumerate(["019a2b3c-4d5e-1111", "019a2b3c-4d5f-2222", "fedcba9876543210"]):
        fields = {"branch": f"{ESCAPES}feature/" * 9, "project": "ledger-123456", "hours_ago": n}
        seed_copy(app, "claude-code", id, f"Topic {n} {ESCAPES}" + "迁移" * 50, **fields)

    terminal = shown(app, "sessions", "--all", columns=columns)
    ids = [line.split()[0] for line in terminal.lines[1:]]
    assert fits(terminal) and ids == ["019a2b3c-4d5e", "019a2b3c-4d5f", "fedcba98"]
    assert "Topic 2" in terminal.text and ("feature/" in terminal.text) == (columns == 120)
    assert app.json("history", "show", "--session", ids[1], "--json")[0]["content"].startswith("Topic 1")


@pytest.mark.parametrize("columns", [40, 80, 140])
def test_the_list_of_conversations_has_the_titles_of_copies(app, columns):
    name = seed_copy(app, "claude-code", "c", "Fix it", title=f"Repair the login{ESCAPES} " + "页面" * 30)
    app.seed(["Our own"])

    terminal = shown(app, "history", "list", columns=columns)
    assert fits(terminal) and name in terminal.text and "Repair the login" in terminal.text
    assert [(row["title"] or "")[:6] for row in app.json("history", "list", "--json")] == ["", "Repair"]


@pytest.mark.parametrize("columns", [36, 100])
def test_hits_are_marked_and_fit_the_screen(app, columns):
    for n in range(10):
        answer = f"{prose(80, n)} We stopped retrying 迁移 {ESCAPES} at once. {prose(80, -n)}"
        seed_copy(app, "codex", f"c{n}", f"Topic {n}", answer)

    terminal = shown(app, "memory", "search", "retries", columns=columns)
    count = terminal.text.count("retrying")
    assert fits(terminal) and len(terminal.lines) < 24 and count >= 3
    assert terminal.cell("retrying").reverse and not terminal.cell("@codex").reverse
    assert terminal.lines[-1].startswith(f"{10 - count} more")
    assert shown(app, "memory", "search", "retries", "-n", "10", columns=columns).text.count("retrying") == 10
    piped = app.run("memory", "search", "retries").stdout
    assert piped.count("retrying") == 10 and "\x1b[7" not in piped
    assert max(map(cell_len, piped.splitlines())) > columns


def test_the_best_hit_shows_the_error_and_its_remedy_on_lines_of_their_own(app):
    actions = (
        f"ran `make` (exit 2): failed\n  error: no rule for docs\nran `echo {'x' * 90} && make` (exit 0)"
    )
    app.seed(session("s", "Build it", {"content": prose(60, 1), "actions": actions}))
    for n in range(10):
        seed_copy(app, "codex", f"c{n}", f"Topic {n}", f"{prose(80, n)} A rule for docs. {prose(80, -n)}")

    terminal = shown(app, "memory", "search", "error: no rule for docs", columns=80)
    assert "    error: no rule for docs" in terminal.lines and "&& make` (exit 0)" in terminal.text
    assert len(terminal.lines) < 24


def test_show_renders_answers_and_pages_only_what_is_long(app):
    answer = {
        "content": f"# Plan\n\nUse **jitter**.{ESCAPES[:-1]}\n\n- one",
        "actions": f"edited a.py{ESCAPES[:-1]}",
    }
    app.seed(session("s", f"# my **own** text{ESCAPES[:-1]}", answer, "line " * 500, "line\n" * 50))
    pager = app.root / "pager"
    pager.write_text(f"#!{sys.executable}\nimport sys\nprint('paged', sys.stdin.read().count('line'))\n")
    pager.chmod(0o755)

    terminal = shown(app, "history", "show", "1-2", "--steps", PAGER=str(pager))
    assert terminal.lines[1] == "# my **own** text"
    assert terminal.lines[4:] == ["  | edited a.py", "Plan", "", "Use jitter.", "", "• one"]
    assert terminal.cell("jitter").bold
    assert shown(app, "history", "show", "3", PAGER=str(pager)).text == "paged 500"
    assert shown(app, "history", "show", "4", PAGER=str(pager)).text == "paged 50"
    assert "Use **jitter**." in app.run("history", "show", env={"PAGER": str(pager)}).stdout
