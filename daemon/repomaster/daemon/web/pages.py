"""From a URL to the text of its page."""

from typing import TYPE_CHECKING

from repomaster.daemon.web import parsers
from repomaster.daemon.web.loading import load_http
from repomaster.daemon.web.values import Page, WebError, one_line, require_web
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.daemon.web.transfer import HttpReply


async def fetch(url: str, settings: Settings) -> Page:
    reply = await download(url, settings)
    return await read_document(reply.body, reply.headers.get("content-type", ""), reply.url)


async def download(url: str, settings: Settings) -> "HttpReply":
    """A successful reply from an address that the guard allows."""
    require_web(settings)
    await load_http()
    from http.client import responses

    from repomaster.daemon.web import transfer

    reply = await transfer.get_page(url, settings.network, settings.web.allow)
    if not 200 <= reply.status < 300:
        reason = responses.get(reply.status, "with an error")
        raise WebError(f"{one_line(reply.url, 200)} answered {reply.status} {reason}.")
    return reply


async def read_document(body: bytes, content_type: str, name: str) -> Page:
    """`name` is its URL, which relative links start from, or the path of a local file."""
    page, problem = await parsers.parse(body, content_type, name)
    if page is None:
        raise WebError(f"Cannot read {one_line(name, 200)}: {problem}.")
    return page._replace(title=page.title or one_line(name, 200))
