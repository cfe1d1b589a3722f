"""The MCP server behind `repomaster mcp`. Each tool is one request to the daemon, and none changes anything."""

import contextlib
import inspect
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations

from repomaster.cmd import client
from repomaster.cmd.commands.history.dates import parse_period
from repomaster.shared.config import settings_without_model
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import to_the_minute
from repomaster.shared.paths import Paths
from repomaster.shared.projects import project_label
from repomaster.shared.protocol.brief import Brief, ShowNotes
from repomaster.shared.protocol.browsing import ListedSession, ListSessions
from repomaster.shared.protocol.memory import Blame, MemorySearch, ReadConversation
from repomaster.shared.protocol.requests import RepoMap, RepoSearch
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.quoting import OUR_TAG, as_data, numbered_lines
from repomaster.shared.recall.hits import format_authors, format_hits
from repomaster.shared.report import Silent
from repomaster.shared.settings import Settings
from repomaster.shared.version import VERSION

RESULT_CHARS = 8000
_MAX_RESULTS = 30
_HISTORY = "the user's past conversations"
_NOTES = "the user's standing notes"
_TOOLS = (
    "search_memory",
    "read_conversation",
    "search_code",
    "repo_map",
    "recent_sessions",
    "brief",
    "blame",
    "notes",
)
_INSTRUCTIONS = (
    "Searches the user's past conversations with every assistant, and the code of the current project. Use "
    "search_memory when the user refers to earlier work, decisions or preferences, brief to go on with "
    "unfinished work, and blame to learn why a line is there. All tools are read-only, "
    f"and a result is at most {RESULT_CHARS:,} characters."
)


class _Tools:
    """A method's docstring is the tool's description. The SDK runs each call in a thread."""

    def __init__(self, paths: Paths, user_id: str, folder: str) -> None:
        self._paths, self._user_id, self._folder = paths, user_id, folder

    def search_memory(
        self, query: str, limit: int = 10, since: str = "", until: str = "", project: bool = False
    ) -> str:
        """Search the user's past conversations with any assistant, and their notes. Passages come best first,
        each with its time and id. `since` and `until` are dates, as in 2026-01-31. With `project`, only the
        current project is searched."""
        request = MemorySearch(
            self._user_id,
            query,
            self._settings(),
            _bounded(limit),
            *parse_period(since, until),
            shareable_only=True,
            chars=_room(_HISTORY),
            folder=self._folder,
            only_project=project,
        )
        return _result(_HISTORY, format_hits(self._request(request)))

    def read_conversation(
        self, conversation: str = "", mode: str = "unified", number: int = 1, offset: int = 0, id: str = ""
    ) -> str:
        """Read whole messages: of the session or from the message with this `id`, or of a conversation from
        the message `number` on. The result says where to go on reading."""
        request = ReadConversation(
            self._user_id,
            conversation,
            self._settings(),
            mode,
            number,
            offset,
            shareable_only=True,
            chars=_room(_HISTORY),
            id=id,
        )
        return _result(_HISTORY, self._request(request))

    def recent_sessions(self, limit: int = 10, project: bool = True) -> str:
        """The latest sessions with any assistant, each with its time, title and id: those of the current
        project, or with `project` false of all."""
        folder = self._folder if project else ""
        sessions = self._request(ListSessions(self._user_id, folder, True, self._settings().share_local))
        return _result(
            _HISTORY, _lines_within(map(_session_line, sessions[: _bounded(limit)]), _room(_HISTORY))
        )

    def brief(self, question: str = "", session: str = "") -> str:
        """The earlier sessions that bear on a task or `question`. Without one, a handover of the latest work
        in this project, or of the `session` with that id: its goal, decisions, files, commands and what is open."""
        request = Brief(self._user_id, self._folder, self._settings(), question, session, RESULT_CHARS)
        return self._request(request)["text"] or _result(_HISTORY, "")

    def blame(self, path: str, line: int = 0) -> str:
        """The sessions that wrote a file of the current project, or one `line` of it, the likeliest first, with
        what was asked and concluded."""
        file = os.path.join(self._folder, path)
        request = Blame(self._user_id, file, line, self._settings(), shareable_only=True, within=self._folder)
        blocks = (f"{format_authors([author])}\n" for author in self._request(request))
        return _result(_HISTORY, _lines_within(blocks, _room(_HISTORY)))

    def notes(self) -> str:
        """The user's standing notes: facts and preferences for everywhere and for the current project."""
        lines = (f"- {note}" for note in self._request(ShowNotes(self._folder)))
        return _result(_NOTES, _lines_within(lines, _room(_NOTES)))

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
        """Read for each call, as the server runs for days."""
        return settings_without_model(self._paths)

    def _request(self, request: AnyMessage) -> Any:
        return client.request(self._paths, request, Silent())


@contextlib.contextmanager
def _errors_shown() -> Iterator[None]:
    """The SDK keeps the text of any other exception from the model."""
    try:
        yield
    except RepoMasterError as error:
        raise ToolError(str(error)) from None


class _Server(MCPServer):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Many models write null for an argument that they mean to leave out."""
        given = {key: value for key, value in arguments.items() if value is not None}
        return await super().call_tool(name, given, context)


def build_server(paths: Paths, user_id: str, folder: str) -> MCPServer:
    server = _Server("repomaster", instructions=_INSTRUCTIONS, version=VERSION, log_level="WARNING")
    tools = _Tools(paths, user_id, folder)
    read_only = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for name in _TOOLS:
        tool = _errors_shown()(getattr(tools, name))
        description = f"{' '.join((inspect.getdoc(tool) or '').split())} At most {RESULT_CHARS:,} characters."
        # Otherwise Claude Code shows the model nothing but a tool's name.
        meta = {"anthropic/alwaysLoad": True} if name == "search_memory" else None
        server.add_tool(
            tool, description=description, annotations=read_only, meta=meta, structured_output=False
        )
    return server


def _session_line(session: ListedSession) -> str:
    details = session["source"], project_label(session["project"] or ""), session["branch"]
    when, where = to_the_minute(session["time"]), ", ".join(filter(None, details))
    return f'{when} "{session["title"]}" ({where or "repomaster"}), id {session["session"]}'


def _lines_within(lines: Iterable[str], chars: int) -> str:
    kept = []
    for line in lines:
        if len(line) < chars:
            kept.append(line)
            chars -= len(line) + 1
    return "\n".join(kept)


def _room(origin: str) -> int:
    return RESULT_CHARS - len(as_data(OUR_TAG, origin, ""))


def _result(origin: str, text: str) -> str:
    return as_data(OUR_TAG, origin, text or "Nothing found.")


def _bounded(limit: int) -> int:
    return min(max(limit, 1), _MAX_RESULTS)
