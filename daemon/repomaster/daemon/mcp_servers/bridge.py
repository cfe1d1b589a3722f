"""The child process that talks to one MCP server through the official SDK.

The SDK takes a second to import, and buffers whatever a server sends. Here neither costs the daemon anything.
"""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import sys
import threading
import time

import httpx2
import psutil
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from repomaster.daemon import child
from repomaster.daemon.mcp_servers.messages import RemoteTool, Reply, ToolCall
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import clip, well_formed
from repomaster.shared.network import proxy_for, tls_context
from repomaster.shared.settings import McpServer
from repomaster.shared.version import VERSION

MAX_RESULT_CHARS = 100_000
_MAX_MEMORY_BYTES = 400_000_000
_MAX_EVENT_BYTES = 20_000_000
_MAX_LIST_PAGES = 20
_MAX_TOOLS = 500
_MAX_DESCRIPTION_CHARS = 2000
_MAX_SCHEMA_CHARS = 20_000


class _Bridge:
    def __init__(self, server: McpServer, network: dict[str, str]) -> None:
        self._server, self._network = server, network
        self._tools_changed = False
        self._stderr_tail = b""

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            client = await self._connect(stack)
            processes = psutil.Process().children()
            child.report(Reply(tools=await self._list_tools(client), protocol=client.protocol_version))
            while call := await asyncio.to_thread(child.read_job, ToolCall | None):
                if all(process.is_running() for process in processes):
                    child.report(await self._call(client, call))
                else:
                    child.report(Reply(problem="it had exited", never_ran=True))

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = "it closed the connection" if isinstance(error, ConnectionClosedError) else str(error)
        last_words = self._stderr_tail.decode(errors="replace").strip().rpartition("\n")[2]
        return clip(well_formed(": ".join(filter(None, [cause or type(error).__name__, last_words]))), 300)

    async def _connect(self, stack: contextlib.AsyncExitStack) -> Client:
        server = self._server
        if server.url:
            http = httpx2.AsyncClient(
                headers=server.headers,
                proxy=proxy_for(server.url, self._network),
                verify=tls_context(self._network),
                trust_env=False,
                timeout=None,  # the daemon keeps the time
                event_hooks={"response": [_end_if_turned_away]},
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                server.url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES
            )
        else:
            ours, theirs = os.pipe()
            threading.Thread(target=self._keep_stderr_tail, args=[ours], daemon=True).start()
            transport = stdio_client(_command(server), stack.enter_context(os.fdopen(theirs, "w")))
        client = Client(
            transport,
            client_info=types.Implementation(name="repomaster", version=VERSION),
            message_handler=self._on_message,
            validate_tool_results=False,
            cache=None,
        )
        return await stack.enter_async_context(client)

    def _keep_stderr_tail(self, pipe: int) -> None:
        """Its last line says why a server failed. The rest would let a server fill the log."""
        while data := os.read(pipe, 1 << 16):
            self._stderr_tail = (self._stderr_tail + data)[-1000:]

    async def _on_message(self, message: object) -> None:
        self._tools_changed |= isinstance(message, types.ToolListChangedNotification)

    async def _list_tools(self, client: Client) -> list[RemoteTool]:
        self._tools_changed = False
        tools, cursor = [], None
        for _ in range(_MAX_LIST_PAGES if client.server_capabilities.tools is not None else 0):
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                tool.input_schema.pop("$schema", None)  # some providers refuse this key
                schema = json.dumps({"type": "object", "properties": {}, **tool.input_schema})
                description = well_formed(tool.description or tool.title or "")[:_MAX_DESCRIPTION_CHARS]
                if len(schema) <= _MAX_SCHEMA_CHARS:
                    tools.append(RemoteTool(tool.name, description, schema))
            if not (cursor := page.next_cursor):
                break
        return tools[:_MAX_TOOLS]

    async def _call(self, client: Client, call: ToolCall) -> Reply:
        try:
            result = await client.call_tool(call.tool, json.loads(call.arguments))
        except ConnectionClosedError as error:
            return Reply(problem=self.explain(error))
        except (MCPError, ValueError) as error:  # the server refused the call, or its result is malformed
            return Reply(clip(well_formed(str(error)), 2000), ok=False)
        reply = Reply(_result_text(result), ok=not result.is_error)
        if self._tools_changed:
            with contextlib.suppress(MCPError, ValueError):
                reply.tools = await self._list_tools(client)
        return reply


def _command(server: McpServer) -> StdioServerParameters:
    """Of our environment the SDK passes on HOME, PATH and the like, and nothing else."""
    env = server.env or {}
    path = os.pathsep.join(
        [env.get("PATH", os.environ.get("PATH", os.defpath)), os.path.dirname(sys.executable)]
    )
    if (command := shutil.which(os.path.expanduser(server.command), path=path)) is None:
        raise RepoMasterError(
            f"the command {server.command} was not found; give its full path in config.toml"
        )
    home = os.path.expanduser("~")
    return StdioServerParameters(
        command=command, args=list(server.args), env=env, cwd=home if os.path.isdir(home) else "/"
    )


async def _end_if_turned_away(response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    if request.method != "POST":
        return
    if status == 401:
        reply = Reply(problem="it answered 401 Unauthorized; give its token under `headers` in config.toml")
    # After a restart the protocol asks for 404, but servers on the TypeScript SDK often answer 400.
    elif status in (400, 404) and "mcp-session-id" in request.headers:
        reply = Reply(problem=f"it answered {status} to our session", never_ran=True)
    else:
        return
    child.report(reply)
    child.exit_with_descendants()


def _result_text(result: types.CallToolResult) -> str:
    text = "\n".join(map(_block_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if len(text) > MAX_RESULT_CHARS:
        text = f"{text[:MAX_RESULT_CHARS]}\n[{len(text) - MAX_RESULT_CHARS:,} more characters were dropped.]"
    return well_formed(text)


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
    return f"[The {block.type} in this result cannot be shown.]"


def _watch_memory() -> None:
    """A limit set with `setrlimit` would bind the server too."""
    process = psutil.Process()
    while process.memory_info().rss < _MAX_MEMORY_BYTES:
        time.sleep(0.25)
    child.report(Reply(problem="it sent too much data"))
    child.exit_with_descendants()


def _serve() -> None:
    logging.disable()  # the SDK logs a traceback for each line that is not JSON
    bridge = _Bridge(*child.read_job(tuple[McpServer, dict[str, str]]))
    threading.Thread(target=_watch_memory, daemon=True).start()
    # Not `asyncio.run`, which would first wait for the thread that waits for the next call.
    try:
        asyncio.new_event_loop().run_until_complete(bridge.run())
    except Exception as error:  # whatever a server provokes is a problem of that server
        child.report(Reply(problem=bridge.explain(error)))
    child.exit_with_descendants()


if __name__ == "__main__":
    _serve()
