"""`blame`, as a command, a request and a tool."""

import pytest

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.protocol.memory import Blame
from repomaster.shared.work import added_lines, encode_edits
from support.product import USER_ID
from support.projects import make_repository
from support.scripted import call, tool_outputs

RETRY = """\
function retryWithBackoff(request, attempts) {
  const pauseSeconds = 2 ** attempts + randomJitter();
  return schedule(request, pauseSeconds, { reason: "overloaded" });
}
"""
LIMIT = """\
function withinRateLimit(client, bucket) {
  return bucket.tokensLeftFor(client) > 0;
}
"""
BY_HAND = "const nobodyRemembersThisConstant = 4711;\n"


def session(name, day, path, text, **fields):
    common = {"session": name, "time": f"2026-03-0{day}T10:00:00", "cwd": "/elsewhere/shop", **fields}
    edits = encode_edits({path: added_lines(text)})
    return [
        {"role": "user", "content": "Hello", **common},
        {"role": "user", "content": f"Add the {name}", **common},
        {"role": "assistant", "content": "Editing.", "edits": edits, **common},
        {"role": "user", "content": "Keep it short", "during": "yes", **common},
        {"role": "assistant", "content": f"Let me check.\n\nThe {name} works.", "asides": "0", **common},
        {"role": "user", "content": "Thanks", **common},
    ]


@pytest.fixture
def shop(warm_app):
    app = warm_app
    make_repository(app.work)
    (app.work / "src").mkdir()
    (app.work / "src/net.js").write_text(f"{RETRY}{LIMIT}\n{BY_HAND}")
    app.seed(session("retry", 1, "src/net.js", RETRY), "a")
    app.seed(session("limit", 2, "src/net.js", LIMIT), "b")
    app.run("daemon", "start")
    return app


def authors(app, path, line=0, **options):
    request = Blame(USER_ID, str(app.work / path), line, app.question("").settings, **options)
    return [author["session"] for author in app.request(request)]


def test_a_line_leads_to_what_was_asked_and_concluded(shop):
    (author,) = shop.json("blame", "net.js:2", "--json", cwd=shop.work / "src")
    assert author | {"id": ""} == {
        "session": "retry",
        "title": "Hello",
        "time": "2026-03-01T10:00:00",
        "request": "Add the retry",
        "text": "The retry works.",
        "id": "",
    }
    assert (
        "Asked: Add the limit\n    Concluded: The limit works." in shop.run("blame", "src/net.js:6:3").stdout
    )


def test_a_file_ranks_by_share_and_a_trivial_line_goes_by_its_neighbours(shop):
    assert authors(shop, "src/net.js") == ["retry", "limit"]
    assert [authors(shop, "src/net.js", line)[0] for line in (4, 7)] == ["retry", "limit"]


def test_lines_are_known_after_a_move_but_one_common_line_proves_nothing(shop):
    (shop.work / "moved.js").write_text(BY_HAND + RETRY.replace("  ", "\t"))
    assert authors(shop, "moved.js", 3) == authors(shop, "moved.js") == ["retry"]
    (shop.work / "other.js").write_text(BY_HAND + LIMIT.splitlines()[0])
    assert authors(shop, "other.js", 2) == authors(shop, "other.js") == []


def test_a_long_line_is_known_alone_once_it_has_left_the_only_file_that_it_was_written_to(shop):
    line = RETRY.splitlines(keepends=True)[2]
    (shop.work / "alone.js").write_text(BY_HAND + line)
    assert authors(shop, "alone.js", 2) == []
    (shop.work / "src/net.js").write_text(RETRY.replace(line, ""))
    assert authors(shop, "alone.js", 2) == ["retry"]
    shop.seed(session("boilerplate", 3, "src/mail.js", line), "c")
    assert authors(shop, "alone.js", 2) == []


def test_the_same_name_in_another_folder_or_project_is_another_file(shop):
    shop.seed(session("nested", 3, "vendor/src/net.js", BY_HAND), "c")
    shop.seed(session("foreign", 4, "src/net.js", BY_HAND, project="blog-0a1b2c"), "d")
    assert authors(shop, "src/net.js", 9) == []


def test_it_says_when_it_does_not_know_and_bad_places_get_one_line(shop):
    unknown = shop.run("blame", "src/net.js:9", "--json")
    assert unknown.stdout.strip() == "[]" and "No session" in unknown.stderr
    assert "has 9 lines" in shop.run("blame", "src/net.js:10", status=2).stderr
    assert "from 1" in shop.run("blame", "src/net.js:0", status=2).stderr
    assert "no text file" in shop.run("blame", "src", status=1).stderr
    assert "There is no file" in shop.run("blame", "gone.js").stderr
    assert "There is no file" in shop.run("blame", "gone.js:2", status=1).stderr


def test_other_assistants_learn_nothing_of_local_sessions_or_of_files_outside(shop):
    shop.seed(session("local", 3, "src/net.js", BY_HAND, hosted="no"), "c")
    assert authors(shop, "src/net.js", 9) == ["local"]
    assert authors(shop, "src/net.js", 9, shareable_only=True) == []
    for path in ("../outside.js", ".env"):
        with pytest.raises(RepoMasterError, match="hidden, or outside"):
            authors(shop, path, within=str(shop.work))


def test_the_model_finds_its_own_edit_until_that_is_private(app, model):
    model.script(call("write_file", path="net.js", content=RETRY), "Backoff is in.")
    app.run("ask", "-c", "work", "--yes", "Add a backoff")
    model.script(call("blame", path="net.js", line=2), "Done.")
    app.run("ask", "Look around")
    assert "User: Add a backoff\nAssistant: Backoff is in." in tool_outputs(model.requests[-1])[0]

    app.run("history", "private", "-c", "work")
    model.script(call("blame", path="net.js", line=2), "Done.")
    app.run("ask", "Again")
    assert "Backoff is in" not in model.requests[-1].text
    assert "No remembered session" in tool_outputs(model.requests[-1])[-1]
