"""Real server processes, through the real bridge and the official SDK."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from repomaster.daemon.mcp_servers import McpServers, pool
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent
from repomaster.shared.settings import McpServer
from support import mcp_server
from support.environment import need
from support.product import is_alive, wait_for
from support.website import Reply, Website

FAULTY = McpServer("faulty", sys.executable, (mcp_server.__file__,))


class Servers(Silent):
    def __init__(self, folder, runner):
        self.pool, self.run = McpServers(locate({"REPOMASTER_HOME": str(folder)})), runner.run
        self.notices, self.waits = [], []

    def notice(self, text):
        self.notices.append(text)

    def progress(self, label, done=0, total=0):
        self.waits.append(label)

    def warm(self, *servers):
        return self.run(self.pool.warm(servers, {}, self))

    def check(self, *servers):
        return self.run(self.pool.check(servers, {}))

    def call(self, connection, tool, seconds=60, **arguments):
        return self.run(connection.call(tool, arguments, seconds))


@pytest.fixture
def servers(tmp_path):
    with asyncio.Runner() as runner:
        servers = Servers(tmp_path, runner)
        yield servers
        runner.run(servers.pool.close())


def test_real_servers_of_both_protocol_eras(servers):
    clock, everything = servers.check(
        McpServer("clock", need("mcp-server-time")), McpServer("everything", need("mcp-server-everything"))
    )
    assert clock.protocol >= "2026-07-28" > everything.protocol > "2024"
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "T21:00:00+09:00" in servers.call(clock, "convert_time", time="12:00", **zones).text
    assert not servers.call(clock, "get_current_time", timezone="Nowhere").ok
    assert "42" in servers.call(everything, "get-sum", a=40, b=2).text
    assert "[The image in this result cannot be shown.]" in servers.call(everything, "get-tiny-image").text


def test_a_server_over_http_gets_its_headers(servers):
    code = """if True:
        import socket, sys, uvicorn
        from mcp.server.mcpserver import Context, MCPServer
        server = MCPServer("web")
        @server.tool()
        def token(context: Context) -> str:
            return context.request_context.request.headers["authorization"]
        listener = socket.socket(fileno=int(sys.argv[1]))
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web = subprocess.Popen(
            [sys.executable, "-c", code, str(listener.fileno())], pass_fds=[listener.fileno()]
        )
    try:
        (connection,) = servers.check(McpServer("web", url=url, headers={"Authorization": "Bearer sesame"}))
        assert servers.call(connection, "token").text == "Bearer sesame"
    finally:
        web.kill()
        web.wait()
    with pytest.raises(RepoMasterError, match="The MCP server web failed"):
        servers.call(connection, "token")


@pytest.mark.parametrize("status", [400, 404])
def test_an_http_server_that_lost_our_session_is_connected_to_again(servers, status):
    sessions = []

    def endpoint(request):
        message = json.loads(request.body or "{}")
        if "id" not in message:
            return Reply(status=202 if message else 405)
        if message["method"] == "initialize":
            sessions.append("s")
        elif "mcp-session-id" in request.headers and not sessions:
            return Reply(status=status)
        headers = {"Mcp-Session-Id": "s"} if message["method"] == "initialize" else {}
        return Reply(json.dumps(mcp_server.answer(message)), 200, "application/json", headers)

    with Website({"/mcp": endpoint}) as site:
        (connection,) = servers.check(McpServer("web", url=f"{site.url}/mcp"))
        sessions.clear()
        assert servers.call(connection, "echo", text="again").text == "again"
        site.failure = Reply(status=401)
        with pytest.raises(RepoMasterError, match="give its token"):
            servers.call(connection, "echo")


@pytest.mark.parametrize("tool", ["hang", "babble"])
def test_a_call_that_never_ends_costs_no_call_that_waits_behind_it(servers, tool):
    (faulty,) = servers.check(FAULTY)
    pid = int(servers.call(faulty, "pid").text)

    async def together():
        calls = faulty.call(tool, {}, 0.3), faulty.call("echo", {"text": "still here"}, 60)
        return await asyncio.gather(*calls, return_exceptions=True)

    failure, reply = servers.run(together())
    assert isinstance(failure, RepoMasterError) and "did not answer within 0.3 s" in str(failure)
    assert reply.text == "still here" and not is_alive(pid)


def test_one_warm_process_serves_every_question_until_it_is_idle(servers, monkeypatch):
    (faulty,) = servers.check(FAULTY)
    pid = int(servers.call(faulty, "pid").text)
    assert not servers.call(faulty, "refuse").ok
    assert servers.call(faulty, "large").text.endswith("[2,900,000 more characters were dropped.]")
    servers.call(faulty, "grow")
    servers.run(servers.pool.sweep())
    (again,) = servers.warm(FAULTY._replace(allow=("echo",)))
    assert again.tools[-1].name == "grown" and servers.call(again, "pid").text == str(pid)
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
    servers.run(servers.pool.sweep())
    wait_for(lambda: not is_alive(pid))


def test_known_tools_are_offered_without_waiting_and_an_exit_between_calls_costs_none(servers, tmp_path):
    (faulty,) = servers.check(FAULTY)
    pid = int(servers.call(faulty, "pid").text)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not psutil.pid_exists(pid))
    assert servers.call(faulty, "echo", text="back").text == "back"
    servers.run(servers.pool.close())
    servers.pool = McpServers(locate({"REPOMASTER_HOME": str(tmp_path)}))
    assert servers.warm(FAULTY)[0].tools == faulty.tools and not servers.waits


def test_a_broken_server_delays_only_the_first_question(servers, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_START_SECONDS", 0.05)
    mute = McpServer("mute", "sleep", ("600",))
    missing = McpServer("missing", "no-such-command")
    failing = McpServer("failing", "sh", ("-c", "echo no token given >&2; sleep 0.2"))
    servers.warm(mute, missing, failing)
    servers.check(missing, failing)
    for _ in range(2):
        assert [each.tools for each in servers.warm(mute, missing, failing)] == [[], [], []]
    assert len(servers.waits) == 1
    first, second = (notice for notice in servers.notices if "did not start" in notice)
    assert "no-such-command was not found" in first and "no token given" in second


def test_structured_content_is_passed_on_once_and_a_change_between_calls_is_noticed(servers):
    (faulty,) = servers.check(FAULTY)
    for text, data, passed_on in [
        ("2 items", {"items": ["é", 2]}, '2 items\n{"items": ["é", 2]}'),
        ('{\n  "n": 1\n}', {"n": 1}, '{\n  "n": 1\n}'),
        ("plain", {"result": "plain"}, "plain"),
    ]:
        assert servers.call(faulty, "echo", text=text, data=data).text == passed_on
    os.kill(int(servers.call(faulty, "pid").text), signal.SIGUSR1)
    wait_for(lambda: servers.warm(FAULTY)[0].tools[-1].name == "grown")


def test_a_server_of_the_stateless_era_is_asked_to_announce_changes(servers):
    code = """if True:
        from mcp.server.mcpserver import Context, MCPServer
        server = MCPServer("modern")
        @server.tool()
        async def grow(context: Context) -> str:
            server.add_tool(lambda: "", name="grown")
            await context.notify_tools_changed()
            return "done"
        server.run()
    """
    modern = McpServer("modern", sys.executable, ("-c", code))
    (connection,) = servers.check(modern)
    assert connection.protocol >= "2026-07-28" and servers.call(connection, "grow").text == "done"
    wait_for(lambda: servers.warm(modern)[0].tools[-1].name == "grown")
