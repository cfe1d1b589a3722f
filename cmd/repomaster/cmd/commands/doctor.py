"""`repomaster doctor`."""

import functools
import importlib.util
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import click

from repomaster.cmd import client, control, render, service
from repomaster.cmd.commands import options, sync
from repomaster.cmd.workspace import sandbox
from repomaster.cmd.workspace.checkout import redact
from repomaster.shared.config import config_of, load_settings
from repomaster.shared.errors import EXIT_FAILED, RepoMasterError
from repomaster.shared.identity import current_user_id, earlier_ids_file
from repomaster.shared.messages import clip
from repomaster.shared.naming import stored_addresses
from repomaster.shared.paths import Paths, locate, make_private
from repomaster.shared.protocol.mcp import CheckMcp
from repomaster.shared.protocol.requests import CheckModel
from repomaster.shared.protocol.sources import ListSources
from repomaster.shared.settings import McpServer, Settings

_LOW_SPACE_BYTES = 50e6


@click.command()
@options.model_option
@options.json_option
@click.pass_context
def doctor(ctx: click.Context, model: str | None, as_json: bool) -> None:
    """Show what is configured, reachable and confined. Exits with 1 when something is wrong."""
    paths = locate()
    current_user_id()  # so that the daemon takes over a copied data folder before it is checked
    rows: list[dict[str, Any]] = []

    def check(name: str, describe: Callable[[], str]) -> bool:
        try:
            ok, detail = True, describe()
        except (RepoMasterError, OSError) as error:
            ok, detail = False, str(error)
        rows.append({"check": name, "ok": ok, "detail": detail})
        if not as_json:
            render.echo(f"{'ok  ' if ok else 'FAIL'}  {name:<9}{detail}")
        return ok

    if check("Config", lambda: _config(paths)) and check(
        "Model", lambda: _model(load_settings(paths, model))
    ):
        settings = load_settings(paths, model)
        check("Answers", lambda: str(client.send(CheckModel(settings))))
        check("Web", lambda: _web(settings))
        check("Recall", lambda: _recall(settings))
        for server in settings.mcp:
            check("MCP", functools.partial(_mcp_server, server, settings))
    check("Daemon", lambda: "running, pid {pid}, version {version}".format(**control.start(paths)))
    check("Units", lambda: _units(paths))
    for describe in _wiring(paths):
        check("Wiring", describe)
    check("Data", lambda: _data(paths))
    check("Sync", sync.describe)
    check("Sandbox", sandbox.describe)
    if as_json:
        render.print_json(rows)
    ctx.exit(0 if all(row["ok"] for row in rows) else EXIT_FAILED)


def _config(paths: Paths) -> str:
    return paths.config_file + ("" if config_of(paths) else " (sets nothing)")


def _model(settings: Settings) -> str:
    model = settings.model
    if model.is_embedded:
        other = "For tools and stronger answers, run `repomaster keys set PROVIDER` or set OPENAI_BASE_URL."
        return f"{model.label} ({model.reason}). {other}"
    return f"{model.label} at {redact(model.base_url)} ({model.reason})"


def _web(settings: Settings) -> str:
    web = settings.web
    if not web.enabled:
        return "off"
    if web.searxng_url:
        return f"search through SearXNG at {redact(web.searxng_url)}"
    return "search through Serper" if web.serper_key else "search through ddgs"


def _recall(settings: Settings) -> str:
    if not importlib.util.find_spec("onnxruntime"):
        return "by keywords only, since onnxruntime is not installed"
    return (
        "by keywords and by meaning" if settings.embeddings else "by keywords only, since embeddings are off"
    )


def _mcp_server(server: McpServer, settings: Settings) -> str:
    [found] = client.send(CheckMcp((server,), settings.network))
    if found["problem"]:
        raise RepoMasterError(f"{server.name}: {found['problem']}")
    tools = f"{render.count(len(found['tools']), 'tool')} ({clip(', '.join(found['tools']), 200)})"
    return f"{server.name}: {tools}, protocol {found['protocol']}"


def _units(paths: Paths) -> str:
    if not os.path.exists(service.unit_path(service.SOCKET)):
        return "systemd units not installed; the daemon starts on demand"
    if not service.owns(paths):
        return "systemd units installed, but for another data folder"
    state = service.socket_state() or "unknown: no user manager answers"
    return f"systemd units installed; the socket is {state}"


def _wiring(paths: Paths) -> Iterator[Callable[[], str]]:
    from repomaster.cmd.wiring import assistants, changes, checking

    def describe(kind: str, assistant: assistants.Assistant) -> str:
        is_followed = any(source["kind"] == kind for source in client.send(ListSources()))
        return checking.describe(kind, assistant, changes.Created(paths), is_followed)

    for kind, assistant in assistants.assistants().items():
        if os.path.isdir(assistant.folder):
            yield functools.partial(describe, kind, assistant)


def _data(paths: Paths) -> str:
    folder = paths.conversations
    make_private(folder)
    free = shutil.disk_usage(folder).free
    if not os.access(folder, os.W_OK):
        raise RepoMasterError(f"{folder} is not writable, so new messages are not saved.")
    if free < _LOW_SPACE_BYTES:
        raise RepoMasterError(f"{folder} has only {render.byte_size(free)} free.")
    addresses, user_id = stored_addresses(folder), current_user_id()
    if others := sorted({address.user_id for address in addresses} - {user_id}):
        raise RepoMasterError(
            f"{folder} has conversations of the user id {others[0]}, which nothing finds under yours. "
            f"To take them over, run: echo {shlex.quote(others[0])} >> {shlex.quote(earlier_ids_file(paths))}"
        )
    files = render.count(len(addresses), "conversation")
    return f"{folder}: {files}, {free / 1e9:,.1f} GB free, user id {user_id}"
