"""Endpoints kept between turns, so that a question finds its connection already open."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from repomaster.daemon.models.protocol import ModelError
from repomaster.daemon.models.quirks import Quirks, expected_quirks
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from repomaster.daemon.models.transport.endpoint import Endpoint

MAX_ENDPOINTS = 8


@dataclass(frozen=True)
class Server:
    endpoint: "Endpoint"
    _quirks: dict[tuple[str, ...], Quirks] = field(default_factory=dict)

    def quirks_of(self, choice: ModelChoice) -> Quirks:
        key = (choice.name, choice.api, choice.api_version)
        if key not in self._quirks:
            self._quirks[key] = expected_quirks(choice)
        return self._quirks[key]


class Pool:
    def __init__(self) -> None:
        self._servers: dict[object, Server] = {}  # least recently used first

    async def get(self, choice: ModelChoice, network: Mapping[str, str]) -> Server:
        key = (choice.provider, choice.base_url, choice.api_key, frozenset(network.items()))
        if key not in self._servers:
            endpoint = await connect(choice, network)
            self._servers.setdefault(key, Server(endpoint))  # another turn may have been quicker
        server = self._servers[key] = self._servers.pop(key)
        if len(self._servers) > MAX_ENDPOINTS:
            await self._servers.pop(next(iter(self._servers))).endpoint.retire()
        return server

    async def close(self) -> None:
        while self._servers:
            await self._servers.popitem()[1].endpoint.retire()


async def connect(
    choice: ModelChoice, network: Mapping[str, str], unix_socket: str | None = None
) -> "Endpoint":
    """Off the loop, since it may import httpx2 and load certificates."""
    if not (choice.api_key.isascii() and choice.api_key.isprintable()):
        raise ModelError(f"The API key for {choice.provider} holds a stray character; copy it again.")

    def build() -> "Endpoint":
        import httpx2

        from repomaster.daemon.models.transport.endpoint import Endpoint

        try:
            return Endpoint(choice, network, unix_socket)
        except (ValueError, httpx2.InvalidURL):  # their messages can hold a proxy's password
            problem = f"The base URL for {choice.provider} or the proxy's address is malformed"
            raise ModelError(f"{problem}; check it, and HTTPS_PROXY and ALL_PROXY.") from None

    return await asyncio.to_thread(build)
