"""What the daemon remembers of a conversation beyond its latest turns."""

from repomaster.daemon.memory.memory import Context, Memories, Memory

__all__ = ["Context", "Memories", "Memory"]
