"""From a URL to the text of its page."""

from repomaster.daemon.web.loading import load_http
from repomaster.daemon.web.values import Page, WebError, one_line, require_web
from repomaster.shared.settings import Settings


async def fetch(url: str, settings: Settings) -> Page:
    require_web(settings)
    await load_http()
    from http.client import responses

    from repomaster.daemon.web import parsers, transfer

    reply = await transfer.get_page(url, settings.network, settings.web.allow)
    name = one_line(reply.url, 200)
    if not 200 <= reply.status < 300:
        raise WebError(f"{name} answered {reply.status} {responses.get(reply.status, 'with an error')}.")
    parsed = await parsers.parse(reply.body, reply.headers.get("content-type", ""))
    if parsed.problem:
        raise WebError(f"Cannot read {name}: {parsed.problem}.")
    return Page(reply.url, parsed.title or name, parsed.text)
