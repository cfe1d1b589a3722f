"""`sources add`, `list`, `sync` and `remove`."""

import os
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.daemon.sources import Source
from repomaster.shared.errors import UsageError
from repomaster.shared.naming import SOURCE_KINDS, file_name
from repomaster.shared.protocol.sources import AddSource, ListSources, RemoveSource, SyncSources


async def add(request: AddSource, call: Call, services: Services) -> dict[str, Any]:
    if request.kind not in SOURCE_KINDS or not os.path.isabs(request.path):
        raise UsageError(f"A source is one of {', '.join(SOURCE_KINDS)}, with an absolute path.")
    file_name(request.user_id, "unified")  # refuses a user id that no conversation could have
    return await services.sources.add(Source(request.kind, request.path, request.user_id))


async def remove(request: RemoveSource, call: Call, services: Services) -> list[str]:
    return await services.sources.remove(request.kind, request.path)


async def list_sources(request: ListSources, call: Call, services: Services) -> list[dict[str, Any]]:
    return await services.sources.describe()


async def sync(request: SyncSources, call: Call, services: Services) -> dict[str, Any]:
    return await services.sources.sync(call)
