import asyncio

from repomaster.daemon import conversations
from repomaster.daemon.memory import Catalog
from repomaster.shared.naming import Address
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent


def test_an_idle_conversation_leaves_memory_but_one_in_use_stays(monkeypatch):
    async def scenario():
        held = conversations.Conversations(locate(), Catalog(locate()))
        async with held.writing(Address("u", "unified", "idle"), Silent()) as conversation:
            await conversation.append([{"role": "user", "content": "kept"}], Silent())
        async with held.reading(Address("u", "unified", "in use")):
            await held.sweep()
            assert len(held.loaded) == 2
            monkeypatch.setattr(conversations, "IDLE_SECONDS", 0)
            await held.sweep()
            assert [each.address.name for each in held.loaded] == ["in use"]
        assert await held.peek(conversation.address).read(Silent()) == [{"role": "user", "content": "kept"}]

    asyncio.run(scenario())
