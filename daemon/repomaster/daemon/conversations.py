"""The conversations that are in memory: one ConversationManager each, and a queue for its turns."""

import asyncio
import contextlib
import operator
import os
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar

from repomaster.daemon.memory import Catalog, Snapshot
from repomaster.daemon.memory.files import cannot_read, is_absent, stamp_of
from repomaster.daemon.memory.summary import Summarizer
from repomaster.daemon.sessions import Sessions
from repomaster.daemon.turn_queue import LockFile, TurnQueue
from repomaster.shared.conversation import ConversationManager
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.ids import identified
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.store.reading import open_regular

T = TypeVar("T")
Edit = Callable[[list[Message]], list[Message]]

MAX_LOADED = 32
IDLE_SECONDS = 15 * 60


class _Manager(ConversationManager):
    """Loads on first use, and keeps its warnings for the client that caused them. Every method blocks."""

    def __init__(self, address: Address, folder: Path) -> None:
        self.warnings: list[str] = []
        self.snapshot, self.sessions = Snapshot(), Sessions(address)
        super().__init__(address.user_id, address.mode, data_dir=folder)
        self.persistent = True

    def read(self) -> Snapshot:
        with self._lock:
            self._refresh()
            return self._take_snapshot(self.snapshot)

    def read_sessions(self) -> Sessions:
        with self._lock:
            self.sessions = self.sessions.following(self.read())
            return self.sessions

    def append(self, messages: list[Message]) -> Snapshot:
        with self._lock:
            self._extend(messages)
            return self._take_snapshot(self.snapshot)

    def rewrite(self, edit: Edit) -> None:
        with self._lock:
            before = self.snapshot
            self._store.rewrite(self.messages, edit)
            has_only_grown = len(before) <= len(self.messages) and all(
                map(operator.is_, before, self.messages)
            )
            self._take_snapshot(before if has_only_grown else Snapshot())

    def is_saved(self) -> bool:
        return not self._store.is_behind(self.messages)

    def is_damaged(self) -> bool:
        return self._store.is_damaged

    def _take_snapshot(self, previous: Snapshot) -> Snapshot:
        stamp = stamp_of(self._store.path)
        if not self.is_saved():
            stamp = stamp._replace(unsaved=len(self.messages))
        is_known = stamp.unsaved or self._store.is_current()
        self.snapshot = previous.followed_by(self.messages, stamp if is_known else None)
        return self.snapshot

    def _warn(self, text: str) -> None:
        self.warnings.append(text)


class Conversation:
    def __init__(self, address: Address, file: Path, catalog: Catalog, locks: LockFile) -> None:
        self.address, self.file = address, file
        self.queue = TurnQueue(address.relative_path, locks)
        self.users = 0
        self.last_used = time.monotonic()
        self._manager = _Manager(address, file.parent)
        self._files = catalog.files
        self.summarizer = Summarizer(address, catalog)

    @property
    def snapshot(self) -> Snapshot:
        return self._manager.snapshot

    @property
    def size(self) -> int:
        return len(self._manager.messages)

    @property
    def is_needed(self) -> bool:
        """In use, or holding messages that a full disk kept from being saved."""
        return self.users > 0 or not self._manager.is_saved()

    @property
    def is_damaged(self) -> bool:
        """As of the latest read."""
        return self._manager.is_damaged()

    async def read(self, reporter: Reporter) -> list[Message]:
        return list(await self.view(reporter))

    async def view(self, reporter: Reporter) -> Snapshot:
        """As `read`, in a time that does not grow with the history."""
        return await self._on_disk(self._manager.read, reporter)

    async def sessions(self, reporter: Reporter) -> Sessions:
        return await self._on_disk(self._manager.read_sessions, reporter)

    def has_session_other_than(self, session: str) -> bool:
        """As of the latest `sessions`."""
        return self._manager.sessions.has_other_than(session)

    async def append(self, messages: list[Message], reporter: Reporter) -> Snapshot:
        """Store messages and return all of them. A failure is a warning, and the next save catches up."""
        with self._files.writing(self.address):
            return await self._on_disk(lambda: self._manager.append(messages), reporter)

    def check_readable(self) -> None:
        """A conversation that cannot be read must not pass for an empty one."""
        try:
            os.close(open_regular(self.file))
        except OSError as error:
            if not is_absent(error, os.fspath(self.file)):
                raise RepoMasterError(cannot_read(self.file, error)) from error

    async def rewrite(self, edit: Edit, reporter: Reporter) -> None:
        """`edit` gets the messages with their ids, which an edit would change if they were left derived."""
        await self.update(lambda stored: edit(list(identified(stored, self.address))), reporter)

    async def update(self, edit: Edit, reporter: Reporter) -> None:
        """Raises OSError, having changed nothing, when the file cannot be written."""
        with self._files.writing(self.address):
            await self._on_disk(lambda: self._manager.rewrite(edit), reporter)

    async def save(self) -> bool:
        """Catch up after a failed save. False when the file still lacks something."""
        if not self._manager.is_saved():
            await asyncio.to_thread(self._manager.append, [])
            self._manager.warnings.clear()
        return self._manager.is_saved()

    async def _on_disk(self, work: Callable[[], T], reporter: Reporter) -> T:
        future = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            # The thread goes on regardless, and the next turn must come after it.
            await asyncio.wait([future])
            raise
        finally:
            self._files.saw(self.address, self.snapshot)
            while self._manager.warnings:
                reporter.notice(f"Warning: {self._manager.warnings.pop(0)}")


class Conversations:
    def __init__(self, paths: Paths, catalog: Catalog) -> None:
        self._paths, self._catalog = paths, catalog
        self._loaded: dict[Address, Conversation] = {}  # least recently used first
        self._locks = LockFile(paths.run)

    @property
    def loaded(self) -> list[Conversation]:
        return list(self._loaded.values())

    def peek(self, address: Address) -> Conversation:
        """For reading through many conversations without keeping them."""
        return self._loaded.get(address) or Conversation(
            address, Path(self._paths.conversations, address.relative_path), self._catalog, self._locks
        )

    @contextlib.asynccontextmanager
    async def reading(self, address: Address) -> AsyncIterator[Conversation]:
        conversation = self.peek(address)
        self._loaded.pop(address, None)
        self._loaded[address] = conversation
        conversation.users += 1
        try:
            self._evict(lambda _: len(self._loaded) > MAX_LOADED)
            yield conversation
        finally:
            conversation.users -= 1
            conversation.last_used = time.monotonic()

    @contextlib.asynccontextmanager
    async def writing(self, address: Address, reporter: Reporter) -> AsyncIterator[Conversation]:
        """Waits until none of the conversation's turns runs, and keeps new ones out."""
        async with self.reading(address) as conversation, conversation.queue.alone(reporter):
            yield conversation

    async def sweep(self) -> None:
        for conversation in self.loaded:
            if not conversation.users:
                await conversation.save()
        self._evict(lambda idle: time.monotonic() - idle.last_used > IDLE_SECONDS)

    async def close(self) -> None:
        for conversation in self.loaded:
            await conversation.save()

    def _evict(self, unwanted: Callable[[Conversation], bool]) -> None:
        for conversation in self.loaded:
            if unwanted(conversation) and not conversation.is_needed:
                del self._loaded[conversation.address]
