"""The links and dates of pages."""

import asyncio

import pytest

from repomaster.daemon.web import best_links, fetch
from repomaster.daemon.web.values import Link
from support.website import Reply, article

PROSE = "The lighthouse keeper trims the wick at dusk and winds the clockwork every four hours."


@pytest.fixture
def get(site, settings):
    def run(page):
        site.pages["/docs/page"] = page
        return asyncio.run(fetch(f"{site.url}/docs/page", settings()))

    return run


def test_links_are_absolute_distinct_and_fetchable(get, site):
    anchors = """
        <a href="tides#may">Tide
          tables</a> <a href="tides">more</a> <a href="/a b?x=1&amp;y=2"><img alt="Chart"></a>
        <a href="#top">Top</a> <a href="mailto:a@example.org">Mail</a> <a href="javascript:go()">Go</a>
        <a href="http://[broken">Broken</a>
    """
    links = get(f"<html><body><p>{PROSE} {anchors}</p></body></html>").links
    assert links == (
        Link("Tide tables", f"{site.url}/docs/tides"),
        Link("Chart", f"{site.url}/a%20b?x=1&y=2"),
    )


def test_a_page_of_links_alone_and_a_markdown_file_keep_theirs(get, site):
    index = get('<html><head><base href="/v2/"></head><body><nav><a href="faq">FAQ</a></nav></body></html>')
    assert index.links == (Link("FAQ", f"{site.url}/v2/faq"),)
    readme = get(Reply("See [the guide](guide.md) or https://example.org/x.", content_type="text/plain"))
    assert readme.links == (Link("the guide", f"{site.url}/docs/guide.md"), Link("", "https://example.org/x"))


def test_dates_come_from_the_markup_and_are_never_guessed(get):
    meta = '<meta property="article:published_time" content="2021-03-04T10:00:00Z">'
    meta += '<meta property="article:modified_time" content="2023-05-06T10:00:00Z">'
    dated = '<p>The lamp was replaced <time datetime="2022-02-02T08:00">last winter</time> by the keeper.</p>'
    page = get(
        article("T", PROSE).replace("<head>", f"<head>{meta}").replace("</article>", f"{dated}</article>")
    )
    assert (page.published, page.modified) == ("2021-03-04", "2023-05-06")
    assert "replaced last winter (2022-02-02) by" in page.text
    undated = get(article("T", f"{PROSE} It was built in 1999."))
    assert (undated.published, undated.modified) == ("", "")


def test_of_many_links_those_for_the_question_and_the_shown_text_are_kept():
    links = [Link(f"Menu {n}.", f"https://example.org/{n}") for n in range(200)]
    links += [Link("the lamp", "https://example.org/l"), Link("Read on", "https://example.org/tide-tables")]
    assert best_links(links, "About the lamp.", "When is high tide?", 80) == links[-2:]
