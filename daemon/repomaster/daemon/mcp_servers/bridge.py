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
from typing import Any, Literal

import httpx2
import psutil
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from repomaster.daemon import child
from repomaster.daemon.mcp_servers import tool_list
from repomaster.daemon.mcp_servers.messages import LIST_CHANGES, BridgeReply, RemoteTool, ToolCall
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
_RELIST_SECONDS = 2.0  # a question waits for it


class _Bridge:
    def __init__(self, server: McpServer, network: dict[str, str]) -> None:
        self._server, self._network = server, network
        self._started = self._tools_changed = False
        self._left_out: list[str] = []
        self._stderr_tail = b""

    async def run(self) -> None:
        if self._server.unset:
            raise RepoMasterError(f"config.toml needs the variable {self._server.unset}, which is not set")
        try:
            await self._serve("auto")
        except Exception:
            if self._started:
                raise
            await self._serve("legacy")  # some older servers exit unless `initialize` comes first

    async def _serve(self, mode: Literal["auto", "legacy"]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            client = await self._connect(stack, mode)
            processes = psutil.Process().children()
            stack.callback(asyncio.create_task(self._listen(client)).cancel)
            child.report(await self._with_tools(client, BridgeReply(protocol=client.protocol_version)))
            self._started = True
            while call := await asyncio.to_thread(child.read_job, ToolCall | None):
                if not all(process.is_running() for process in processes):
                    reply = BridgeReply(problem="it had exited", never_ran=True)
                else:
                    reply = BridgeReply() if call == LIST_CHANGES else await self._call(client, call)
                if self._tools_changed and not reply.problem:
                    with contextlib.suppress(MCPError, ValueError, TimeoutError):
                        await asyncio.wait_for(self._with_tools(client, reply), _RELIST_SECONDS)
                    self._tools_changed |= reply.tools is None
                child.report(reply)

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = "it closed the connection" if isinstance(error, ConnectionClosedError) else str(error)
        last_words = self._stderr_tail.decode(errors="replace").strip().rpartition("\n")[2]
        return clip(well_formed(": ".join(filter(None, [cause or type(error).__name__, last_words]))), 300)

    async def _connect(self, stack: contextlib.AsyncExitStack, mode: Literal["auto", "legacy"]) -> Client:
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
            mode=mode,
            message_handler=self._on_message,
            middleware=[self._mend_tools],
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

    async def _listen(self, client: Client) -> None:
        """Since 2026-07-28 a server announces changes only when asked to. An older one refuses this."""
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._tools_changed = True

    async def _mend_tools(self, message: Any, call_next: Any) -> Any:
        """Before the SDK checks the list, as it would refuse all of it over one tool."""
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            listed, result = result["tools"], {**result, "tools": []}
            for tool in listed:
                try:
                    result["tools"].append(tool_list.mended(tool))
                except ValueError as error:
                    self._left_out.append(str(error))
        return result

    async def _with_tools(self, client: Client, reply: BridgeReply) -> BridgeReply:
        self._tools_changed, self._left_out = False, []
        tools, cursor = [], None
        for _ in range(_MAX_LIST_PAGES if client.server_capabilities.tools is not None else 0):
            page = await client.list_tools(cursor=cursor)
            tools += [RemoteTool(t.name, t.description or "", json.dumps(t.input_schema)) for t in page.tools]
            if not (cursor := page.next_cursor):
                break
        reply.tools = tool_list.with_instructions(
            tools[:_MAX_TOOLS], self._server.name, client.instructions or ""
        )
        reply.left_out = clip(", ".join(self._left_out), 600)
        return reply

    async def _call(self, client: Client, call: ToolCall) -> BridgeReply:
        try:
            result = await client.call_tool(call.tool, json.loads(call.arguments))
        except ConnectionClosedError as error:
            return BridgeReply(problem=self.explain(error))
        except (MCPError, ValueError) as error:  # the server refused the call, or its result is malformed
            return BridgeReply(clip(well_formed(str(error)), 2000), ok=False)
        return BridgeReply(_result_text(result), ok=not result.is_error)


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
        reply = BridgeReply(
            problem="it answered 401 Unauthorized; give its token under `headers` in config.toml"
        )
    # After a restart the protocol asks for 404, but servers on the TypeScript SDK often answer 400.
    elif status in (400, 404) and "mcp-session-id" in request.headers:
        reply = BridgeReply(problem=f"it answered {status} to our session", never_ran=True)
    else:
        return
    child.report(reply)
    child.exit_with_descendants()


def _result_text(result: types.CallToolResult) -> str:
    texts = [*filter(None, map(_block_text, result.content))]
    if (data := result.structured_content) is not None and not _repeats(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    text = "\n".join(texts)
    if len(text) > MAX_RESULT_CHARS:
        text = f"{text[:MAX_RESULT_CHARS]}\n[{len(text) - MAX_RESULT_CHARS:,} more characters were dropped.]"
    return well_formed(text)


def _repeats(texts: list[str], data: object) -> bool:
    """Whether the text already is the data. Servers wrap what is no object as {"result": ...}."""
    values = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    return any(data in (form, {"result": form}) for form in (*texts, *values, texts, values))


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
    child.report(BridgeReply(problem="it sent too much data"))
    child.exit_with_descendants()


def _serve() -> None:
    logging.disable()  # the SDK logs a traceback for each line that is not JSON
    bridge = _Bridge(*child.read_job(tuple[McpServer, dict[str, str]]))
    threading.Thread(target=_watch_memory, daemon=True).start()
    # Not `asyncio.run`, which would first wait for the thread that waits for the next call.
    try:
        asyncio.new_event_loop().run_until_complete(bridge.run())
    except Exception as error:  # whatever a server provokes is a problem of that server
        child.report(BridgeReply(problem=bridge.explain(error)))
    child.exit_with_descendants()


if __name__ == "__main__":
    _serve()
