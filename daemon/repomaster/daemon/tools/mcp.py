"""The tools of the user's MCP servers, offered as SERVER__TOOL."""

import json
import re
import zlib
from typing import Any

from repomaster.daemon.mcp_servers import Connection, McpServers, RemoteTool
from repomaster.daemon.models.protocol import ToolSpec
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, Tool
from repomaster.shared.quoting import as_data
from repomaster.shared.report import Reporter
from repomaster.shared.settings import McpServer, Settings

MAX_TOOLS = 100  # with our own, within the 128 that OpenAI accepts
_MAX_NAME_CHARS = 64


async def mcp_tools(servers: McpServers, settings: Settings, reporter: Reporter) -> tuple[Tool, ...]:
    connections = await servers.warm(settings.mcp, settings.network, reporter)
    tools: dict[str, Tool] = {}
    for server, connection in zip(settings.mcp, connections, strict=True):
        for remote in connection.tools:
            tool = _declare(server, connection, remote)
            tools.setdefault(tool.spec.name, tool)
    if len(tools) > MAX_TOOLS:
        reporter.notice(f"The MCP servers have {len(tools)} tools; only the first {MAX_TOOLS} are offered.")
    return tuple(tools.values())[:MAX_TOOLS]


def offered_name(server: str, tool: str) -> str:
    """A name that every provider accepts. One that had to change gets a checksum, to stay distinct."""
    name = f"{server}__{tool}"
    plain = re.sub(r"^(?=[\d-])|[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= _MAX_NAME_CHARS:
        return name
    return f"{plain[: _MAX_NAME_CHARS - 9]}_{zlib.crc32(name.encode()):08x}"


def _declare(server: McpServer, connection: Connection, remote: RemoteTool) -> Tool:
    name = offered_name(server.name, remote.name)

    async def call(task: Task, arguments: dict[str, Any]) -> Result:
        task.client.step(f"Calling {name}")
        seconds = min(server.timeout, task.settings.limits.command_seconds)
        reply = await connection.call(remote.name, arguments, seconds)
        text = as_data("mcp_result", f"the MCP server {server.name}", reply.text or "(no output)")
        return Result(text, reply.ok, f"called {name}" if reply.ok else f"called {name} (failed)")

    spec = ToolSpec(name, remote.description, json.loads(remote.schema), optional=True)
    allowed = not {remote.name, name, "*"}.isdisjoint(server.allow)
    return Tool(spec, call, Effect.EXTERNAL | Effect.READS, allowed)
