import asyncio
import json
from pathlib import Path

import pytest

from repomaster.daemon.services import Services
from repomaster.daemon.sources import Source, worker
from repomaster.shared.naming import stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent
from repomaster.shared.store import read_messages
from repomaster.shared.transfer.faults import Fault
from support.product import USER_ID


class Rig:
    """A data folder and a folder of transcripts. Each step has services of its own, as after a restart."""

    def __init__(self, root, kind="claude-code"):
        self.paths, self.folder = locate({"REPOMASTER_HOME": str(root / "home")}), root / "source"
        self.sources = [Source(kind, str(self.folder), USER_ID)]
        self.file = self.folder / (".aider.chat.history.md" if kind == "aider" else "project/session.jsonl")
        self.folder.mkdir(parents=True)

    def run(self, step):
        async def run():
            services = Services(self.paths)
            try:
                await services.upgrade.ensure(Silent())
                return await step(services)
            finally:
                await services.close()

        return asyncio.run(run())

    def sync(self):
        async def step(services):
            for source in self.sources:
                await services.sources.add(source)
            return await services.sources.sync(Silent())

        self.result = self.run(step)
        return self.contents()

    def stored(self):
        folder = self.paths.conversations
        found = {each: read_messages(Path(folder, each.relative_path)) for each in stored_addresses(folder)}
        return {address: messages for address, messages in found.items() if messages}

    def contents(self):
        return sorted([message["content"] for message in messages] for messages in self.stored().values())

    def bytes_kept(self):
        return b"".join(path.read_bytes() for path in Path(self.paths.data).rglob("*") if path.is_file())


@pytest.fixture
def make_rig(tmp_path_factory, monkeypatch):
    """The worker's part runs in this process, as starting it would be most of each test."""

    async def read(self, job):
        try:
            return worker.Gained(*json.loads(json.dumps(worker._read(job, self._paths))))
        except Fault as fault:
            return worker.Gained.nothing(str(fault))

    monkeypatch.setattr(worker.Worker, "read", read)
    return lambda kind="claude-code": Rig(tmp_path_factory.mktemp("rig"), kind)


@pytest.fixture
def rig(make_rig):
    return make_rig()
