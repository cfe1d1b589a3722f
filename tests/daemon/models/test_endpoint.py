"""Where requests and keys go, and what stays warm."""

import re
import socket
import subprocess
import sys
import threading

import pytest

from repomaster.daemon.models.transport.pool import MAX_ENDPOINTS
from support.certificates import make_certificates
from support.environment import clean_environment
from support.real_servers import free_port
from support.scripted import APIS, ScriptedModel, fail


def test_turns_share_a_connection(caller, model):
    model.script("one", fail(400, "no"), "three")
    caller.ask()
    caller.failure()
    caller.ask()
    assert len({sent.port for sent in model.requests}) == 1


def test_a_new_key_applies_at_once_and_the_pool_is_bounded(caller, model):
    first = caller.open()
    caller.ask(model=first)
    keys = [f"key-{number}" for number in range(MAX_ENDPOINTS)]
    for key in keys:
        caller.use(api_key=key)
        caller.ask()
    assert [sent.headers["authorization"] for sent in model.requests[1:]] == [f"Bearer {key}" for key in keys]
    caller.ask(model=first)  # a long turn outlives its place in the pool, but not its connection
    assert model.requests[-1].port != model.requests[0].port


@pytest.mark.parametrize("key", ["", "the-clients"])
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_nothing_comes_from_the_daemons_environment(caller, model, monkeypatch, provider, key):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "PROFILE"):
        monkeypatch.setenv(f"{provider.upper()}_{name}", "leak")
    headers = "X-Mine: leak\nauthorization: leak\nX-Api-Key: leak\nuser-agent: leak"
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", headers)
    for name in (f"{provider.upper()}_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    model.script(fail(400, "reached"))
    caller.use(provider=provider, api_key=key)
    assert "reached" in caller.failure()
    sent = model.requests[0].headers
    assert "leak" not in str(sent)
    assert sent.get("authorization") == (f"Bearer {key}" if key else None)


@pytest.mark.parametrize("provider", ["openai", "azure", "anthropic"])
def test_a_redirect_is_reported_and_not_followed(caller, model, provider):
    with ScriptedModel() as elsewhere:
        model.script(lambda exchange: exchange.respond(307, b"", {"Location": elsewhere.url}))
        caller.use(provider=provider)
        assert f"a redirect to {elsewhere.url}" in caller.failure()
        assert elsewhere.requests == []


def test_the_clients_proxy_is_used(caller, model):
    target = f"http://127.0.0.2:{free_port()}/v1"  # not a name that skips the proxy
    caller.network = {"HTTP_PROXY": model.root}
    caller.use(base_url=target)
    caller.ask()
    assert model.requests[0].path == f"{target}/chat/completions"


def test_a_socks_proxy_does_not_break_an_exempt_endpoint(caller):
    caller.network = {"ALL_PROXY": f"socks://127.0.0.1:{free_port()}", "NO_PROXY": "127.0.0.1"}
    assert caller.ask().message.content == "ok"


def test_a_proxy_that_fails_is_one_line(caller):
    caller.use(base_url=f"http://127.0.0.2:{free_port()}/v1")
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def babble():
            with listener.accept()[0] as connection:
                connection.recv(16)
                connection.sendall(b"not socks")

        threading.Thread(target=babble, daemon=True).start()
        caller.network = {"ALL_PROXY": f"socks://127.0.0.1:{listener.getsockname()[1]}"}
        assert re.search("proxy.*Malformed reply", caller.failure())  # whichever library reports it
    caller.network = {"ALL_PROXY": "gopher://me:hunter2@127.0.0.1"}
    failure = caller.failure()
    assert "malformed" in failure
    assert "hunter2" not in failure


def test_a_server_is_trusted_only_with_the_clients_certificate(caller, tmp_path):
    authority, context = make_certificates(tmp_path)
    server = ScriptedModel()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        caller.use(base_url=server.url.replace("http", "https"))
        assert "SSL_CERT_FILE" in caller.failure()
        caller.network = {"SSL_CERT_FILE": authority}
        assert caller.ask().message.content == "ok"


LIGHT_IMPORT = """
import asyncio, sys
from repomaster.daemon.models.protocol import ChatMessage, ModelError, Prompt
from repomaster.daemon.models.registry import Models
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent
from repomaster.shared.settings import ModelChoice

api, url = sys.argv[1:]
assert not {"openai", "anthropic", "httpx2", "numpy", "huggingface_hub", "xllamacpp"} & set(sys.modules)

async def main():
    model = await Models(locate()).open(ModelChoice("openai", "m", base_url=url, api=api), {}, Silent())
    try:
        await model.complete(Prompt([ChatMessage("user", "q")]), print, Silent())
    except ModelError as error:
        print(error)

asyncio.run(main())
assert not {"openai", "anthropic", "pydantic"} & set(sys.modules)
"""


@pytest.mark.parametrize("api", APIS)
def test_a_request_imports_no_sdk(model, tmp_path, api):
    model.script(fail(400, "reached"))
    command = [sys.executable, "-P", "-c", LIGHT_IMPORT, api, model.url]
    done = subprocess.run(command, env=clean_environment(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "reached" in done.stdout
