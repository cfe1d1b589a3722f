"""Which models there are, and how much each was used."""

import asyncio
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.protocol.models import ListModels, ShowUsage
from repomaster.shared.settings import ModelChoice


async def list_models(request: ListModels, call: Call, services: Services) -> list[dict[str, Any]]:
    async def listing(provider: ModelChoice) -> dict[str, Any]:
        try:
            names, problem = await services.models.names(provider, request.network, request.max_age), ""
        except RepoMasterError as error:
            names, problem = [], str(error)
        return {"provider": provider.provider, "models": names, "problem": problem}

    return await asyncio.gather(*map(listing, request.providers))


async def show_usage(request: ShowUsage, call: Call, services: Services) -> list[dict[str, Any]]:
    return await services.models.ledger.totals()
