"""`doctor`'s check of the MCP servers."""

from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.protocol.mcp import CheckMcp


async def check(request: CheckMcp, call: Call, services: Services) -> list[dict[str, Any]]:
    call.progress("Starting the MCP servers")
    return [
        {
            "name": connection.server.name,
            "tools": [tool.name for tool in connection.tools],
            "protocol": connection.protocol,
            "problem": connection.problem,
        }
        for connection in await services.mcp_servers.check(request.servers, request.network)
    ]
