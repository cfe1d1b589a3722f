"""The running MCP servers, one for each configuration that was used lately."""

import asyncio
import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path

from repomaster.daemon.mcp_servers.connection import Connection
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.settings import McpServer

IDLE_SECONDS = 30 * 60
FIRST_START_SECONDS = 10.0
RETRY_SECONDS = 60.0


class McpServers:
    def __init__(self, paths: Paths) -> None:
        self._folder = Path(paths.cache, "mcp")
        self._connections: dict[str, Connection] = {}
        self._reported: dict[Connection, str] = {}

    async def warm(
        self, servers: Sequence[McpServer], network: dict[str, str], reporter: Reporter
    ) -> list[Connection]:
        """Start them in the background. Only a new server whose tools were never listed is waited for."""
        connections = [self._connection(server, network) for server in servers]
        await asyncio.gather(*(each.note_changes() for each in connections))
        awaited, patience = {}, 0.0
        for each in connections:
            if not each.problem or time.monotonic() - each.failed_at > RETRY_SECONDS:
                starting = each.start()
                left = each.created + FIRST_START_SECONDS - time.monotonic()
                if left > 0 and not each.tools and not starting.done():
                    patience = max(patience, left)
                    awaited[starting] = each.server.name
        if awaited:
            reporter.progress(f"Starting the MCP server {', '.join(awaited.values())}")
            _, late = await asyncio.wait(awaited, timeout=patience)
            for starting in late:
                reporter.notice(f"The MCP server {awaited[starting]} is still starting; going on without it.")
        for each in connections:
            news = f"did not start: {each.problem}" if each.problem else ""
            news = news or (each.left_out and f"has tools that are left out: {each.left_out}")
            if news and self._reported.get(each) != news:
                reporter.notice(f"The MCP server {each.server.name} {news}.")
            self._reported[each] = news
        return connections

    async def check(self, servers: Sequence[McpServer], network: dict[str, str]) -> list[Connection]:
        """Start them now, even those that have just failed, and wait for the outcome."""
        connections = [self._connection(server, network) for server in servers]
        if connections:
            await asyncio.wait([each.start() for each in connections])
        return connections

    async def sweep(self) -> None:
        """A stopped connection stays, and starts again when a question or a call needs it."""
        oldest = time.monotonic() - IDLE_SECONDS
        idle = [each for each in self._connections.values() if each.last_used < oldest and not each.busy]
        await asyncio.gather(*(each.stop() for each in idle))

    async def close(self) -> None:
        await asyncio.gather(*(each.stop() for each in self._connections.values()))

    def _connection(self, server: McpServer, network: dict[str, str]) -> Connection:
        network = network if server.url else {}
        identity = [server.name, server.command, server.args, server.env, server.url, server.headers, network]
        if server.unset:
            identity.append(server.unset)
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]
        if key not in self._connections:
            self._connections[key] = Connection(server, network, self._folder / f"{key}.json")
        self._connections[key].last_used = time.monotonic()
        return self._connections[key]
