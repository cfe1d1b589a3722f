"""Requests about the user's MCP servers."""

from typing import NamedTuple

from repomaster.shared.settings import McpServer


class CheckMcp(NamedTuple):
    """Starts each server. The result is a list of {"name", "tools", "protocol", "problem"}."""

    servers: tuple[McpServer, ...]
    network: dict[str, str]
