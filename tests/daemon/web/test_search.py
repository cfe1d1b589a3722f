import asyncio
from typing import ClassVar

import pytest
from ddgs.base import BaseSearchEngine
from ddgs.engines import ENGINES

from repomaster.daemon.web import RepositoryResult, SearchResult, WebError, search, search_github
from support.website import (
    GitHubSearch,
    Reply,
    SearchService,
    Website,
    article,
    json_reply,
    redirect,
    repository,
)


@pytest.fixture(autouse=True)
def engine(site, monkeypatch):
    """The real ddgs, with one engine on the loopback site in place of all of its own."""

    class Loopback(BaseSearchEngine):
        name = provider = "loopback"
        category = "text"
        search_url = f"{site.url}/engine"
        search_method = "GET"
        items_xpath = "//li"
        elements_xpath: ClassVar = {"title": "a/text()", "href": "a/@href", "body": "p/text()"}

        def build_payload(self, query, **options):
            return {"q": query}

    monkeypatch.setitem(ENGINES, "text", {"loopback": Loopback})


@pytest.fixture
def service(site):
    site.pages = {
        "/owl": article("Owls", "Owls hunt mice."),
        "/cat": article("Cats", "Cats hunt, and avoid owls."),
    }
    with SearchService(site) as server:
        yield server


@pytest.fixture(params=["searxng", "serper"])
def configured(request, service, settings):
    if request.param == "searxng":
        return settings(allow=(), searxng_url=f"{service.url}/search/")
    return settings(allow=(), serper_key=service.serper_key, serper_url=service.serper_url)


def test_results_come_best_first_from_a_service_that_the_guard_would_refuse(configured, site, service):
    results = asyncio.run(search("owls & café", configured))
    assert [(r.title, r.url) for r in results] == [("Owls", f"{site.url}/owl"), ("Cats", f"{site.url}/cat")]
    assert "hunt mice" in results[0].snippet and service.queries == ["owls & café"]
    assert len(asyncio.run(search("owls", configured, limit=1))) == 1
    assert asyncio.run(search("zebra", configured)) == []


@pytest.mark.parametrize("failure", [Reply("<html>Log in</html>"), Reply(status=500), Reply(fault="drop")])
def test_a_broken_service_is_an_error_and_no_other_is_asked(configured, service, site, failure):
    service.failure = failure
    with pytest.raises(WebError, match="search"):
        asyncio.run(search("owls", configured))
    assert not site.requests


@pytest.mark.parametrize(
    ("failure", "complaint"),
    [
        (Reply(status=403), "search.formats"),
        (Reply(status=429), "limiter"),
        (json_reply({"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}), "google: CAPTCHA"),
    ],
)
def test_searxngs_own_failures(service, settings, failure, complaint):
    service.failure = failure
    with pytest.raises(WebError, match=complaint):
        asyncio.run(search("owls", settings(searxng_url=service.url)))


def test_a_query_gives_searxng_no_orders(service, settings):
    asyncio.run(search("!!g css :not <3 std::map", settings(searxng_url=service.url)))
    assert service.queries == ['"!!g" css ":not" "<3" std::map']


def test_results_are_cleaned(service, settings):
    hits = [
        {"url": "http://example.org/a", "title": "A\n\x1b[2Jtitle", "content": None},
        {"url": "http://example.org/a#part"},
        {"url": "javascript:run()"},
        {"url": None},
    ]
    service.failure = json_reply({"results": hits, "unresponsive_engines": [["bing", "timeout"]]})
    results = asyncio.run(search("a", settings(searxng_url=service.url)))
    assert results == [SearchResult("A [2Jtitle", "http://example.org/a", "")]


def test_serpers_own_failures_never_show_or_forward_the_key(service, settings):
    def complaint(key):
        with pytest.raises(WebError) as failure:
            asyncio.run(search("owls", settings(serper_key=key, serper_url=service.serper_url)))
        assert "sesame" not in str(failure.value)
        return str(failure.value)

    assert "SERPER_API_KEY" in complaint("sesame") and "SERPER_API_KEY" in complaint("sesame\nmore")
    service.failure = json_reply({"message": "Not enough credits for sesame"}, 400)
    assert "Not enough credits" in complaint("sesame")
    with Website() as other:
        service.failure = redirect(other.url, 307)
        assert "307" in complaint("sesame") and not other.requests


def test_ddgs_finds_finds_nothing_and_fails(site, settings):
    site.pages["/engine"] = '<ul><li><a href="http://example.org/owl">Owls</a><p>They hunt.</p></li></ul>'
    assert asyncio.run(search("owls", settings())) == [
        SearchResult("Owls", "http://example.org/owl", "They hunt.")
    ]
    site.pages["/engine"] = "<ul></ul>"
    assert asyncio.run(search("owls", settings())) == []
    site.failure = Reply(fault="drop")
    with pytest.raises(WebError, match=r"search failed.*REPOMASTER_SEARXNG_URL"):
        asyncio.run(search("owls", settings()))


@pytest.mark.parametrize("function", [search, search_github])
def test_refusals_before_anything_goes_out(site, settings, function):
    for query, given, complaint in (
        (" \n", settings(), "empty"),
        ("a" * 501, settings(), "is over"),
        ("owls", settings(enabled=False), "turned off"),
    ):
        with pytest.raises(WebError, match=complaint):
            asyncio.run(function(query, given))
    assert not site.requests


def test_github_is_asked_about_readmes_only_when_descriptions_do_not_match(settings):
    entries = [
        repository("a/pdf", "https://example.org/a.git", "PDF tables", stars=9),
        repository("b/pdf", "https://example.org/b.git", language=None, readme="Reads scans"),
    ]
    with GitHubSearch(entries) as github:
        given = settings(github_url=github.url)
        first = RepositoryResult("a/pdf", "https://example.org/a.git", "PDF tables", 9, "Python")
        assert asyncio.run(search_github("pdf", given, limit=1)) == [first] and len(github.requests) == 1
        assert [found.name for found in asyncio.run(search_github("pdf scans", given))] == ["b/pdf"]
        assert asyncio.run(search_github("zebra", given)) == []


@pytest.mark.parametrize(
    ("failure", "complaint"),
    [
        (Reply(status=403), "10 a minute"),
        (Reply(status=422), "rejected the query"),
        (Reply(status=503), "503"),
        (Reply("<html>"), "not the expected JSON"),
        (json_reply({"items": [], "incomplete_results": True}), "ran out of time"),
    ],
)
def test_githubs_failures(site, settings, failure, complaint):
    site.failure = failure
    with pytest.raises(WebError, match=complaint):
        asyncio.run(search_github("pdf", settings()))
