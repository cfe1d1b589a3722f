import asyncio
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest

from repomaster.daemon.conversations import Conversations
from repomaster.daemon.memory import Audience, Budget, Catalog, Indexer, Memory, Question
from repomaster.daemon.models.protocol import Policy
from repomaster.daemon.recollection import Recollection
from repomaster.shared.ids import latest_session
from repomaster.shared.marks import Marks
from repomaster.shared.naming import Address
from repomaster.shared.protocol.turn import Ask, Place
from repomaster.shared.recall.index import Index
from repomaster.shared.settings import ModelChoice, Settings
from support.environment import hub_network, share_models
from support.model_calls import Caller


class Rig(Caller):
    """The daemon's memory over real files, on a loop of its own, with the scripted server as its model."""

    address = Address("u", "unified")

    def __init__(self, home, url):
        super().__init__(home, ModelChoice("openai", "scripted", api_key="sk-test", base_url=url))
        self.settings = Settings(self.choice, hub_network(), embeddings=False, summaries=False)
        self.folder = Path(self.paths.cache, "memory")
        self._start()

    def set(self, **changes):
        self.settings = self.settings._replace(**changes)

    def use_embeddings(self):
        share_models(self.paths.cache)
        self.set(embeddings=True)

    def write(self, name, messages):
        """As another program would."""
        file = Path(self.paths.conversations, self.address._replace(name=name).relative_path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(messages))
        return file

    def hold(self, messages):
        """Make these the asking conversation's messages, by an append where that will do."""

        async def store():
            async with self.conversations.writing(self.address, self) as conversation:
                held = await conversation.read(self)
                if held != messages[: len(held)]:
                    await conversation.rewrite(lambda _: list(messages), self)
                elif held != messages:
                    await conversation.append(messages[len(held) :], self)
                return conversation

        return self.run(store())

    def context(self, messages, question="", budget=2000, slow=False, **options):
        request = Ask(self.address, question, self.settings, Place("/", "/"), **options)
        session = "new" if request.new_topic else latest_session(messages, self.address)
        asked = {"role": "user", "content": question, "session": session}
        self._turn = Recollection(request, asked, self.hold(messages), self.memory, self.marks, self.paths)
        model = SimpleNamespace(policy=Policy(keep_prompt_prefix=slow))
        return self.run(self._turn.context(self.messages_of(session), question, budget, model, self))

    def messages_of(self, session):
        sessions = self.run(self.conversations.peek(self.address).sessions(self))
        return sessions.messages(session)

    def recalled(self, question, messages=(), budget=4000, **options):
        return self.context(list(messages), question, budget, **options).recalled

    def search(self, text, hits=10, memory=None):
        asked = Question(text, self.settings)
        return self.run((memory or self.memory).recall(asked, Audience("u"), Budget(hits=hits), self)).hits

    def new_memory(self):
        return Memory(Indexer(self.paths, Catalog(self.paths)))

    def reindex(self, messages=None):
        if messages is not None:
            self.hold(messages)
        return self.run(self.indexer.reindex(self.settings, self))

    def after_turn(self, messages, *, wait=True):
        async def start():
            self._turn.after_turn(own, await self.models.open(self.choice, {}, self), self)

        self.hold(messages)
        own = self.messages_of(latest_session(messages, self.address))
        self.run(start())
        if wait:
            self.settle()

    def turn(self, messages, budget=2000, **options):
        earlier = messages if self.conversations.peek(self.address).size == len(messages) else messages[:-2]
        self.context(earlier, messages[-2]["content"], budget, **options)
        self.after_turn(messages)

    def until(self, condition):
        async def poll():
            while not condition():
                await asyncio.sleep(0.005)

        self.run(asyncio.wait_for(poll(), 120))

    def settle(self):
        self.until(lambda: not self.indexer.jobs)

    def restart(self):
        self.run(self.indexer.close())
        self._start()

    def cached_bytes(self):
        return b"".join(file.read_bytes() for file in self.folder.glob("*"))

    def _start(self):
        self.memory, self.marks = self.new_memory(), Marks(self.paths)
        self.indexer, self.catalog = self.memory.indexer, self.memory.catalog
        self.conversations = Conversations(self.paths, self.catalog)


@pytest.fixture
def rig(tmp_path, model, caplog):
    with Rig(tmp_path, model.url) as rig:
        yield rig
        rig.run(rig.indexer.close())
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture
def indexed(monkeypatch):
    """The text of every entry that gets into the archive."""
    seen, add = [], Index.add

    def spy(self, conversation, entries):
        if self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'vectors'").fetchone():
            seen.extend(entry.text for entry in entries)
        add(self, conversation, entries)

    monkeypatch.setattr(Index, "add", spy)
    return seen
