"""Web search through whichever service is configured."""

import asyncio
import re
from collections.abc import Iterable

import msgspec

from repomaster.daemon.web.loading import load_http
from repomaster.daemon.web.values import SearchResult, WebError, checked_query, one_line, require_web
from repomaster.shared.network import certificate_file, proxy_for
from repomaster.shared.settings import Settings

MAX_QUERY_CHARS = 500
_DDGS_SECONDS = 30.0
_USE_ANOTHER = "Try again later, or set REPOMASTER_SEARXNG_URL or SERPER_API_KEY."


class _SearxngHit(msgspec.Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _SearxngReply(msgspec.Struct):
    results: list[_SearxngHit]
    unresponsive_engines: list[list[str]] = []


class _SerperHit(msgspec.Struct):
    link: str = ""
    title: str = ""
    snippet: str = ""


class _SerperReply(msgspec.Struct):
    organic: list[_SerperHit] = []
    message: str = ""


async def search(query: str, settings: Settings, limit: int = 8) -> list[SearchResult]:
    """A service that fails is reported. Passing the query to another would go behind the user's choice."""
    require_web(settings)
    query = checked_query(query, MAX_QUERY_CHARS)
    if settings.web.searxng_url:
        found = await _searxng(query, settings)
    elif settings.web.serper_key:
        found = await _serper(query, settings)
    else:
        found = await _ddgs(query, settings, limit)
    return _tidy(found)[:limit]


def _tidy(results: Iterable[SearchResult]) -> list[SearchResult]:
    """One result a page, and only those that could be fetched."""
    pages: dict[str, SearchResult] = {}
    for title, url, snippet in results:
        if re.fullmatch(r"https?://.{1,2000}", url) and url.isprintable():
            url = url.replace(" ", "%20")
            result = SearchResult(one_line(title or url, 200), url, one_line(snippet, 400))
            pages.setdefault(url.partition("#")[0], result)
    return list(pages.values())


async def _searxng(query: str, settings: Settings) -> list[SearchResult]:
    await load_http()
    from repomaster.daemon.web.transfer import call_service

    base, mark, options = settings.web.searxng_url.partition("?")
    url = f"{base.rstrip('/').removesuffix('/search')}/search{mark}{options}"
    # SearXNG obeys a word that starts with one of these: `!!g` redirects to Google, `:fr` sets the language.
    text = re.sub(r"(?<!\S)(?:[!:]\S*|<\d+)(?!\S)", lambda word: f'"{word[0]}"', query)
    try:
        reply = await call_service(url, settings.network, query={"q": text, "format": "json"})
    except WebError as error:
        raise WebError(f"The search failed. {error} Check REPOMASTER_SEARXNG_URL.") from error
    if reply.status == 403:
        raise WebError("SearXNG refused the search (403). Add json to search.formats in its settings.yml.")
    if reply.status == 429:
        raise WebError("SearXNG's limiter refused the search (429). Wait, or let this machine past it.")
    if reply.status != 200:
        raise WebError(
            f"SearXNG answered the search with status {reply.status}. Check REPOMASTER_SEARXNG_URL."
        )
    try:
        answer = msgspec.json.decode(reply.body, type=_SearxngReply)
    except ValueError as error:
        raise WebError(
            "The search service's reply is not SearXNG's JSON. Check REPOMASTER_SEARXNG_URL."
        ) from error
    # With its engines blocked, SearXNG still answers 200 with an empty list.
    if not answer.results and answer.unresponsive_engines:
        failures = one_line("; ".join(": ".join(engine) for engine in answer.unresponsive_engines), 300)
        raise WebError(
            f"The search found nothing, and SearXNG's engines failed ({failures}). Try again later."
        )
    return [SearchResult(hit.title or "", hit.url or "", hit.content or "") for hit in answer.results]


async def _serper(query: str, settings: Settings) -> list[SearchResult]:
    await load_http()
    from repomaster.daemon.web.transfer import call_service

    key = settings.web.serper_key.strip()
    # The HTTP library would quote a header that it cannot send.
    if not (key and key.isascii() and key.isprintable()):
        raise WebError("SERPER_API_KEY holds characters that no key has. Set it again.")
    try:
        reply = await call_service(
            settings.web.serper_url, settings.network, headers={"X-API-KEY": key}, payload={"q": query}
        )
    except WebError as error:
        raise WebError(f"The search failed. {error}") from error
    if reply.status in (401, 403):
        raise WebError(
            f"Serper refused the key ({reply.status}), so the search failed. Check SERPER_API_KEY."
        )
    try:
        answer = msgspec.json.decode(reply.body, type=_SerperReply)
    except ValueError:
        answer = _SerperReply(message="its reply is not the expected JSON")
    if reply.status != 200 or answer.message:
        reason = one_line(answer.message.replace(key, "***"), 200).rstrip(".") or "no reason given"
        raise WebError(f"The search through Serper failed ({reply.status}): {reason}. Check the account.")
    return [SearchResult(hit.title, hit.link, hit.snippet) for hit in answer.organic]


async def _ddgs(query: str, settings: Settings, limit: int) -> list[SearchResult]:
    try:
        return await asyncio.wait_for(asyncio.to_thread(_ask_ddgs, query, settings, limit), _DDGS_SECONDS)
    except TimeoutError as error:
        raise WebError(f"The search engines did not answer in time. {_USE_ANOTHER}") from error


def _ask_ddgs(query: str, settings: Settings, limit: int) -> list[SearchResult]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    network = settings.network
    proxy = proxy_for("https://duckduckgo.com/", network)
    try:
        hits = DDGS(proxy=proxy, verify=certificate_file(network) or True).text(query, max_results=limit)
    except Exception as error:  # a bad proxy or certificate file raises the HTTP library's own errors
        if isinstance(error, DDGSException) and str(error) == "No results found.":
            return []
        reason = one_line(re.sub(r"(?<=://)[^/\s]*@", "", str(error)), 200).rstrip(".")
        raise WebError(f"The search failed: {reason}. {_USE_ANOTHER}") from error
    return [SearchResult(hit.get("title", ""), hit.get("href", ""), hit.get("body", "")) for hit in hits]
