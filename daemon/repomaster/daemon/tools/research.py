"""The tools that reach the web. Each query and URL is shown to the user as it goes out."""

import asyncio
import contextlib
from collections.abc import Iterator

import repomaster.daemon.web as web
from repomaster.daemon.journal.events import Browsed
from repomaster.daemon.tools.task import Task, without_fragment
from repomaster.daemon.tools.tool import Effect, tool

_PAGE_CHARS = 6000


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
    """Read a web page, PDF or text file, and get its citation number. Of a long page you get the passages
    that bear on `focus`, or on the user's question. Ask for several pages at once."""
    page = await fetch(task, url)
    passages = await asyncio.to_thread(web.best_passages, page.text, focus or task.request, _PAGE_CHARS)
    return quoted(task.cite(page.url, page.title, url), page, passages)


@tool(Effect.NETWORK)
async def search_github(task: Task, query: str) -> str:
    """Find GitHub repositories by a few keywords."""
    task.client.notice(f"Searching GitHub: {query}")
    with _survivable(task):
        results = await web.search_github(query, task.settings)
    task.offer(url for result in results for url in (result.clone_url, result.clone_url.removesuffix(".git")))
    lines = (f"{r.name} ({r.language}, {r.stars} stars)\n{r.clone_url}\n{r.description}" for r in results)
    return "\n\n".join(lines) or "No results."


async def search(task: Task, query: str) -> list[web.Result]:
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
        return await web.fetch(url, task.settings)


def quoted(number: int, page: web.Page, passages: str) -> str:
    text = f"{page.title}\n{page.url}\n\n{passages}".replace("</page", "< /page")
    return f"<page>\n[{number}] {text}\n</page>"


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
