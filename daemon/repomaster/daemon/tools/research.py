"""The tools that reach the web. Each query and URL is shown to the user as it goes out, on a pipe too."""

import asyncio
import contextlib
import re
from collections.abc import Iterator

import repomaster.daemon.web as web
from repomaster.daemon.journal.events import Browsed
from repomaster.daemon.tools.task import Task, without_fragment
from repomaster.daemon.tools.tool import Effect, tool
from repomaster.daemon.tools.workspace import fetch_from_own_server, is_for_own_server

_PAGE_CHARS = 6000
_LINKS_CHARS = 2000


@tool(Effect.NETWORK)
async def web_search(task: Task, query: str) -> str:
    """Search the web. The results are leads: read a page with fetch_page before you rely on it."""
    with _survivable(task):
        results = await search(task, query)
    return (
        "\n\n".join(f"{result.title}\n{result.url}\n{result.snippet}" for result in results) or "No results."
    )


@tool(Effect.NETWORK)
async def fetch_page(task: Task, url: str, focus: str = "") -> str:
    """Read a web page or PDF: its citation number, links, and the passages that bear on `focus` or on the
    user's question. Ask for several pages at once. It also reaches a server of your own on localhost."""
    if is_for_own_server(task, url):
        return await fetch_from_own_server(task, url)
    page = await fetch(task, url)
    text = await asyncio.to_thread(_excerpt, page, focus or task.request)
    text = re.sub("</(?=page)", "< /", text, flags=re.IGNORECASE)
    return f"<page>\n[{task.cite(page.url, page.title, url)}] {text}\n</page>"


@tool(Effect.NETWORK)
async def search_github(task: Task, query: str) -> str:
    """Find GitHub repositories by a few keywords."""
    task.client.notice(f"Searching GitHub: {query}")
    with _survivable(task):
        results = await web.search_github(query, task.settings)
    task.offer(url for result in results for url in (result.clone_url, result.clone_url.removesuffix(".git")))
    lines = (f"{r.name} ({r.language}, {r.stars} stars)\n{r.clone_url}\n{r.description}" for r in results)
    return "\n\n".join(lines) or "No results."


async def search(task: Task, query: str) -> list[web.SearchResult]:
    task.record_once(Browsed())
    task.client.notice(f"Searching: {query}")
    results = await web.search(query, task.settings)
    task.offer(result.url for result in results)
    return results


async def fetch(task: Task, url: str) -> web.Page:
    task.record_once(Browsed())
    url = without_fragment(url)
    task.client.notice(f"Reading: {url}")
    with _survivable(task):
        page = await web.fetch(url, task.settings)
    if page.gaps:
        task.client.notice(f"Warning: in {url}, {page.gaps}.")
    if page.links:
        task.offer(link.url for link in page.links)
    return page


def heading(page: web.Page) -> str:
    """Its title, the dates that it states, and what is missing from its text."""
    notes = [f"published {page.published}"] if page.published else []
    if page.modified not in ("", page.published):
        notes.append(f"changed {page.modified}")
    if page.gaps:
        notes.append(page.gaps)
    return f"{page.title} ({', '.join(notes)})" if notes else page.title


def _excerpt(page: web.Page, question: str) -> str:
    passages = web.best_passages(page.text, question, _PAGE_CHARS)
    parts = [f"{heading(page)}\n{page.url}", passages]
    if links := web.best_links(page.links, passages, question, _LINKS_CHARS):
        count = f" ({len(links)} of {len(page.links)}; another focus shows others)" * (links != [*page.links])
        parts.append("\n".join([f"Links{count}:", *(f"{link.label} {link.url}".strip() for link in links)]))
    return "\n\n".join(parts)


@contextlib.contextmanager
def _survivable(task: Task) -> Iterator[None]:
    """Show a failure that the turn outlives. One that ends the turn is shown as its error."""
    try:
        yield
    except web.WebError as error:
        task.journal.record(Browsed(str(error)))
        task.client.notice(str(error))
        raise


WEB = (web_search, fetch_page)
