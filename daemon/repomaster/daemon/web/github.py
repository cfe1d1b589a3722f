"""Finding repositories through GitHub's search API, with no account."""

import re

import msgspec

from repomaster.daemon.web.loading import load_http
from repomaster.daemon.web.values import RepositoryResult, WebError, checked_query, one_line, require_web
from repomaster.shared.settings import Settings

MAX_QUERY_CHARS = 256  # GitHub's own limit


class _Item(msgspec.Struct):
    full_name: str
    clone_url: str
    description: str | None = None
    stargazers_count: int = 0
    language: str | None = None


class _Reply(msgspec.Struct):
    items: list[_Item]
    incomplete_results: bool = False


async def search_github(query: str, settings: Settings, limit: int = 5) -> list[RepositoryResult]:
    """Best match first. GitHub wants every word in a repository's name, description or topics."""
    require_web(settings)
    query = checked_query(query, MAX_QUERY_CHARS)
    found = await _ask(query, settings, limit)
    if not found and not re.search(r"\bin:", query):
        found = await _ask(f"{query} in:name,description,topics,readme", settings, limit)
    return found[:limit]


async def _ask(query: str, settings: Settings, limit: int) -> list[RepositoryResult]:
    await load_http()
    from repomaster.daemon.web.transfer import call_service

    reply = await call_service(
        f"{settings.web.github_url.rstrip('/')}/search/repositories",
        settings.network,
        query={"q": query, "per_page": str(min(limit, 100))},
        headers={"Accept": "application/vnd.github+json"},
    )
    if reply.status in (403, 429):
        raise WebError("GitHub refused the search; it allows 10 a minute without an account. Wait a minute.")
    if reply.status == 422:
        raise WebError("GitHub rejected the query. Search for a few plain keywords.")
    if reply.status != 200:
        raise WebError(f"GitHub answered the search with status {reply.status}. Try again later.")
    try:
        answer = msgspec.json.decode(reply.body, type=_Reply)
    except ValueError as error:
        raise WebError("GitHub's reply is not the expected JSON. A proxy may be in the way.") from error
    if answer.incomplete_results and not answer.items:
        raise WebError("GitHub's search ran out of time. Try fewer keywords.")
    return [
        RepositoryResult(
            one_line(item.full_name, 200),
            one_line(item.clone_url, 500),
            one_line(item.description or "", 400),
            item.stargazers_count,
            one_line(item.language or "", 50),
        )
        for item in answer.items
    ]
