"""`repomaster sync`."""

from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.protocol.sync import (
    LeaveSync,
    RetireMachine,
    ShowSyncKey,
    StartSync,
    SyncNow,
    SyncStatus,
)


async def start(request: StartSync, call: Call, services: Services) -> dict[str, Any]:
    services.sync.env = request.env
    await services.upgrade_copies(call)
    if request.key is None:
        return await services.sync.init(request.place, call)
    return await _searchable(await services.sync.join(request.place, request.key, call), call, services)


async def now(request: SyncNow, call: Call, services: Services) -> dict[str, Any]:
    services.sync.env = request.env
    return await _searchable(await services.sync.now(call), call, services)


async def status(request: SyncStatus, call: Call, services: Services) -> dict[str, Any]:
    services.sync.env = request.env
    return await services.sync.status()


async def key(request: ShowSyncKey, call: Call, services: Services) -> str:
    return services.sync.key()


async def leave(request: LeaveSync, call: Call, services: Services) -> None:
    services.sync.env = request.env
    await services.sync.leave(call)


async def retire(request: RetireMachine, call: Call, services: Services) -> str:
    services.sync.env = request.env
    return await services.sync.retire(request.machine, call)


async def _searchable(result: dict[str, Any], call: Call, services: Services) -> dict[str, Any]:
    if result["received"]:
        await services.indexer.index_all(call)
    return result
