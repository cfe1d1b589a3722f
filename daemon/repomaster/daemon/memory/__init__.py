"""One memory of all of a user's conversations. See docs/memory.md."""

from repomaster.daemon.memory.audience import Audience
from repomaster.daemon.memory.context import Context
from repomaster.daemon.memory.files import Snapshot
from repomaster.daemon.memory.memories import Memories

__all__ = ["Audience", "Context", "Memories", "Snapshot"]
