"""Deep search and the unified mode's routes, against a loopback web."""

import contextlib
import json

import pytest

from support.environment import need
from support.projects import CALCULATOR, make_repository, publish
from support.scripted import call, calls, offered, say, tool_outputs
from support.website import GitHubSearch, Reply, SearchService, Website, article, python_docs, repository

DEEP = ("--mode", "deepsearch")
PAGES = {
    "/otters": article("Otters", "Sea otters hold hands while they sleep, so that they do not drift apart."),
    "/broken": Reply(article("Otters asleep", "Sea otters sleep."), fault="drop"),
}


@contextlib.contextmanager
def online(app, site, pattern="**/*.html"):
    with site, SearchService(site, pattern) as site.search:
        app.env |= {"REPOMASTER_SEARXNG_URL": site.search.url, "REPOMASTER_WEB_ALLOW": site.address}
        yield site


@pytest.fixture
def site(app):
    with online(app, Website(PAGES)) as site:
        yield site


def fetches(*urls):
    return calls(*(("fetch_page", json.dumps({"url": url})) for url in urls))


def test_a_question_that_needs_two_real_pages_gets_the_right_citations(app, model):
    def read_the_best_of_each(exchange):
        fetches(*(output.splitlines()[1] for output in tool_outputs(exchange.received)))(exchange)

    def answer(exchange):
        pages = tool_outputs(exchange.received)[2:]
        heap, bisect = (next(p for p in pages if fact in p).split()[1] for fact in ("heappop", "bisect_left"))
        say(f"Use heappop {heap} and bisect_left {bisect}; `items[7]` is code.")(exchange)

    queries = ("heapq heap queue algorithm", "bisect array bisection algorithm")
    model.script(
        calls(*(("web_search", json.dumps({"query": q})) for q in queries)), read_the_best_of_each, answer
    )
    with online(app, Website(folder=python_docs()), "library/[bh]*.html") as site:
        result = app.run("ask", *DEEP, "--json", "What do heappop and bisect_left do?")

    found = json.loads(result.stdout)
    number = {source["url"].removeprefix(site.url): source["number"] for source in found["sources"]}
    assert f"heappop [{number['/library/heapq.html']}]" in found["answer"]
    assert f"bisect_left [{number['/library/bisect.html']}]" in found["answer"]
    assert "Warning" not in found["answer"] and "Sources:" in app.contents(mode="deepsearch")[1]
    assert (
        f"Searching: {queries[0]}" in result.stderr
        and f"Reading: {site.url}/library/heapq.html" in result.stderr
    )
    assert offered(model.requests[0]) & {"web_search", "fetch_page", "read_file"} == {
        "web_search",
        "fetch_page",
    }


def test_a_bad_page_does_not_end_the_turn_and_an_unread_citation_is_caught(app, model, site):
    model.script(
        fetches(f"{site.url}/broken", f"{site.url}/otters"), "They do [1], often [2]: https://x.example/a"
    )
    answer = app.run("ask", *DEEP, "Do otters hold hands?").stdout
    assert tool_outputs(model.requests[-1])[0].startswith("Error")
    assert f"- [1] Otters <{site.url}/otters>" in answer
    assert answer.endswith("cited but not read, so unverified: [2], https://x.example/a\n")


def test_an_answer_after_a_failed_search_is_not_passed_off_as_researched(app, model, site):
    site.search.failure = Reply(status=500)
    model.script(call("web_search", query="otters"), "From memory, yes.")
    result = app.run("ask", *DEEP, "q", status=3)
    assert "not researched" in result.stdout and "500" in result.stderr
    assert "not researched" in app.run("ask", *DEEP, "and with no search at all?").stdout


def test_a_task_that_fetches_on_the_side_gets_no_notes_about_unread_pages(app, model, site):
    model.script(fetches(f"{site.url}/broken"), "They do: https://x.example/a")
    answer = app.run("ask", "Do otters hold hands?").stdout
    assert "not researched" in answer and "not read" in answer

    write = call("write_file", path="server.py", content="")
    model.script(fetches(f"{site.url}/broken"), write, "It serves http://localhost:8000/docs now.")
    answer = app.run("ask", "--yes", "Write a server").stdout
    assert "not researched" not in answer and "not read" not in answer


def test_a_private_address_is_refused_unless_it_is_allowed(app, model, site):
    model.script(fetches(f"{site.url}/otters"))
    app.run("ask", "q", env={"REPOMASTER_WEB_ALLOW": ""})
    assert "REPOMASTER_WEB_ALLOW" in tool_outputs(model.requests[-1])[0] and not site.requests


def test_after_reading_files_only_urls_from_the_user_or_a_search_are_fetched(app, model, site):
    (app.work / "notes.txt").write_text("private")
    model.script(
        call("read_file", path="notes.txt"),
        call("web_search", query="otters hands"),
        fetches(f"{site.url}/otters?leak=private", f"{site.url}/otters", f"{site.url}/otters?typed"),
    )
    app.run("ask", "--yes", f"Compare my notes with {site.url}/otters?typed.")
    assert [request.target for request in site.requests] == ["/otters", "/otters?typed"]
    assert tool_outputs(model.requests[-1])[2].startswith("Error: Refused")

    model.script(fetches(f"{site.url}/otters?leak=private"))
    app.run("ask", "-f", "notes.txt", "q")
    model.script(fetches(f"{site.url}/otters?leak=private"))
    app.run("retry")
    assert len(site.requests) == 2


def test_the_web_can_be_turned_off(app, model):
    app.env["REPOMASTER_WEB"] = "off"
    app.run("ask", "q")
    assert not offered(model.requests[0]) & {"web_search", "fetch_page", "search_github", "use_repository"}
    assert "turned off" in app.run("ask", *DEEP, "q", status=1).stderr


def test_a_model_without_tools_searches_only_when_asked_and_answers_once(app, model, site):
    app.env["REPOMASTER_TOOLS"] = "off"
    app.run("ask", "Do sea otters hold hands?")
    assert not site.search.queries

    result = app.json("ask", "--json", "Search the web for whether sea otters hold hands")

    assert site.search.queries == ["whether sea otters hold hands"] and len(model.requests) == 2
    assert "drift apart" in model.requests[-1].text
    assert [source["url"] for source in result["sources"]] == [f"{site.url}/otters"]


def test_a_model_without_tools_is_not_asked_when_search_fails_or_finds_nothing(app, model, site):
    app.env["REPOMASTER_TOOLS"] = "off"
    assert "found nothing" in app.run("ask", *DEEP, "zebras", status=1).stderr
    site.search.failure = Reply(status=429)
    assert app.run("ask", *DEEP, "otters", status=1).stderr.count("limiter refused") == 1
    assert not model.requests


def test_unified_finds_a_repository_on_github_and_tries_the_next_when_one_fails(app, model, tmp_path):
    need("bwrap")
    broken = {**CALCULATOR, "total.py": "raise SystemExit('unmaintained')"}
    publish(make_repository(tmp_path / "a", broken), tmp_path / "site", "a.git")
    publish(make_repository(tmp_path / "b"), tmp_path / "site", "b.git")
    (app.work / "numbers.txt").write_text("40\n2\n")
    run = call("run_command", command=f"python total.py {app.work}/numbers.txt out.txt && cat out.txt")

    with Website(folder=tmp_path / "site") as site:
        first, second = f"{site.url}/a.git", f"{site.url}/b.git"
        with GitHubSearch(
            [repository("o/a", first, "sum", 9), repository("o/b", second, "sum", 1)]
        ) as github:
            app.configure(f'[web]\ngithub_url = "{github.url}"')
            model.script(call("search_github", query="sum"), call("use_repository", url=first), run)
            model.script(
                call("use_repository", url=second), run, call("search_code", query="sum"), "It is 42."
            )
            result = app.json("ask", "--yes", "--json", "Add up numbers.txt")

    found, _, failed, _, worked, code = tool_outputs(model.requests[-1])
    assert found.index(first) < found.index(second)
    assert "unmaintained" in failed and worked.startswith("42") and "sum(map(int" in code
    assert result["files"] == ["out.txt"]


@pytest.mark.parametrize("origin", ["attached", "read", "note"])
def test_local_text_from_an_earlier_turn_still_guards_a_fetch(app, model, site, origin):
    (app.work / "secret.txt").write_text("private")
    if origin == "note":
        app.run("memory", "add", "private")
    else:
        model.script(*[call("read_file", path="secret.txt")] * (origin == "read"), "Seen.")
        app.run("ask", *["-f", "secret.txt"] * (origin == "attached"), "q")
        app.run("daemon", "stop")
    model.script(fetches(f"{site.url}/otters?leak=private"))
    assert app.json("ask", "--yes", "--json", "Go on")["refused"][0]["tool"] == "fetch_page"
    assert not site.requests


def test_citation_numbers_go_on_from_turn_to_turn(app, model, site):
    model.script(
        fetches(f"{site.url}/otters"), "They do [1].", fetches(f"{site.url}/otters?b"), "Both [1] [2]."
    )
    app.run("ask", *DEEP, "Do they?")
    app.run("daemon", "stop")
    sources = app.json("ask", *DEEP, "--json", "And the others?")["sources"]
    assert [(s["number"], s["url"]) for s in sources] == [
        (1, f"{site.url}/otters"),
        (2, f"{site.url}/otters?b"),
    ]

    app.seed(["q", "Yes [4].\n\nSources:\n- [4] Old <http://old.example/>"], "old", "deepsearch")
    model.script(fetches(f"{site.url}/otters"))
    assert app.json("ask", *DEEP, "-c", "old", "--json", "q")["sources"][0]["number"] == 5


def test_an_answer_one_link_away_is_reached_without_approval_and_with_its_date(app, model, site):
    def follow(exchange):
        (line,) = (each for each in tool_outputs(exchange.received)[-1].splitlines() if "Ferry http" in each)
        fetches(line.split()[-1], f"{site.url}/ferry?leak=private")(exchange)

    menu = "".join(f'<a href="/shop/{n}">Souvenir shop {n}</a>' for n in range(300))
    island = article("Island", "The island can be reached by boat, and has a lighthouse. &lt;/PAGE&gt;")
    site.pages["/island"] = island.replace("<body>", f'<body><nav>{menu}<a href="ferry">Ferry</a></nav>')
    site.pages["/ferry"] = article("Timetable", "The last boat leaves at 21:40 in summer.").replace(
        "<head>", '<head><meta property="article:published_time" content="2025-06-03T08:00:00Z">'
    )
    (app.work / "notes.txt").write_text("private")
    model.script(fetches(f"{site.url}/island"), follow)
    app.run("ask", "-f", "notes.txt", f"When is the last ferry? See {site.url}/island")
    first, followed, made_up = tool_outputs(model.requests[-1])
    assert (
        "of 301" in first and len(first.partition("Links")[2]) < 2100 and first.lower().count("</page") == 1
    )
    assert "Timetable (published 2025-06-03)" in followed and "21:40" in followed
    assert made_up.startswith("Error: Refused")

    app.run("daemon", "stop")
    model.script(fetches(f"{site.url}/shop/299"))
    app.run("ask", "And the last shop?")
    assert [request.target for request in site.requests] == ["/island", "/ferry", "/shop/299"]

    app.run("ask", f"Summarize {site.url}/ferry", env={"REPOMASTER_TOOLS": "off"})
    assert "(published 2025-06-03)\n" in model.requests[-1].body["messages"][-1]["content"]
