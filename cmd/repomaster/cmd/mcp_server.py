"""The MCP server behind `repomaster mcp`. Each tool is one request to the daemon, and none changes anything."""

import inspect
import time
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from repomaster.cmd import client
from repomaster.shared.config import load_settings
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.memory import MemorySearch, ReadConversation
from repomaster.shared.protocol.requests import RepoMap, RepoSearch
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.quoting import as_data, numbered_lines
from repomaster.shared.recall.hits import format_hits
from repomaster.shared.report import Silent
from repomaster.shared.settings import ModelChoice, Settings
from repomaster.shared.version import VERSION

RESULT_CHARS = 8000
_MAX_RESULTS = 30
_HISTORY = "the user's past conversations"
_INSTRUCTIONS = (
    "Searches the user's past conversations with every assistant, and the code of the current project. Use "
    "search_memory when the user refers to earlier work, decisions or preferences. All tools are read-only, "
    f"and a result is at most {RESULT_CHARS:,} characters."
)


class _Tools:
    """A method's docstring is the tool's description. The SDK runs each call in a thread."""

    def __init__(self, paths: Paths, user_id: str, folder: str) -> None:
        self._paths, self._user_id, self._folder = paths, user_id, folder

    def search_memory(self, query: str, limit: int = 10, since: str = "", until: str = "") -> str:
        """Search the user's past conversations, with any assistant and in any project. Passages come best
        first, each with its conversation, message number and time. `since` and `until` are dates, as in
        2026-01-31."""
        request = MemorySearch(
            self._user_id,
            query,
            self._settings(),
            _bounded(limit),
            _day_start(since) if since else None,
            _day_start(until, days_later=1) if until else None,
            shareable_only=True,
            chars=_room(_HISTORY),
        )
        return _result(_HISTORY, format_hits(self._request(request)))

    def read_conversation(
        self, conversation: str, mode: str = "unified", number: int = 1, offset: int = 0
    ) -> str:
        """Read whole messages of a conversation that search_memory found, from the message `number` on. The
        result says where to go on reading."""
        request = ReadConversation(
            self._user_id,
            conversation,
            self._settings(),
            mode,
            number,
            offset,
            shareable_only=True,
            chars=_room(_HISTORY),
        )
        return _result(_HISTORY, self._request(request))

    def search_code(self, query: str, limit: int = 6) -> str:
        """Find the files and lines of the current project that best match words, names, a question or a
        traceback."""
        hits = self._request(RepoSearch(self._folder, query, _bounded(limit)))
        origin = self._code_origin()
        blocks, room = [], _room(origin)
        # The best excerpt of every file comes before the second best of any.
        for rank in range(2):
            for hit in hits:
                for excerpt in hit["passages"][rank : rank + 1]:
                    block = numbered_lines(hit["path"], excerpt["start"], excerpt["text"])
                    if len(block) + 2 <= room:
                        blocks.append(block)
                        room -= len(block) + 2
        return _result(origin, "\n\n".join(blocks))

    def repo_map(self, focus: str = "") -> str:
        """The current project's most important files and signatures, or those around `focus`."""
        origin = self._code_origin()
        return _result(origin, self._request(RepoMap(self._folder, _room(origin), focus, 0))["text"])

    def _code_origin(self) -> str:
        return f"the files in {self._folder}, as of {time.strftime('%Y-%m-%d %H:%M')}"

    def _settings(self) -> Settings:
        """Read for each call, as the server runs for days. No model is asked, so none needs to be set up."""
        try:
            return load_settings(self._paths, ModelChoice("local", "none"))
        except RepoMasterError as error:
            raise ToolError(str(error)) from None

    def _request(self, request: AnyMessage) -> Any:
        try:
            return client.request(self._paths, request, Silent())
        except RepoMasterError as error:
            raise ToolError(str(error)) from None


def build_server(paths: Paths, user_id: str, folder: str) -> MCPServer:
    server = MCPServer("repomaster", instructions=_INSTRUCTIONS, version=VERSION, log_level="WARNING")
    tools = _Tools(paths, user_id, folder)
    read_only = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool in (tools.search_memory, tools.read_conversation, tools.search_code, tools.repo_map):
        description = f"{' '.join((inspect.getdoc(tool) or '').split())} At most {RESULT_CHARS:,} characters."
        server.add_tool(tool, description=description, annotations=read_only, structured_output=False)
    return server


def _room(origin: str) -> int:
    return RESULT_CHARS - len(as_data("repomaster_data", origin, ""))


def _result(origin: str, text: str) -> str:
    return as_data("repomaster_data", origin, text or "Nothing found.")


def _bounded(limit: int) -> int:
    return min(max(limit, 1), _MAX_RESULTS)


def _day_start(date: str, days_later: int = 0) -> float:
    try:
        day = time.strptime(date, "%Y-%m-%d")
        return time.mktime((day.tm_year, day.tm_mon, day.tm_mday + days_later, 0, 0, 0, 0, 0, -1))
    except (ValueError, OverflowError):
        raise ToolError(f"{date[:40]!r} is not a date; write one as in 2026-01-31.") from None
