import asyncio
import gc
import weakref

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


def test_an_evicted_conversation_is_freed_without_the_collector(monkeypatch):
    async def scenario():
        held = conversations.Conversations(locate(), Catalog(locate()))
        async with held.writing(Address("u", "unified", "idle"), Silent()) as conversation:
            await conversation.append([{"role": "user", "content": "kept"}], Silent())
            await conversation.sessions(Silent())
        messages = weakref.ref(conversation.snapshot)
        del conversation
        monkeypatch.setattr(conversations, "IDLE_SECONDS", 0)
        await held.sweep()
        await asyncio.sleep(0.05)  # for the thread that did the work to let go of it
        assert messages() is None

    gc.disable()
    try:
        asyncio.run(scenario())
    finally:
        gc.enable()
