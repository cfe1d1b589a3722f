"""Puts our MCP server and hooks into other assistants' settings, and takes them out again."""
