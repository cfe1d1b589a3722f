"""One history on several machines, through encrypted files that something else carries. See docs/sync.md."""

from repomaster.daemon.sync.service import Sync

__all__ = ["Sync"]
