"""The providers' SDK clients, imported on first use and blind to the daemon's own environment."""

import importlib
import socket
import sys
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from repomaster.daemon.models.deferred import defer, defer_tree
from repomaster.daemon.network import proxy_for, tls_context

if TYPE_CHECKING:
    import anthropic
    import httpx2
    import openai

Sdk = Literal["openai", "anthropic"]

_KEEP_ALIVE_SECONDS = 600
_CONNECT_SECONDS = 15
_CLIENTS = {"openai": "AsyncOpenAI", "anthropic": "AsyncAnthropic"}
# Every name that we take from an SDK. If one moves, it is still found, by importing the whole SDK.
_HOMES = {
    **dict.fromkeys(_CLIENTS.values(), "_client"),
    **dict.fromkeys(("APIStatusError", "APIConnectionError"), "_exceptions"),
    "omit": "_types",
}
_loading = threading.Lock()


def load(sdk: Sdk) -> None:
    """Import all that a first request needs, and little else. Blocks."""
    with _loading:
        if sdk not in sys.modules:
            defer(sdk, _HOMES)
            defer_tree(f"{sdk}.types")
        getattr(importlib.import_module(sdk), _CLIENTS[sdk])
        # The first two would otherwise load on the event loop, in the middle of a request.
        for name in ("httpcore2", "anyio._backends._asyncio", "repomaster.daemon.models.endpoint"):
            importlib.import_module(name)


def make_client(
    sdk: Sdk, url: str, transport: "httpx2.AsyncHTTPTransport"
) -> "openai.AsyncOpenAI | anthropic.AsyncAnthropic":
    """The key is a placeholder that stops the SDK looking for one; `Endpoint` sets the real headers."""
    import httpx2

    http = httpx2.AsyncClient(
        transport=transport,
        trust_env=False,
        follow_redirects=False,  # neither the key nor the prompt goes anywhere that the user did not name
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
    )
    base_url = url.partition("?")[0]
    if sdk == "anthropic":
        import anthropic

        return anthropic.AsyncAnthropic(
            api_key="unused", base_url=base_url, http_client=http, max_retries=0, open_telemetry=False
        )
    import openai

    return openai.AsyncOpenAI(api_key="unused", base_url=base_url, http_client=http, max_retries=0)


def make_transport(
    url: str, network: Mapping[str, str], unix_socket: str | None
) -> "httpx2.AsyncHTTPTransport":
    import httpx2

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
