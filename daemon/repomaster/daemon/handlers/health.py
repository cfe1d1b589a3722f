"""How the daemon and the model are doing."""

import os
import time
from typing import Any

from repomaster.daemon.agents.modes import MODES
from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.protocol.requests import CheckModel, Status, Stop
from repomaster.shared.version import VERSION


async def status(request: Status, call: Call, services: Services) -> dict[str, Any]:
    import psutil  # not needed on the way to a first answer

    process, loaded = psutil.Process(), services.conversations.loaded
    paths = services.paths
    has_common_socket = os.path.realpath(paths.socket) == os.path.realpath(paths.version_socket)
    return {
        "running": True,
        "pid": os.getpid(),
        "version": VERSION,
        "uptime_seconds": round(time.monotonic() - services.started, 1),
        "memory_bytes": process.memory_info().rss,
        "open_files": process.num_fds(),
        "conversations": len(loaded),
        "messages": sum(conversation.size for conversation in loaded),
        "running_turns": sum(len(conversation.queue.running) for conversation in loaded),
        "background_jobs": services.indexer.jobs,
        "model": services.last_model,
        "embedded_model": services.models.embedded_status(),
        "socket": paths.socket if has_common_socket else paths.version_socket,
    }


async def prepare_to_stop(request: Stop, call: Call, services: Services) -> dict[str, int]:
    """The server does the stopping."""
    for conversation in services.conversations.loaded:
        # A running turn may be in the middle of a save.
        if not conversation.users and not await conversation.save():
            call.notice(f"Warning: the latest messages of {conversation.file} cannot be saved, and are lost.")
    return {"pid": os.getpid()}


async def check_model(request: CheckModel, call: Call, services: Services) -> str:
    call.progress(f"Asking {request.settings.model.label}")
    tools = [tool.spec for tool in MODES["unified"].tools]
    return await services.models.check(request.settings.model, request.settings.network, tools)
