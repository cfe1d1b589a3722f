"""One server. Whatever goes wrong on the way leaves here as a Fault. Importing this loads httpx2."""

import asyncio
import contextlib
import json
import os
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any

import httpx2
import socksio

from repomaster.daemon.models.advice import address
from repomaster.daemon.models.faults import Fault, Kind, from_error
from repomaster.daemon.models.formats.draft import Draft
from repomaster.daemon.models.formats.wire_format import Request
from repomaster.daemon.models.transport.events import Event, read_at_most, read_events
from repomaster.shared.messages import well_formed
from repomaster.shared.network import proxy_for, tls_context
from repomaster.shared.settings import ModelChoice
from repomaster.shared.version import VERSION

_CONNECT_SECONDS = 15
_KEEP_ALIVE_SECONDS = 600
_USAGE_SECONDS = 2.0  # how long the usage may trail a finished answer
_DRAIN_SECONDS = 0.25  # how long the end of the body may trail; reading it frees the connection for reuse
_TIMER_SLACK_SECONDS = 0.02  # moving the timer at every event would slow a fast stream
_LOOKUP_SECONDS = 10.0
_MAX_ERROR_BYTES = 2**16


class Endpoint:
    """Takes nothing from the daemon's own environment. Making one blocks, as it may load certificates."""

    def __init__(
        self, choice: ModelChoice, network: Mapping[str, str], unix_socket: str | None = None
    ) -> None:
        root, _, self._query = choice.base_url.partition("?")
        self._root = root.rstrip("/")
        self._transport = _make_transport(choice.base_url, network, unix_socket)
        headers = {"Accept": "application/json", "User-Agent": f"repomaster/{VERSION}"}
        if choice.api_key and choice.provider == "azure":
            headers["api-key"] = choice.api_key
        elif choice.api_key:
            headers["Authorization"] = f"Bearer {choice.api_key}"
        self._client = httpx2.AsyncClient(
            transport=self._transport,
            headers=headers,
            trust_env=False,
            follow_redirects=False,  # neither the key nor the prompt goes anywhere that the user did not name
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        )
        self._requests_open = 0
        self._retired = False

    async def stream(self, request: Request, draft: Draft, patience: float) -> None:
        """Read an answer into `draft`. A ping event is a sign of life; a gateway's comment is none."""
        now = asyncio.get_running_loop().time
        try:
            async with (
                self._request_scope(),
                asyncio.timeout(patience) as timer,
                self._events(request) as events,
            ):
                async for event in events:
                    if draft.done:
                        continue
                    if event is None:
                        draft.done = True
                    else:
                        draft.read(event)
                    wait = _DRAIN_SECONDS if draft.done else _USAGE_SECONDS if draft.finish else patience
                    deadline = now() + wait
                    if abs(deadline - (timer.when() or 0)) > _TIMER_SLACK_SECONDS:
                        timer.reschedule(deadline)
        except Fault as fault:
            after_the_end = fault.kind in (Kind.STALLED, Kind.DROPPED, Kind.GARBLED)
            if not (draft.ended and after_the_end):
                raise

    async def fetch(self, request: Request) -> dict[str, Any]:
        """A small JSON document, such as the list of models. A bare array is returned under "data"."""
        async with self._request_scope(), asyncio.timeout(_LOOKUP_SECONDS), self._events(request) as events:
            found = [event async for event in events if event]
        return found[0] if len(found) == 1 and "id" not in found[0] else {"data": found}

    async def retire(self) -> None:
        """Keep no connection from now on. A turn that still holds this endpoint can go on using it."""
        self._retired = True
        if not self._requests_open:
            await self._transport.aclose()

    @contextlib.asynccontextmanager
    async def _events(self, request: Request) -> AsyncIterator[AsyncGenerator[Event]]:
        url = request.path if "://" in request.path else f"{self._root}/{request.path}"
        if self._query:
            url += f"{'&' if '?' in url else '?'}{self._query}"
        method, content, headers = "GET", None, dict(request.headers)
        if request.body is not None:
            method, headers["Content-Type"] = "POST", "application/json"
            content = well_formed(
                json.dumps(request.body, ensure_ascii=False, separators=(",", ":"))
            ).encode()
        async with self._client.stream(method, url, content=content, headers=headers) as response:
            if not response.is_success:
                raise await _status_fault(response)
            async with contextlib.aclosing(read_events(response)) as events:
                yield events

    @contextlib.asynccontextmanager
    async def _request_scope(self) -> AsyncIterator[None]:
        # `from None` keeps the library's message, which can repeat the key, out of the log.
        self._requests_open += 1
        try:
            yield
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            raise _transport_fault(error) from None
        except socksio.SOCKSError as error:
            raise Fault(Kind.UNREACHABLE, f"the SOCKS proxy failed: {error}") from None
        except ssl.SSLError:  # in mid-stream; the transport reports those of a handshake itself
            raise Fault(Kind.DROPPED, "the TLS connection broke") from None
        except TimeoutError:
            raise Fault(Kind.STALLED) from None
        finally:
            self._requests_open -= 1
            if self._retired:
                await self.retire()


def _make_transport(
    url: str, network: Mapping[str, str], unix_socket: str | None
) -> httpx2.AsyncHTTPTransport:
    # Probes keep a router from silently forgetting a connection that waits for the next question.
    probes = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    if hasattr(socket, "TCP_KEEPIDLE"):
        probes.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 45))
    proxy = proxy_for(url, network)
    proxy_tls = tls_context(network) if proxy and proxy.startswith("https:") else None
    return httpx2.AsyncHTTPTransport(
        # Loading the certificates is slow, and plain HTTP has no use for them.
        verify=tls_context(network) if url.lower().startswith("https:") else False,
        trust_env=False,
        proxy=httpx2.Proxy(proxy, ssl_context=proxy_tls) if proxy else None,
        uds=unix_socket,
        socket_options=None if unix_socket else probes,
        limits=httpx2.Limits(max_keepalive_connections=8, keepalive_expiry=_KEEP_ALIVE_SECONDS),
    )


async def _status_fault(response: httpx2.Response) -> Fault:
    if response.is_redirect:
        target = address(response.headers.get("location", ""))
        return Fault(Kind.WRONG_ADDRESS, f"a redirect to {target}", status=response.status_code)
    error: object = (
        (await read_at_most(response.aiter_bytes(), _MAX_ERROR_BYTES)).decode(errors="replace").strip()
    )
    with contextlib.suppress(ValueError, RecursionError):
        error = json.loads(str(error))
    return from_error(error, response.status_code, response.headers)


def _transport_fault(error: BaseException) -> Fault:
    if isinstance(error, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError):
        return Fault(Kind.DROPPED, "the connection ended early")
    if isinstance(error, httpx2.DecodingError):
        return Fault(Kind.GARBLED, str(error))
    if isinstance(error, httpx2.TimeoutException):
        return Fault(Kind.UNREACHABLE, "timed out")
    # The outer errors say only that all connection attempts failed.
    while (
        inner := error.exceptions[0]
        if isinstance(error, ExceptionGroup)
        else error.__cause__ or error.__context__
    ):
        if isinstance(error, httpx2.ProxyError):
            return Fault(Kind.UNREACHABLE, f"the proxy said {error}")
        error = inner
    if isinstance(error, ConnectionError) and error.errno:
        return Fault(Kind.UNREACHABLE, os.strerror(error.errno).lower())
    return Fault(Kind.UNREACHABLE, str(error))
