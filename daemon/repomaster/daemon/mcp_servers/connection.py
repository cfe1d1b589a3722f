"""One MCP server, as the daemon sees it: its tools, and calls that either return or fail in time."""

import asyncio
import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

import msgspec

from repomaster.daemon.child import Child, ChildEnded
from repomaster.daemon.mcp_servers.messages import LIST_CHANGES, BridgeReply, RemoteTool, ToolCall
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import well_formed
from repomaster.shared.paths import make_private
from repomaster.shared.settings import McpServer

START_SECONDS = 60.0  # `npx` and `uvx` may have to download the server first
_LIST_SECONDS = 5.0
_STOP_SECONDS = 1.0
_INHERITED = ("HOME", "LOGNAME", "PATH", "USER")


class Connection:
    """Calls run one at a time, so that ending a server which hangs costs no other call."""

    def __init__(self, server: McpServer, network: dict[str, str], tools_file: Path) -> None:
        self.server = server
        self.tools: list[RemoteTool] = []
        self.protocol = self.left_out = ""
        self.problem = ""  # why the last start failed
        self.failed_at = 0.0
        self.created = self.last_used = time.monotonic()
        self._network, self._tools_file = network, tools_file
        self._bridge: Child | None = None
        self._starting: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()
        # The list from its last run lets a question go ahead while the server starts.
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self.tools = msgspec.json.decode(tools_file.read_bytes(), type=list[RemoteTool])

    @property
    def busy(self) -> bool:
        return self._lock.locked() or (self._starting is not None and not self._starting.done())

    def start(self) -> asyncio.Task[None]:
        """Unless it is running or starting. The task ends with `tools` or `problem` set."""
        running = self._bridge is not None and self._bridge.alive
        if self._starting is None or (self._starting.done() and not running):
            self._starting = asyncio.create_task(self._start())
        return self._starting

    async def call(self, tool: str, arguments: dict[str, Any], seconds: float) -> BridgeReply:
        call = ToolCall(tool, well_formed(json.dumps(arguments, ensure_ascii=False)))
        async with self._lock:
            for _ in range(2):
                await asyncio.wait([self.start()])
                if self._bridge is None:
                    raise RepoMasterError(f"The MCP server {self.server.name} did not start: {self.problem}.")
                reply = await self._exchange(self._bridge, call, seconds)
                if not reply.never_ran:
                    break
        self.last_used = time.monotonic()
        if reply.problem:
            raise RepoMasterError(
                f"The MCP server {self.server.name} failed: {reply.problem}. The call may have run in part. "
                "The next call starts the server again."
            )
        return reply

    async def note_changes(self) -> None:
        """Take over a list of tools that the server has changed since its last call."""
        if self._bridge and not self.busy:
            async with self._lock:
                await self._exchange(self._bridge, LIST_CHANGES, _LIST_SECONDS)

    async def stop(self) -> None:
        """The server gets a moment to exit by itself."""
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        bridge, self._bridge = self._bridge, None
        if bridge:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await bridge.send(None)
                    await bridge.ended()
            await bridge.stop()

    async def _start(self) -> None:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._bridge = Child("repomaster.daemon.mcp_servers.bridge", env)
        reply = await self._exchange(self._bridge, (self.server, self._network), START_SECONDS)
        self.protocol, self.problem = reply.protocol, reply.problem.rstrip(".")
        if reply.problem:
            self.failed_at = time.monotonic()
            self._remember([])

    async def _exchange(self, bridge: Child, job: object, seconds: float) -> BridgeReply:
        reply = BridgeReply(problem="it was interrupted")
        try:
            async with asyncio.timeout(seconds):
                await bridge.send(job)
                reply = await bridge.receive(BridgeReply)
        except TimeoutError:
            reply = BridgeReply(problem=f"it did not answer within {seconds:g} s")
        except ChildEnded as ending:
            reply = BridgeReply(problem=f"its connection stopped ({ending})")
        finally:
            if reply.problem:
                if self._bridge is bridge:
                    self._bridge = None
                await bridge.stop()
        if reply.tools is not None:
            self.left_out = reply.left_out
            self._remember(reply.tools)
        return reply

    def _remember(self, tools: list[RemoteTool]) -> None:
        if tools != self.tools:
            self.tools = tools
            with contextlib.suppress(OSError):
                make_private(self._tools_file.parent)
                self._tools_file.write_bytes(msgspec.json.encode(tools))
