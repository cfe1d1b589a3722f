"""`memory search`, `history reindex`, and what `repomaster mcp` asks of the history."""

from repomaster.daemon.call import Call
from repomaster.daemon.memory import Audience
from repomaster.daemon.services import Services
from repomaster.shared.naming import Address
from repomaster.shared.privacy import private_addresses
from repomaster.shared.protocol.memory import Hit, MemorySearch, ReadConversation, ReindexAll
from repomaster.shared.protocol.requests import Reindex


async def search(request: MemorySearch, call: Call, services: Services) -> list[Hit]:
    audience, period = _audience(request, services), (request.since, request.until)
    return await services.memories.search(
        audience, request.query, request.settings, call, request.limit, request.chars, period
    )


async def read(request: ReadConversation, call: Call, services: Services) -> str:
    address = Address(request.user_id, request.mode, request.conversation)
    messages = await services.conversations.peek(address).view(call)
    return await services.memories.read(
        _audience(request, services), address, messages, request.number, request.offset, request.chars
    )


async def reindex(request: Reindex, call: Call, services: Services) -> int:
    async with services.conversations.reading(request.address) as conversation:
        await conversation.view(call)
        return await services.memories.reindex(request.settings, call, request.address)


async def reindex_all(request: ReindexAll, call: Call, services: Services) -> int:
    return await services.memories.reindex(request.settings, call)


def _audience(request: MemorySearch | ReadConversation, services: Services) -> Audience:
    if not request.shareable_only:
        return Audience(request.user_id)
    private = private_addresses(services.paths)
    return Audience(request.user_id, private=private, sees_local=request.settings.share_local)
