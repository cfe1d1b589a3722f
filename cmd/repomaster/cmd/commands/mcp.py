"""`repomaster mcp`."""

import gc
import os

import click

from repomaster.cmd import addressing, service
from repomaster.cmd.client_turn import find_place
from repomaster.cmd.commands import options
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent


@click.command()
@options.repo_option
def mcp(repo: str | None) -> None:
    """Let another assistant search your history and code: a read-only MCP server on stdio.

    Private conversations, and those held only with local models, stay out. The code is that of --repo, or of
    the project that the assistant starts this command in.

    \b
    Examples:
      claude mcp add --scope user repomaster -- repomaster mcp
      codex mcp add repomaster -- repomaster mcp
    """
    from repomaster.cmd.mcp_server import build_server

    gc.enable()
    # Assistants drop this variable, and without it we would start a second daemon beside the user's.
    if os.path.isdir(runtime := service.usual_runtime_folder()):
        os.environ.setdefault("XDG_RUNTIME_DIR", runtime)
    paths, address = locate(), addressing.address_for("repository_agent", None)
    build_server(paths, address.user_id, find_place(paths, address, repo, (), Silent()).folder).run("stdio")
