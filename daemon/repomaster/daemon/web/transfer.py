"""One HTTP exchange with its redirects, within limits of size and time."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import httpx2

from repomaster.daemon.web import guard
from repomaster.daemon.web.values import WebError
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.network import proxy_for, tls_context

MAX_BYTES = 20_000_000  # after decompression
MAX_REDIRECTS = 8
MAX_URL_CHARS = 8_000
SECONDS = 25.0
_CONNECT_SECONDS = 7.0
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; repomaster)",
    "Accept": "text/html,application/xhtml+xml,application/pdf,text/plain,*/*;q=0.5",
    "Accept-Encoding": "gzip, deflate",
    "Accept-Language": "en,*;q=0.5",
}


class HttpReply(NamedTuple):
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes


class _Ask(NamedTuple):
    network: Mapping[str, str]
    allow: Sequence[str] | None  # None for a service that the user configured, which is not guarded
    headers: Mapping[str, str]
    payload: object = None  # sent as JSON, by POST


async def get_page(url: str, network: Mapping[str, str], allow: Sequence[str]) -> HttpReply:
    return await _exchange(_parse(url), _Ask(network, allow, {}))


async def call_service(
    url: str,
    network: Mapping[str, str],
    *,
    query: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    payload: object = None,
) -> HttpReply:
    target = _parse(url).copy_merge_params(query or {})
    return await _exchange(target, _Ask(network, None, headers or {}, payload))


def _parse(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    if len(text) > MAX_URL_CHARS:
        raise WebError(f"The URL is over {MAX_URL_CHARS:,} characters.")
    try:
        url = base.join(text) if base else httpx2.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, ValueError) as error:
        raise WebError(f"That is not a valid URL: {error}.") from error
    if not usable or "%" in url.host:
        raise WebError("Only whole http and https URLs are fetched, such as https://example.org/page.")
    return url


def _shown(url: httpx2.URL) -> str:
    return str(url.copy_with(userinfo=b""))


async def _exchange(url: httpx2.URL, ask: _Ask) -> HttpReply:
    host = url.netloc.decode()
    try:
        async with asyncio.timeout(SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                host = url.netloc.decode()
                reply = await _visit(url, ask)
                # A POST carries a key, which must not follow a redirect to another host.
                if not (300 <= reply.status < 400 and "location" in reply.headers) or ask.payload:
                    return reply
                url = _parse(reply.headers["location"], url)
    except (TimeoutError, httpx2.TimeoutException) as error:
        raise WebError(f"{host} did not answer in time.") from error
    except WebError:
        raise
    except RepoMasterError as error:
        raise WebError(str(error)) from error
    except (httpx2.HTTPError, OSError, UnicodeError) as error:
        raise WebError(
            f"Cannot read from {host}: {str(error).rstrip('.') or 'the connection broke'}."
        ) from error
    raise WebError(f"{host} redirects more than {MAX_REDIRECTS} times.")


async def _visit(url: httpx2.URL, ask: _Ask) -> HttpReply:
    host = url.raw_host.decode()
    port = url.port or (443 if url.scheme == "https" else 80)
    proxy = proxy_for(str(url), ask.network)
    if ask.allow is None:
        return await _send(url, host, proxy, ask)

    addresses = await resolve(host, port)
    if proxy:
        guard.check_proxied(host, port, addresses, ask.allow)
        return await _send(url, host, proxy, ask)
    if not addresses:
        raise WebError(f"Cannot find the host {host}. Check the URL and the network.")
    # Connecting to the very address that was judged leaves no room for a second, different DNS answer.
    *others, last = guard.permitted(host, port, addresses, ask.allow)
    for address in others:
        try:
            return await _send(url, address, None, ask)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            continue
    return await _send(url, last, None, ask)


async def resolve(host: str, port: int) -> list[str]:
    """IPv4 first: where IPv6 is broken it tends to hang rather than fail."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return sorted(dict.fromkeys(str(entry[4][0]) for entry in found), key=lambda address: ":" in address)


async def _send(url: httpx2.URL, address: str, proxy: str | None, ask: _Ask) -> HttpReply:
    request = httpx2.Request(
        "POST" if ask.payload else "GET",
        url.copy_with(host=address, userinfo=b""),
        headers={**_HEADERS, **ask.headers, "Host": url.netloc.decode()},
        json=ask.payload,
        extensions={"sni_hostname": url.raw_host.decode(), "timeout": {"connect": _CONNECT_SECONDS}},
    )
    if url.userinfo:
        request = next(httpx2.BasicAuth(url.username, url.password).auth_flow(request))
    context = await asyncio.to_thread(tls_context, ask.network)
    try:
        transport = httpx2.AsyncHTTPTransport(verify=context, proxy=proxy, trust_env=False)
    except (ValueError, httpx2.InvalidURL):
        # The library's message would quote the proxy's password.
        raise WebError(
            "The proxy variable is not an http, https or socks5 URL. Correct or unset it."
        ) from None
    async with transport:
        response = await transport.handle_async_request(request)
        response.request = request
        try:
            # Only a service explains its errors in a way worth reading.
            body = await _read(response, url) if response.is_success or ask.allow is None else b""
        finally:
            await response.aclose()
    return HttpReply(_shown(url), response.status_code, response.headers, body)


async def _read(response: httpx2.Response, url: httpx2.URL) -> bytes:
    too_large = WebError(f"{_shown(url)} is over {MAX_BYTES / 10**6:g} MB, too large to read.")
    if int(response.headers.get("content-length", "0").partition(",")[0]) > MAX_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large
    return bytes(body)
