"""`memory search`, `history reindex`, and what `repomaster mcp` asks of the history."""

from dataclasses import replace

from repomaster.daemon.call import Call
from repomaster.daemon.memory import Audience, Budget, Question
from repomaster.daemon.memory.audience import outside_audience, privacy_of
from repomaster.daemon.memory.paging import read_page
from repomaster.daemon.services import Services
from repomaster.shared.naming import Address
from repomaster.shared.protocol.memory import Hit, MemorySearch, ReadConversation, ReindexAll
from repomaster.shared.protocol.requests import Reindex


async def search(request: MemorySearch, call: Call, services: Services) -> list[Hit]:
    question = Question(request.query, request.settings, request.since, request.until)
    budget = Budget(request.chars, request.limit)
    return list((await services.memory.recall(question, _audience(request, services), budget, call)).hits)


async def read(request: ReadConversation, call: Call, services: Services) -> str:
    audience, address = (
        _audience(request, services),
        Address(request.user_id, request.mode, request.conversation),
    )
    page = await read_page(
        services.catalog, audience, address, request.id, request.number, request.offset, request.chars
    )
    return page.text


async def reindex(request: Reindex, call: Call, services: Services) -> int:
    async with services.conversations.reading(request.address) as conversation:
        await conversation.view(call)
        return await services.indexer.reindex(request.settings, call, request.address)


async def reindex_all(request: ReindexAll, call: Call, services: Services) -> int:
    return await services.indexer.reindex(request.settings, call)


def _audience(request: MemorySearch | ReadConversation, services: Services) -> Audience:
    if not request.shareable_only:
        return Audience(request.user_id)
    audience = outside_audience(services.marks, request.user_id, request.settings.share_local)
    return replace(audience, privacy=privacy_of(services.marks, services.paths))
