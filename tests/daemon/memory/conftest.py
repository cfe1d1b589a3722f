import asyncio
from pathlib import Path

import pytest

from repomaster.daemon.memory import Memories
from repomaster.shared.settings import ModelChoice, Settings
from support.environment import hub_network, share_models
from support.model_calls import Caller


class Rig(Caller):
    """One conversation's memory on a loop of its own, with the scripted server as its model."""

    def __init__(self, home, url):
        super().__init__(home, ModelChoice("openai", "scripted", api_key="sk-test", base_url=url))
        self.settings = Settings(self.choice, hub_network(), embeddings=False, summaries=False)
        self.file = home / "conversation.pkl"
        self.folder = Path(self.paths.cache, "memory")
        self.memories = Memories(self.paths)
        self.memory = self.memories.open(self.file)

    def set(self, **changes):
        self.settings = self.settings._replace(**changes)

    def use_embeddings(self):
        share_models(self.paths.cache)
        self.set(embeddings=True)

    def context(self, messages, question="", budget=2000, **options):
        return self.run(self.memory.context(list(messages), question, budget, self.settings, self, **options))

    def reindex(self, messages):
        self.run(self.memory.reindex(list(messages), self.settings, self))

    def after_turn(self, messages, *, wait=True):
        async def start():
            model = await self.models.open(self.choice, {}, self)
            self.memory.after_turn(list(messages), self.settings, model, self)

        self.run(start())
        if wait:
            self.until(lambda: not self.memory.busy)

    def turn(self, messages, budget=2000, **options):
        self.context(messages[:-2], messages[-2]["content"], budget, **options)
        self.after_turn(messages)

    def until(self, condition):
        async def poll():
            while not condition():
                await asyncio.sleep(0.005)

        self.run(asyncio.wait_for(poll(), 120))

    def restart(self):
        self.run(self.memories.close())
        self.memories = Memories(self.paths)
        self.memory = self.memories.open(self.file)

    def cached_bytes(self):
        return b"".join(file.read_bytes() for file in self.folder.glob("*"))


@pytest.fixture
def rig(tmp_path, model, caplog):
    with Rig(tmp_path, model.url) as rig:
        yield rig
        rig.run(rig.memories.close())
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
