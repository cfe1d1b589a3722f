"""The user's MCP servers, kept warm. The SDK is imported only in their bridge processes."""

from repomaster.daemon.mcp_servers.connection import Connection
from repomaster.daemon.mcp_servers.messages import RemoteTool
from repomaster.daemon.mcp_servers.pool import McpServers

__all__ = ["Connection", "McpServers", "RemoteTool"]
