"""What the daemon remembers of a conversation beyond its latest turns."""

from repomaster.daemon.memory.context import Context
from repomaster.daemon.memory.memories import Memories
from repomaster.daemon.memory.memory import Memory

__all__ = ["Context", "Memories", "Memory"]
