"""`repo search` and `repo map`."""

from pathlib import Path
from typing import Any

import msgspec

from repomaster.daemon.call import Call
from repomaster.daemon.repository import render_map
from repomaster.daemon.services import Services
from repomaster.shared.protocol.requests import RepoMap, RepoSearch


async def search(request: RepoSearch, call: Call, services: Services) -> Any:
    repository = await services.repositories.open(Path(request.root), call)
    return msgspec.to_builtins(await repository.search(request.query, request.limit))


async def overview(request: RepoMap, call: Call, services: Services) -> dict[str, Any]:
    repository = await services.repositories.open(Path(request.root), call)
    outlines = await repository.map(request.budget, request.focus, request.limit)
    return {"files": msgspec.to_builtins(outlines), "text": render_map(outlines)}
