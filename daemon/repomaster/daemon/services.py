"""Everything that the daemon keeps warm."""

import time

from repomaster.daemon.client_stores import CheckpointStore, NoteStore
from repomaster.daemon.conversations import Conversations
from repomaster.daemon.erasing import Erasable
from repomaster.daemon.history.erasing import Eraser
from repomaster.daemon.history.intake import Intake
from repomaster.daemon.history.traces import InputHistory, SetAsideFiles
from repomaster.daemon.history.upgrade import Upgrade
from repomaster.daemon.journal import Journals
from repomaster.daemon.journal.running import RunningTurns
from repomaster.daemon.mcp_servers import McpServers
from repomaster.daemon.memory import Catalog, Indexer, Memory
from repomaster.daemon.models.registry import Models
from repomaster.daemon.repository import Repositories
from repomaster.daemon.sources import Copier, EarlierCopies, Sources
from repomaster.daemon.sync import Sync
from repomaster.shared.marks import marks_of
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter, Silent


class Services:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.started = time.monotonic()
        self.last_model: str | None = None
        self.marks = marks_of(paths)
        self.models = Models(paths)
        self.catalog = Catalog(paths)
        self.indexer = Indexer(paths, self.catalog)
        self.memory = Memory(self.indexer)
        self.repositories = Repositories(paths)
        self.conversations = Conversations(paths, self.catalog)
        self.mcp_servers = McpServers(paths)
        self.journals = Journals(paths)
        self.checkpoints = CheckpointStore(paths)
        self.running = RunningTurns()
        self.intake = Intake(paths, self.conversations, self.journals, self.catalog, self.marks)
        self.earlier_copies = EarlierCopies(paths, self.conversations, self.catalog, self.marks, self.intake)
        self.sources = Sources(
            paths, Copier(paths, self.intake, self.marks, self.earlier_copies), self.indexer
        )
        # All that hold a user's words, beside the conversations' files.
        self.stores: list[Erasable] = [
            self.running,
            self.journals,
            self.indexer,
            self.checkpoints,
            NoteStore(paths),
            SetAsideFiles(paths),
            InputHistory(paths),
        ]
        self.eraser = Eraser(
            paths,
            self.conversations,
            self.catalog,
            self.marks,
            self.intake,
            self.stores,
            self.running.keep_out,
            self.indexer.purge,
        )
        self.sync = Sync(self.eraser, self.journals)
        self.stores.append(self.sync)
        self.upgrade = Upgrade(self.eraser)

    async def upgrade_copies(self, reporter: Reporter) -> None:
        """Before the history leaves this machine: a copy of format 2 gets other ids when its transcript is read."""
        if self.earlier_copies.exist:
            await self.sources.sync(reporter)

    async def sweep(self) -> None:
        """Let go of what has been idle."""
        await self.conversations.sweep()
        await self.indexer.sweep()
        await self.repositories.sweep()
        await self.mcp_servers.sweep()
        await self.checkpoints.sweep()
        await self.models.sweep()
        await self.upgrade.ensure(Silent())
        await self.sources.sweep()
        await self.sync.sweep()

    async def close(self) -> None:
        self.eraser.unfinished.close()
        await self.sync.close()
        await self.sources.close()
        await self.conversations.close()
        await self.indexer.close()
        await self.repositories.close()
        await self.mcp_servers.close()
        await self.models.close()
